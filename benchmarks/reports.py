"""How long the reports take at scale, and how often an unchanged agent is given a failure pattern.

python benchmarks/reports.py speed [--traces 100000]
python benchmarks/reports.py noise FILE [--splits 200]     # a tau-bench results file with four trials a task
"""

import argparse
import json
import random
import time
from collections.abc import Collection
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import uaef_pipeline as uaef
from uaef_pipeline.analysis.arrays import Floats
from uaef_pipeline.analysis.patterns import patterns_between
from uaef_pipeline.analysis.run_reader import RunReader
from uaef_pipeline.model.run import Run
from uaef_pipeline.project import Project
from uaef_pipeline.reports.pages import comparison_page, run_page
from uaef_pipeline.store.store import Store


def write_inputs(folder: Path, count: int) -> None:
    """One case a trace. The second version passes a wrong amount in one case in a hundred."""
    draw = random.Random(0)
    with (folder / "cases.jsonl").open("w") as file:
        for number in range(count):
            calls = [{"name": "issue_refund", "arguments": {"order": number, "amount": 10}}]
            row = {"case_id": f"c{number}", "question": f"Refund order {number}.", "expected_tool_calls": calls}
            print(json.dumps(row | {"tags": f"region-{number % 7}"}), file=file)
    for version, fault_rate in (("v1", 0), ("v2", 0.01)):
        with (folder / f"{version}.jsonl").open("w") as file:
            for number in range(count):
                arguments = json.dumps({"order": number, "amount": 99 if draw.random() < fault_rate else 10})
                call = {"id": "1", "type": "function", "function": {"name": "issue_refund", "arguments": arguments}}
                messages = [
                    {"role": "user", "content": f"Refund order {number}."},
                    {"role": "assistant", "tool_calls": [call]},
                    {"role": "tool", "tool_call_id": "1", "content": "refunded"},
                    {"role": "assistant", "content": "Your refund is on its way."},
                ]
                measures = {"latency_ms": draw.lognormvariate(7, 0.5), "scores": {"reward": int(draw.random() < 0.9)}}
                print(json.dumps({"case_id": f"c{number}", "messages": messages, **measures}), file=file)


def speed(folder: Path, count: int) -> None:
    write_inputs(folder, count)
    baseline, candidate = (
        uaef.run(folder / f"{name}.jsonl", agent_version=name, dataset=folder / "cases.jsonl", project_dir=folder)
        for name in ("v1", "v2")
    )
    store = Project.open(folder).store
    comparisons = uaef.compare_runs(baseline, candidate, project_dir=folder).comparisons
    for name, render in (
        ("run report", lambda: run_page(store, candidate)),
        ("comparison report", lambda: comparison_page(store, comparisons)),
    ):
        start = time.process_time()
        size = len(render().encode())
        print(f"{name}: {time.process_time() - start:.2f} CPU seconds, {size / 1000:.0f} kB at {count:,} traces")
    print(*(pattern.text for pattern in patterns_between(RunReader(store, baseline), RunReader(store, candidate))))


class SomeTrials(RunReader):
    """A run as if it held only some of its traces."""

    def __init__(self, store: Store, run: Run, kept: list[int]) -> None:
        super().__init__(store, run)
        self._kept = np.isin(np.arange(run.counts.traces), kept)

    def scores(self, metric: str) -> Floats:
        return np.where(self._kept, super().scores(metric), np.nan)

    def positions_by_case(self, case_ids: Collection[str]) -> dict[str, list[int]]:
        every = super().positions_by_case(case_ids)
        return {case_id: [one for one in positions if self._kept[one]] for case_id, positions in every.items()}


def noise(folder: Path, results: Path, splits: int) -> None:
    """Deals each task's trials at random to a "baseline" and a "candidate", so that any pattern is a false one."""
    run, draw = uaef.run(results, agent_version="same", project_dir=folder), random.Random(0)
    store = Project.open(folder).store
    whole = RunReader(store, run)
    trials = list(whole.positions_by_case(whole.case_ids).values())
    for each in (1, 2):
        false = 0
        for _ in range(splits):
            dealt = [draw.sample(positions, 2 * each) for positions in trials]
            sides = [SomeTrials(store, run, [one for hand in dealt for one in hand[side::2]]) for side in (0, 1)]
            false += bool(patterns_between(*sides))
        print(f"{each} trial(s) a side, {len(trials)} tasks: a pattern in {false} of {splits} splits")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "noise"])
    parser.add_argument("file", type=Path, nargs="?")
    parser.add_argument("--traces", type=int, default=100_000)
    parser.add_argument("--splits", type=int, default=200)
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        Path(scratch, "uaef.yaml").write_text("pii: {enabled: false}\n")
        if options.what == "speed":
            speed(Path(scratch), options.traces)
        else:
            noise(Path(scratch), options.file, options.splits)
