"""The landing sensor and the comparison sensor. A cursor holds what needs nothing, to keep ticks cheap."""

import time
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta

import dagster as dg

from uaef_pipeline.assets.attempts import WORK_TAG, attempt_at, runs_in_progress
from uaef_pipeline.assets.evaluation import run_config
from uaef_pipeline.assets.layout import COMPARE_JOB, EVALUATE_JOB, TRIGGER_TAG, Layout
from uaef_pipeline.assets.results import results_config
from uaef_pipeline.model.errors import UserError
from uaef_pipeline.model.hashing import content_hash
from uaef_pipeline.model.plan import Delivery, RunRequest
from uaef_pipeline.model.run import RunSummary
from uaef_pipeline.project import Project
from uaef_pipeline.stages.announce import is_news
from uaef_pipeline.stages.compare import baseline_ids, stored_comparison, was_compared
from uaef_pipeline.stages.landing import Batch, batches, delivery_in, stamp_of
from uaef_pipeline.stages.plan import check_request, dataset_file
from uaef_pipeline.stages.requests import landing_request, receipt_of
from uaef_pipeline.store.history import baselines_among

_EXPERIMENT_TAG = "uaef/experiment"
_RUNS_A_TICK = 10
_TICK_SECONDS = 30  # Dagster allows 60.
# The command that made a run compares it too, and should have the first try.
_GRACE = timedelta(seconds=60)


class _Tick:
    def __init__(self, layout: Layout, context: dg.SensorEvaluationContext) -> None:
        self.layout, self.context, self.project = layout, context, layout.project(context)
        self.settled = set((context.cursor or "").split())
        self.requests: list[dg.RunRequest] = []
        self.notes: list[str] = []
        self._deadline = time.monotonic() + _TICK_SECONDS

    @property
    def is_full(self) -> bool:
        return len(self.requests) >= _RUNS_A_TICK or time.monotonic() > self._deadline

    def request(self, names: RunRequest | RunSummary, config: dict[str, object], tags: dict[str, str]) -> None:
        partition = self.layout.add_partition(self.context.instance, names.agent_version, names.dataset)
        self.requests.append(dg.RunRequest(partition_key=partition, run_config=config, tags=tags))


def _mark(project: Project, batch: Batch) -> str:
    """It changes with the batch's files, its dataset and the settings."""
    dataset = dataset_file(project, batch.dataset)
    return content_hash(batch.label, batch.stamps, dataset and stamp_of(dataset.stat())[0], project.settings)[:12]


def _landing_tick(tick: _Tick) -> None:
    project, marks, waiting = tick.project, set(), []
    for batch in batches(project, problems=tick.notes):
        try:
            check_request(RunRequest(agent_version=batch.agent_version, dataset=batch.dataset))
            marks.add(mark := _mark(project, batch))
            if mark not in tick.settled and batch.has_landed(project.settings.landing.quiet_seconds):
                waiting.append((batch, mark, delivery_in(batch.folders[0]) or Delivery()))
        except (UserError, OSError, UnicodeError) as error:
            tick.notes.append(f"{batch.label} is skipped. {error}")
    tick.settled &= marks
    if not waiting:
        return

    # One at a time in each experiment, so that the baseline and the days before are there when a run is compared.
    running = runs_in_progress(tick.context.instance, tick.layout.name(EVALUATE_JOB))
    busy = {run.tags.get(_EXPERIMENT_TAG) for run in running}
    runs = project.store.runs.summaries()
    baseline_runs = baselines_among(project.store, runs)
    baselines = {run.label for run in runs if run.run_id in baseline_runs}
    waiting.sort(key=lambda one: (one[0].label not in baselines, one[2].day or date.min, one[0].changed_at))
    for batch, mark, delivery in waiting:
        experiment = delivery.experiment or batch.dataset
        if experiment not in busy and not tick.is_full:
            try:
                if _attend(tick, batch, mark, experiment):
                    busy.add(experiment)
            except UserError as error:
                tick.notes.append(f"{batch.label} is skipped. {error}")


def _attend(tick: _Tick, batch: Batch, mark: str, experiment: str) -> bool:
    """Whether a run was requested."""
    project = tick.project
    request = landing_request(project, batch)
    if request is None:
        tick.settled.add(mark)
        return False
    # With the receipt in it, a folder that returns to an earlier state is new work.
    work = content_hash(tick.layout.key_prefix, mark, receipt_of(project, batch))[:16]
    attempt = attempt_at(tick.context.instance, work)
    if attempt == "over":
        tick.notes.append(f"{batch.label} is not tried again until its files, its dataset or uaef.yaml change.")
    if attempt == "due":
        request = request.model_copy(update={"max_judge_calls": project.settings.unattended.max_judge_calls})
        tags = {TRIGGER_TAG: "landing sensor", WORK_TAG: work, _EXPERIMENT_TAG: experiment}
        tick.request(request, run_config(tick.layout, request), tags)
    return attempt == "due"


def _comparison_tick(tick: _Tick) -> None:
    project, runs = tick.project, tick.project.store.runs
    rows = runs.rows()
    tick.settled &= {row.run_id for row in rows}
    unsettled = runs.entries([row for row in rows if row.run_id not in tick.settled])
    everything = runs.summaries(rows) if unsettled else []
    for entry in unsettled:
        run = entry.run
        if tick.is_full or datetime.now(UTC) - entry.recency.evaluated_at < _GRACE:
            continue
        work = f"compare {'/'.join(tick.layout.key_prefix)} {run.run_id}"
        try:
            attempt = attempt_at(tick.context.instance, work) if _needs_comparing(project, run, everything) else "over"
        except UserError as error:
            tick.notes.append(f"The run {run.run_id} is skipped. {error}")
            continue
        if attempt == "over":
            tick.settled.add(run.run_id)
        elif attempt == "due":
            tags = {TRIGGER_TAG: "comparison sensor", WORK_TAG: work}
            tick.request(run, results_config(tick.layout, run.run_id), tags)


def _needs_comparing(project: Project, run: RunSummary, everything: list[RunSummary]) -> bool:
    baselines = baseline_ids(project, run, everything)
    if not baselines:
        return False
    if not was_compared(project, run):
        # A former baseline is older than the one that took its place, and is no candidate.
        order = [one.run_id for one in everything]
        return run.day is not None or order.index(run.run_id) < order.index(baselines[0])
    comparison = stored_comparison(project, run)
    if comparison is None:  # Someone has moved the baseline since.
        return False
    # In a backfill, a run can be done before its baseline is.
    return comparison.baseline not in baselines if run.supersedes else is_news(project, run, comparison)


def _sensor(
    layout: Layout, name: str, job: str, body: Callable[[_Tick], None], seconds: int, description: str
) -> dg.SensorDefinition:
    @dg.sensor(
        name=layout.name(name),
        job_name=layout.name(job),
        description=description,
        minimum_interval_seconds=seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
        required_resource_keys={layout.resource_key},
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        try:
            tick = _Tick(layout, context)
            body(tick)
        except UserError as error:  # Broken settings, or a store out of reach. The next tick tries again.
            return dg.SkipReason(str(error))
        if tick.notes and tick.requests:
            context.log.warning(" ".join(tick.notes))
        reason = None if tick.requests else " ".join(tick.notes) or "Nothing new."
        return dg.SensorResult(tick.requests, reason, cursor=" ".join(sorted(tick.settled)) or " ")

    return sensor


def sensors(layout: Layout) -> list[dg.SensorDefinition]:
    landed = "Evaluates the folders of the landing zone that are new or changed, or whose dataset changed."
    compared = "Compares and announces each run that has not been, wherever it was made."
    return [
        _sensor(layout, "traces_landed", EVALUATE_JOB, _landing_tick, 10, landed),
        _sensor(layout, "run_landed", COMPARE_JOB, _comparison_tick, 30, compared),
    ]
