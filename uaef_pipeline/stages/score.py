"""metric_scores: computes the scores that are not stored yet, and summarises each metric."""

import pyarrow as pa
import pyarrow.compute as pc

from uaef_pipeline.analysis.assessment import check_names
from uaef_pipeline.analysis.summary import summarise
from uaef_pipeline.metrics.catalog import available_metrics, choose_metrics
from uaef_pipeline.model.errors import UserError
from uaef_pipeline.model.hashing import content_hash
from uaef_pipeline.model.run import CaseSet, Counts, MetricScores, MetricSummary, TraceSet
from uaef_pipeline.model.score import MetricSpec
from uaef_pipeline.project import Project
from uaef_pipeline.stages.manifests import CasesManifest, ScoresManifest, TracesManifest
from uaef_pipeline.stages.plan import load_plan
from uaef_pipeline.stages.score_shards import DIGEST_MODULUS, ScoredShard, ScoringTask, ShardJob, score_shard
from uaef_pipeline.stages.workers import run_tasks
from uaef_pipeline.store.tables import RESULT_COLUMNS

_SCORES_A_SECOND = 10_000


def score_traces(project: Project, scrubbed: TracesManifest, dataset: CasesManifest) -> ScoresManifest:
    if scrubbed.plan != dataset.plan:
        raise UserError("scrubbed_traces and dataset_cases follow different plans. Materialize both, then the scores.")
    project, _ = load_plan(project, scrubbed.plan)
    settings, traces, cases = project.settings, scrubbed.traces, dataset.cases
    specs = [one.spec for one in choose_metrics(settings, traces.recorded_scores)]
    check_names("thresholds", settings.thresholds, available_metrics(settings, traces.recorded_scores))

    jobs = [ShardJob(shard, cases.shard if cases else None) for shard in traces.shards]
    by_job = _scored_shards(project, jobs, specs, traces.recorded_scores)
    by_metric = {spec.name: [scored[spec.name] for scored in by_job] for spec in specs}
    gathered = {spec.name: _gather(project, spec, by_metric[spec.name]) for spec in specs}
    any_scores, any_shards = gathered[specs[0].name][0], by_metric[specs[0].name]
    return ScoresManifest(
        plan=scrubbed.plan,
        traces=traces,
        cases=cases,
        scores={name: scores for name, (scores, _) in gathered.items()},
        summaries={name: summary for name, (_, summary) in gathered.items()},
        counts=_counts(project, traces, cases, any_scores, sum(one.unmatched for one in any_shards)),
        has_case_ids=any(one.identified for one in any_shards),
        digest=content_hash(
            {name: sum(one.digest for one in shards) % DIGEST_MODULUS for name, shards in by_metric.items()}
        ),
    )


def _scored_shards(
    project: Project, jobs: list[ShardJob], specs: list[MetricSpec], recorded_scores: list[str]
) -> list[dict[str, ScoredShard]]:
    scored = [{spec.name: found for spec in specs if (found := job.finished(project, spec))} for job in jobs]
    unfinished = [
        (have, ScoringTask(job, [spec.name for spec in specs if spec.name not in have], recorded_scores))
        for job, have in zip(jobs, scored, strict=True)
        if len(have) < len(specs)
    ]
    tasks = [task for _, task in unfinished]
    seconds = sum(task.job.traces.rows * len(task.metrics) for task in tasks) / _SCORES_A_SECOND
    results = run_tasks(project, score_shard, tasks, activity="Scoring", seconds=seconds)
    for (have, _), fresh in zip(unfinished, results, strict=True):
        have.update(fresh)
    return scored


def _gather(project: Project, spec: MetricSpec, scored: list[ScoredShard]) -> tuple[MetricScores, MetricSummary]:
    parts = []
    for one in scored:
        table = project.store.shards.read(one.shard, [*RESULT_COLUMNS, "turn", "reason"])
        table = table.filter(pc.is_null(table["turn"]))
        # Only the reasons for missing scores are needed, and they are few and alike.
        reasons = pc.if_else(pc.equal(table["status"], "scored"), None, table["reason"])
        parts.append(table.select(RESULT_COLUMNS).append_column("reason", reasons))
    rows = pa.concat_tables(parts)
    results = project.store.shards.write(rows.select(RESULT_COLUMNS))
    return MetricScores(spec=spec, shards=[one.shard for one in scored], results=results), summarise(
        rows, spec.dimension
    )


def _counts(project: Project, traces: TraceSet, cases: CaseSet | None, scores: MetricScores, unmatched: int) -> Counts:
    shards = project.store.shards
    seen = pc.unique(shards.read(scores.results, ["case_id"])["case_id"])
    missing = pc.is_in(shards.read(cases.shard, ["case_id"])["case_id"], seen).to_pylist().count(False) if cases else 0
    return Counts(traces=traces.traces, cases=len(seen), rejected=traces.rejected, unmatched=unmatched, missing=missing)
