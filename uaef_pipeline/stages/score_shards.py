"""Scores one shard of traces, and remembers the result by what it depends on."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from pydantic import Field

from uaef_pipeline.garbage import collector_paused
from uaef_pipeline.judges.cascade import tally
from uaef_pipeline.metrics.cases import CaseIndex
from uaef_pipeline.metrics.catalog import Catalog, split_metrics
from uaef_pipeline.metrics.sample import Sample
from uaef_pipeline.metrics.tool_calling import READ_OUTLINES
from uaef_pipeline.model.base import Model
from uaef_pipeline.model.errors import UserError
from uaef_pipeline.model.hashing import DIGEST_MODULUS, content_hash, score_digest
from uaef_pipeline.model.run import Shard
from uaef_pipeline.model.score import MetricSpec, Score
from uaef_pipeline.project import Project
from uaef_pipeline.store.shards import Shards
from uaef_pipeline.store.tables import SCORES, Row, case_index, score_rows, table_of, traces_in

_STAGE_VERSION = 1


class ScoredShard(Model):
    """One metric's scores for one shard of traces."""

    shard: Shard
    digest: int
    """The sum of each trace's own digest, which no order or sharding changes."""
    unmatched: int
    identified: int
    """Traces with a case id of their own or from a dataset."""
    cascade: Counter[str] = Field(default_factory=Counter)


Finished = dict[str, ScoredShard]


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

    def samples(self, project: Project, column: str = "body") -> Iterator[Sample]:
        shards = project.store.shards
        index = _case_index(_CaseSource(shards, self.cases)) if self.cases else CaseIndex()
        return map(index.sample, traces_in(shards.read(self.traces, [column]), column))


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
    return case_index(source.shards.read(source.shard))


class ScoreSheet:
    """Collects one metric's scores for one shard, in any order, and writes them in the traces' order."""

    def __init__(self, job: ShardJob, spec: MetricSpec, expects: tuple[str, ...]) -> None:
        self._job, self._spec, self._expects = job, spec, expects
        self._rows: dict[int, list[Row]] = {}
        self._cascade: Counter[str] = Counter()
        self._digest = self._unmatched = self._identified = 0
        self._has_errors = False

    def add(self, position: int, sample: Sample, score: Score) -> None:
        trace = sample.trace
        compares = self._expects or self._spec.kind == "recorded"
        expectation = sample.expectation(self._expects) if compares else None
        self._rows[position] = score_rows(trace, sample.case_id, expectation, self._spec, score)
        if self._spec.kind == "decision":
            self._cascade += tally(score)
        self._digest += score_digest(trace.trace_id, score.status, score.score)
        from_dataset = sample.case is not None and sample.case is not trace.case
        self._unmatched += self._job.cases is not None and not from_dataset
        self._identified += sample.case is not None or trace.case_id is not None
        self._has_errors |= score.status == "error"

    def write(self, project: Project) -> ScoredShard:
        """Errors are stored but never cached, so the next run tries them again."""
        rows = [row for position in sorted(self._rows) for row in self._rows[position]]
        scored = ScoredShard(
            shard=project.store.shards.write(table_of(rows, SCORES)),
            cascade=self._cascade,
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
    specs: list[MetricSpec]
    recorded_scores: list[str]


@collector_paused()
def score_shard(project: Project, task: ScoringTask) -> dict[str, ScoredShard]:
    """Runs the metrics that are functions. A worker finds them by name, as it cannot be sent a user's code."""
    catalog = Catalog(project, task.recorded_scores)
    chosen, _ = split_metrics(catalog.metric(spec.name) for spec in task.specs)
    if changed := [spec.name for spec in task.specs if spec not in [one.spec for one in chosen]]:
        raise UserError(f"The code of {changed[0]} changed during the run, or differs on a worker. Run again.")
    sheets = [ScoreSheet(task.job, one.spec, one.expects) for one in chosen]
    column = "outline" if READ_OUTLINES.issuperset(spec.name for spec in task.specs) else "body"
    for position, sample in enumerate(task.job.samples(project, column)):
        for one, sheet in zip(chosen, sheets, strict=True):
            sheet.add(position, sample, one.of(sample))
    return {one.spec.name: sheet.write(project) for one, sheet in zip(chosen, sheets, strict=True)}
