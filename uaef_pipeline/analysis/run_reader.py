"""Reads what a report or a page needs from a run of any size: its numbers whole, its text a few traces at a time.

A trace's *position* is its row in the run's `results` tables, which list the traces in the order of their shards.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from uaef_pipeline.analysis.arrays import Floats, Integers, ratio
from uaef_pipeline.analysis.assessment import ROUNDING
from uaef_pipeline.metrics.sample import Sample
from uaef_pipeline.model.case import Case
from uaef_pipeline.model.run import Run
from uaef_pipeline.model.score import Status
from uaef_pipeline.store.contents import RunContents
from uaef_pipeline.store.store import Store
from uaef_pipeline.store.tables import cases_in, traces_in


class ScoreRow(NamedTuple):
    metric: str
    dimension: str
    turn: int | None
    status: Status
    score: float | None
    value: float | None
    reason: str
    evidence: str | None
    judge_model: str | None
    metric_version: str


class RunReader:
    def __init__(self, store: Store, run: Run) -> None:
        self.store, self.run, self.contents = store, run, RunContents(store, run)
        self._scores: dict[str, Floats] = {}

    @cached_property
    def _identities(self) -> pa.Table:
        return self.contents.results(next(iter(self.run.scores)), ["trace_id", "case_id"])

    @cached_property
    def _cases(self) -> pa.DictionaryArray:
        return pc.dictionary_encode(self._identities["case_id"].combine_chunks())

    @cached_property
    def case_ids(self) -> list[str]:
        """Each case once, in the order of first appearance."""
        return list(self._cases.dictionary.to_pylist())

    @cached_property
    def case_numbers(self) -> Integers:
        """For each position, its case's index in `case_ids`."""
        return np.asarray(self._cases.indices.to_numpy(), dtype=np.int64)

    @property
    def ignored_tools(self) -> set[str]:
        """As the run's tool metrics were configured, which today's settings may no longer say."""
        lists = [self.run.config.get("ignore_tools")]
        lists += [scores.spec.options.get("ignore_tools") for scores in self.run.scores.values()]
        return {str(name) for names in lists if isinstance(names, list) for name in names}

    @property
    def quality_metrics(self) -> list[str]:
        """The scored metrics that speak of what the agent did, not of how fast or cheaply."""
        metrics = self.run.metrics.items()
        return [name for name, metric in metrics if metric.scored and metric.dimension != "performance"]

    def scores(self, metric: str) -> Floats:
        """A score for each position; NaN where there is none."""
        if metric not in self._scores:
            self._scores[metric] = self.contents.results(metric, ["score"])["score"].to_numpy()
        return self._scores[metric]

    def mean_scores(self, metrics: Iterable[str]) -> Floats:
        """For each position, the mean of those of the metrics that scored it."""
        totals, counts = np.zeros(len(self.case_numbers)), np.zeros(len(self.case_numbers))
        for scores in map(self.scores, metrics):
            totals += np.nan_to_num(scores)
            counts += ~np.isnan(scores)
        return ratio(totals, counts)

    def case_means(self, by_position: Floats) -> Floats:
        """Trials averaged into their cases, in the order of `case_ids`; NaN for a case without a number."""
        totals = np.bincount(self.case_numbers, np.nan_to_num(by_position))
        return ratio(totals, np.bincount(self.case_numbers, ~np.isnan(by_position)))

    def case_at(self, position: int) -> str:
        return self.case_ids[int(self.case_numbers[position])]

    def worst_positions(self, count: int) -> list[int]:
        """The lowest trial of each of the cases with the lowest quality scores. A flawless case is never among them."""
        quality = self.mean_scores(self.quality_metrics)
        return [position for position in self._lowest(quality, count) if quality[position] < 1 - ROUNDING]

    def best_positions(self, count: int) -> list[int]:
        return self._lowest(-self.mean_scores(self.quality_metrics), count)

    def _lowest(self, by_position: Floats, count: int) -> list[int]:
        means = self.case_means(by_position)
        numbers = [number for number in np.argsort(means, kind="stable")[:count] if not np.isnan(means[number])]
        trials = [np.flatnonzero(self.case_numbers == number) for number in numbers]
        return [int(positions[np.nanargmin(by_position[positions])]) for positions in trials]

    def positions_by_case(self, case_ids: Collection[str]) -> dict[str, list[int]]:
        """The trials of those of the cases that the run has."""
        positions: dict[str, list[int]] = defaultdict(list)
        for position in self._positions_where("case_id", case_ids):
            positions[self.case_at(position)].append(position)
        return dict(positions)

    def position_of(self, trace_id: str) -> int | None:
        return next(iter(self._positions_where("trace_id", [trace_id])), None)

    def samples(self, positions: Collection[int]) -> Iterator[tuple[int, Sample]]:
        """Those traces with their cases, in the run's order. Only the shards that hold them are read."""
        case_ids = {position: self.case_at(position) for position in positions}
        cases = self.cases(set(case_ids.values()))
        for number, start, held in self._by_shard(positions):
            table = self.store.shards.read(self.run.traces.shards[number], ["body"])
            for position, trace in zip(held, traces_in(table.take([one - start for one in held])), strict=True):
                yield position, Sample(trace, cases.get(case_ids[position]) or trace.case, case_ids[position])

    def score_rows(self, positions: Collection[int], metrics: Collection[str] = ()) -> dict[int, list[ScoreRow]]:
        """The scores of those traces with their reasons, each turn's included; by default of every metric."""
        rows: dict[int, list[ScoreRow]] = {position: [] for position in positions}
        for number, _, held in self._by_shard(positions):
            trace_ids = self._identities["trace_id"].take(held).combine_chunks()
            position_of = dict(zip(trace_ids.to_pylist(), held, strict=True))
            for metric in metrics or self.run.scores:
                table = self.store.shards.read(self.run.scores[metric].shards[number], ["trace_id", *ScoreRow._fields])
                for row in table.filter(pc.is_in(table["trace_id"], trace_ids)).to_pylist():
                    position = position_of[row.pop("trace_id")]
                    rows[position].append(ScoreRow(**row))
        return rows

    def cases(self, case_ids: Collection[str]) -> dict[str, Case]:
        """Those rows of the run's dataset."""
        if self.run.cases is None or not case_ids:
            return {}
        table = self.store.shards.read(self.run.cases.shard, ["case_id", "body"])
        wanted = table.filter(pc.is_in(table["case_id"], pa.array(list(case_ids), pa.string())))
        return {case.case_id: case for case in cases_in(wanted)}

    def _positions_where(self, column: str, values: Collection[str]) -> list[int]:
        found = pc.is_in(self._identities[column], pa.array(list(values), pa.string()))
        return list(np.flatnonzero(found.to_numpy()).tolist())

    def _by_shard(self, positions: Collection[int]) -> Iterator[tuple[int, int, list[int]]]:
        """For each shard that holds some of the positions: its number, its first position, and those it holds."""
        ordered = sorted(set(positions))
        starts = [0, *accumulate(shard.rows for shard in self.run.traces.shards)]
        cuts = np.searchsorted(ordered, starts).tolist()
        for number, start in enumerate(starts[:-1]):
            if held := ordered[cuts[number] : cuts[number + 1]]:
                yield number, start, held
