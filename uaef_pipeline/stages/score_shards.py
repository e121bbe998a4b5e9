"""Scores one shard of traces, and remembers the result by what it depends on."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from uaef_pipeline.metrics.cases import CaseIndex, Sample, expectation_digest
from uaef_pipeline.metrics.catalog import choose_metrics
from uaef_pipeline.model.base import Model
from uaef_pipeline.model.hashing import content_hash
from uaef_pipeline.model.run import Shard
from uaef_pipeline.model.score import MetricSpec, Score
from uaef_pipeline.project import Project
from uaef_pipeline.store.shards import Shards
from uaef_pipeline.store.tables import SCORES, Row, cases_in, score_rows, table_of, traces_in

_STAGE_VERSION = 1
DIGEST_MODULUS = 1 << 128


class ScoredShard(Model):
    """One metric's scores for one shard of traces."""

    shard: Shard
    digest: int
    """The sum of each trace's own digest, which no order or sharding changes."""
    unmatched: int
    identified: int
    """Traces with a case id of their own or from a dataset."""


@dataclass(frozen=True)
class ShardJob:
    traces: Shard
    cases: Shard | None

    def cache_key(self, spec: MetricSpec) -> str:
        inputs = (self.traces.sha256, self.cases and self.cases.sha256)
        return f"cache/scores/{content_hash(_STAGE_VERSION, inputs, spec.fingerprint, spec.dimension)}.json"

    def finished(self, project: Project, spec: MetricSpec) -> ScoredShard | None:
        found = project.store.documents.get(self.cache_key(spec), ScoredShard)
        return found if found and project.store.shards.exists(found.shard) else None

    def samples(self, project: Project) -> Iterator[Sample]:
        shards = project.store.shards
        index = _case_index(_CaseSource(shards, self.cases)) if self.cases else CaseIndex()
        return map(index.sample, traces_in(shards.read(self.traces, ["body"])))


@dataclass(frozen=True, eq=False)
class _CaseSource:
    """A dataset's shard as a cache key: equal content is equal, whichever store holds it."""

    shards: Shards
    shard: Shard

    def __hash__(self) -> int:
        return hash(self.shard.sha256)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _CaseSource) and other.shard == self.shard


@lru_cache(maxsize=1)
def _case_index(source: _CaseSource) -> CaseIndex:
    return CaseIndex(cases_in(source.shards.read(source.shard, ["body"])))


class ScoreSheet:
    """Collects one metric's scores for one shard, in the traces' order."""

    def __init__(self, job: ShardJob, spec: MetricSpec, expects: tuple[str, ...]) -> None:
        self._job, self._spec, self._expects = job, spec, expects
        self._rows: list[Row] = []
        self._digest = self._unmatched = self._identified = 0
        self._has_errors = False

    def add(self, sample: Sample, score: Score) -> None:
        trace = sample.trace
        compares = self._expects or self._spec.kind == "recorded"
        expectation = expectation_digest(sample, self._expects) if compares else None
        self._rows += score_rows(trace, sample.case_id, expectation, self._spec, score)
        outcome = score.status if score.score is None else f"{score.score:.9f}"
        self._digest += int.from_bytes(hashlib.blake2b(f"{trace.trace_id} {outcome}".encode(), digest_size=16).digest())
        from_dataset = sample.case is not None and sample.case is not trace.case
        self._unmatched += self._job.cases is not None and not from_dataset
        self._identified += sample.case is not None or trace.case_id is not None
        self._has_errors |= score.status == "error"

    def write(self, project: Project) -> ScoredShard:
        """Errors are stored but never cached, so the next run tries them again."""
        scored = ScoredShard(
            shard=project.store.shards.write(table_of(self._rows, SCORES)),
            digest=self._digest % DIGEST_MODULUS,
            unmatched=self._unmatched,
            identified=self._identified,
        )
        if not self._has_errors:
            project.store.documents.put(self._job.cache_key(self._spec), scored)
        return scored


@dataclass(frozen=True)
class ScoringTask:
    job: ShardJob
    metrics: list[str]
    recorded_scores: list[str]


def score_shard(project: Project, task: ScoringTask) -> dict[str, ScoredShard]:
    chosen = [one for one in choose_metrics(project.settings, task.recorded_scores) if one.spec.name in task.metrics]
    sheets = [ScoreSheet(task.job, one.spec, one.expects) for one in chosen]
    for sample in task.job.samples(project):
        for one, sheet in zip(chosen, sheets, strict=True):
            sheet.add(sample, one(sample.trace, sample.case))
    return {one.spec.name: sheet.write(project) for one, sheet in zip(chosen, sheets, strict=True)}
