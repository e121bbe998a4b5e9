"""Checks every hash, and derives the deterministic scores again."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from uaef_pipeline.analysis.assessment import assess
from uaef_pipeline.analysis.summary import summarise
from uaef_pipeline.audit.uses import hash_of
from uaef_pipeline.metrics.cases import CaseIndex
from uaef_pipeline.metrics.catalog import available_metrics
from uaef_pipeline.metrics.definition import FunctionMetric
from uaef_pipeline.model.base import Model
from uaef_pipeline.model.errors import UserError
from uaef_pipeline.model.hashing import content_hash, score_digest, scores_digest
from uaef_pipeline.model.run import Run
from uaef_pipeline.model.score import MetricSpec, Score
from uaef_pipeline.model.settings import Settings
from uaef_pipeline.model.settings.scoring import ScoringKeys
from uaef_pipeline.progress import report_progress
from uaef_pipeline.project import Project
from uaef_pipeline.store.contents import RunContents
from uaef_pipeline.store.keys import name_in, run_key, shard_key, shards_of
from uaef_pipeline.store.objects import Damaged, concurrently
from uaef_pipeline.store.tables import RESULT_COLUMNS, traces_in

_DETERMINISTIC = ("deterministic", "recorded")


class Problem(Model):
    object: str
    fault: str
    runs: list[str] = Field(default_factory=list)
    """Those that it affects."""


class Verification(Model):
    passed: bool = True
    runs: int = 0
    objects: int = 0
    """Whose hashes were checked."""
    scores_recomputed: int = 0
    problems: list[Problem] = Field(default_factory=list)
    not_recomputed: dict[str, list[str]] = Field(default_factory=dict)
    """Metric names by the reason; their hashes were checked all the same."""
    deleted_runs: int = 0
    changed_files: dict[str, list[str]] = Field(default_factory=dict)
    """By trace or dataset file that now holds other bytes, the runs that read it. The store needs none of them."""


class Verifier:
    """Goes on past every problem. An object that several runs share is read once."""

    def __init__(self, project: Project) -> None:
        self._project, self._store = project, project.store
        self._faults: dict[str, str | None] = {}
        self._problems: dict[tuple[str, str], Problem] = {}
        self._file_hashes: dict[str, str | None] = {}
        self._result = Verification()

    def verify(self, run_id: str | None = None) -> Verification:
        """One run, else the whole store."""
        store, result = self._store, self._result
        run_ids = [run_id] if run_id else sorted(store.runs.ids())
        for done, one in enumerate(run_ids):
            report_progress("Verifying", done, len(run_ids))
            self._verify_run(one)
        if run_id is None:
            result.deleted_runs = len(store.tombstones.runs())
            for key, fault in self._hash([*store.objects.keys("shards/"), *store.objects.keys("manifests/")]):
                if fault != "is missing":  # No run needs it, and a deletion may be under way.
                    self._note(key, fault)
            self._look_for_lost_runs(set(run_ids))
        result.problems, result.objects = list(self._problems.values()), len(self._faults)
        result.passed = not result.problems
        return result

    def _note(self, key: str, fault: str, run_id: str | None = None) -> None:
        if run_id and self._store.tombstones.run(run_id):
            return  # It was deleted beside this check.
        problem = self._problems.setdefault(
            (key, fault), Problem(object=self._store.objects.location(key), fault=fault)
        )
        problem.runs += [run_id] if run_id and run_id not in problem.runs else []

    def _hash(self, keys: list[str]) -> list[tuple[str, str]]:
        def fault(key: str) -> str | None:
            content = self._store.objects.get(key)
            if content is None:
                return "is missing"
            return None if hashlib.sha256(content).hexdigest() == name_in(key) else "does not match its hash"

        unread = list(set(keys) - self._faults.keys())
        self._faults.update(zip(unread, concurrently(fault, unread), strict=True))
        return [(key, found) for key in keys if (found := self._faults[key])]

    def _verify_run(self, run_id: str) -> None:
        try:
            run = self._store.runs.find(run_id)
        except Damaged:
            self._note(run_key(run_id), "is damaged", run_id)
            return
        if run is None:
            return
        self._result.runs += 1
        damage = self._hash([shard_key(shard) for shard in shards_of(run)])
        for key, fault in damage:
            self._note(key, fault, run_id)
        self._look_at_files(run)
        faults = [*_record_faults(run_id, run)]
        if not damage:
            faults += [*self._digest_faults(run), *self._summary_faults(run), *self._score_faults(run)]
        for fault in faults:
            self._note(run_key(run_id), fault, run_id)

    def _look_for_lost_runs(self, present: set[str]) -> None:
        """The log remembers every run, and only a tombstone excuses one that is gone."""
        try:
            events = self._store.log.events()
        except Damaged as error:
            self._note("log/", str(error))
            return
        published = {one.run_id for one in events if one.run_id and one.action in ("evaluate", "reevaluate")}
        for run_id in sorted(published - present - self._store.runs.ids()):
            self._note(run_key(run_id), "is missing, and was not deleted with `uaef delete`", run_id)

    def _look_at_files(self, run: Run) -> None:
        """Those that are still on this machine."""
        for source in (*run.traces.sources, *([run.cases.source] if run.cases else [])):
            path = self._project.root / source.path
            with suppress(UserError, OSError):
                if source.path not in self._file_hashes:
                    self._file_hashes[source.path] = hash_of(path) if path.is_file() else None
                if self._file_hashes[source.path] not in (None, source.sha256):
                    runs = self._result.changed_files.setdefault(source.path, [])
                    runs += [] if run.run_id in runs else [run.run_id]

    def _digest_faults(self, run: Run) -> Iterator[str]:
        """An intact shard may still be the wrong one. For a judge's scores, only this ties them to the run's id."""
        contents, sums = RunContents(self._store, run), {}
        for name, scores in run.scores.items():
            tables = (self._store.shards.read(shard, [*RESULT_COLUMNS, "turn"]) for shard in scores.shards)
            rows = pa.concat_tables(tables).filter(pc.field("turn").is_null()).select(RESULT_COLUMNS)
            if not rows.equals(contents.results(name)):
                yield f"names two sets of {name} scores that differ"
            sums[name] = sum(map(score_digest, *(rows[one].to_pylist() for one in ("trace_id", "status", "score"))))
        if run.scores_digest not in (None, scores_digest(sums)):
            yield "names other scores than those it was published with"

    def _summary_faults(self, run: Run) -> Iterator[str]:
        for name, stated in run.metrics.items():
            rows = RunContents(self._store, run).results(name)
            found = summarise(rows.append_column("reason", pa.repeat("", rows.num_rows)), stated.dimension)
            counts = [(one.scored, one.skipped, one.errors) for one in (stated, found)]
            if counts[0] != counts[1] or not _same_number(stated.mean, found.mean):
                yield f"states a summary of {name} that its scores do not give"
        means = {name: (one.dimension, one.mean) for name, one in run.metrics.items()}
        settings = ScoringKeys.of_snapshot(run.config)
        again = assess(means, settings, errors=any(one.errors for one in run.metrics.values()))
        if again.passed != run.passed or not _same_number(again.overall, run.overall):
            yield "states an overall result that its scores do not give"

    def _score_faults(self, run: Run) -> Iterator[str]:
        metrics = {name: one for name, scores in run.scores.items() if (one := self._as_it_was(run, scores.spec))}
        contents, differing = RunContents(self._store, run), Counter[str]()
        index = CaseIndex(contents.cases())
        for number, table in enumerate(contents.trace_tables(["body"]) if metrics else []):
            stored = {name: self._stored_scores(run, name, number) for name in metrics}
            for sample in map(index.sample, traces_in(table)):
                for name, metric in metrics.items():
                    differing[name] += not _same_score(
                        stored[name].get(sample.trace.trace_id), metric(sample.trace, sample.case)
                    )
            self._result.scores_recomputed += table.num_rows * len(metrics)
        yield from (
            f"has {count:,} {name} scores that come out differently now" for name, count in (+differing).items()
        )

    def _as_it_was(self, run: Run, spec: MetricSpec) -> FunctionMetric | None:
        """The metric with the options that the run's own settings gave it. Today's settings play no part."""
        reason = "a judge or the project's own code scored it"
        if spec.kind in _DETERMINISTIC:
            reason = "this release has another version of it"
            built_in = available_metrics(self._project.with_settings(Settings()), run.traces.recorded_scores)
            metric = built_in.get(spec.name)
            try:
                metric = metric.configured(spec.options) if isinstance(metric, FunctionMetric) else None
            except UserError:
                metric = None
            if metric and metric.spec.fingerprint == spec.fingerprint:
                return metric
        names = self._result.not_recomputed.setdefault(reason, [])
        names += [] if spec.name in names else [spec.name]
        return None

    def _stored_scores(self, run: Run, metric: str, number: int) -> dict[str, Score]:
        table = self._store.shards.read(run.scores[metric].shards[number], ["trace_id", "turn", "status", "score"])
        rows = table.filter(pc.field("turn").is_null()).to_pylist()
        return {row["trace_id"]: Score(row["score"], status=row["status"]) for row in rows}


def _record_faults(run_id: str, run: Run) -> Iterator[str]:
    is_its_own = run.scores_digest is None or run.identity().startswith(run_id)
    if run.run_id != run_id or not is_its_own or not content_hash(run.config).startswith(run.config_hash):
        yield "does not match its id"


def _same_number(first: float | None, second: float | None) -> bool:
    return first is second if first is None or second is None else math.isclose(first, second, abs_tol=1e-9)


def _same_score(stored: Score | None, fresh: Score) -> bool:
    return stored is not None and stored.status == fresh.status and _same_number(stored.score, fresh.score)
