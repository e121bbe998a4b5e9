"""Speed through each interface, beside a peer or a yardstick measured in the same run.

    python benchmarks/speed.py [NAME...] [--data DATA --stock-python STOCK/bin/python] [--scale 0.1]

With no name, everything but `million` runs. `first` needs the two options of scrubbing.py, and `memory` uses DATA
if it is given. `--scale` shrinks the inputs for a quick look.
"""

import argparse
import contextlib
import gzip
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from statistics import median
from typing import Any

import psutil
import scrubbing
import volume
from measuring import ROUNDS, UAEF, command_seconds, fastest_peer, in_new_process, peak_mb, project, serving, timed
from reports import NEW, OLD, build_runs

import uaef_pipeline as uaef
from uaef_pipeline.project import Project

TOOL_METRICS = ["tool_selection_accuracy", "tool_sequence_correctness", "parameter_quality"]
Lines = Iterator[str]


def generated(count: int) -> list[tuple[Any, Any]]:
    return [(trace["messages"], expected) for trace, expected in map(volume.conversation, range(count))]


def tau_bench(data: Path) -> list[tuple[Any, Any]]:
    results = json.loads(gzip.decompress(next(data.rglob("gpt-4o-airline.json.gz")).read_bytes()))
    return [
        (one["traj"], [{"name": call["name"], "arguments": call["kwargs"]} for call in one["info"]["task"]["actions"]])
        for one in results
    ]


def first(scratch: Path, given: argparse.Namespace) -> Lines:
    if not (given.data and given.stock_python):
        yield "skipped: it needs --data and --stock-python"
        return
    files = sorted(given.data.resolve().rglob("*.json.gz"))
    traces = list(uaef.read_traces(*files))
    ours = timed(project(scratch / "p", names=True), "run", *files, agent_version="v1").cpu_seconds / len(traces)
    # Stock Presidio would take half an hour over them all, so it gets every 25th, without the system prompt.
    sample = traces[::25]
    texts = [text for trace in sample for text in scrubbing.texts_of(trace)]
    stock = scrubbing.run_stock(given.stock_python, [texts])[0]["seconds"] / len(sample)
    peer, rate = fastest_peer(tau_bench(given.data), scratch)
    theirs = stock + 1 / rate
    yield f"{1 / ours:.1f} traces a CPU second; Presidio, then {peer}: {1 / theirs:.2f}; {theirs / ours:.0f}x"


def rescore(scratch: Path, given: argparse.Namespace) -> Lines:
    count, folder = int(50_000 * given.scale), project(scratch / "p")
    traces = volume.write_traces(scratch / "in", range(count), files=100)
    dataset = volume.write_dataset(scratch / "cases.jsonl", range(count))
    options = {"agent_version": "v1", "dataset": dataset, "metrics": ["tool_call_recall"]}
    whole = timed(folder, "run", traces, **options)
    yield f"first run of {count:,} traces, names off: {whole.seconds:.1f} s, {whole.peak_mb:.0f} MB"
    # In an experiment of its own, so that no comparison is timed that the first run did not have.
    volume.write_traces(traces, range(count, count + count // 100))
    added = timed(folder, "run", traces, experiment="grown", **options).seconds
    yield f"adding 1% more files: {added:.1f} s; {added / whole.seconds:.1%} of the first run"
    ours = (count + count // 100) / timed(folder, "reevaluate", "v1/cases", metrics=TOOL_METRICS).cpu_seconds
    peer, rate = fastest_peer(generated(3000), scratch)
    yield f"re-scoring on three metrics: {ours:,.0f} a CPU second; {peer} on one: {rate:,.0f}; {ours / rate:.1f}x"


def batch_rate(records: list[tuple[Any, Any]]) -> float:
    traces = [{"case_id": str(n), "messages": messages} for n, (messages, _) in enumerate(records)]
    rows = [{"case_id": str(n), "question": "?", "expected_tool_calls": calls} for n, (_, calls) in enumerate(records)]

    def rate(count: int) -> float:
        start = time.process_time()
        return len(uaef.batch_evaluate(traces[:count], rows[:count], TOOL_METRICS[:1])) / (time.process_time() - start)

    rate(20)
    return median(rate(len(traces)) for _ in range(ROUNDS))


def memory(scratch: Path, given: argparse.Namespace) -> Lines:
    inputs = {"generated": generated(3000)} | ({"tau-bench": tau_bench(given.data)} if given.data else {})
    for name, records in inputs.items():
        ours, (peer, rate) = in_new_process(batch_rate, records), fastest_peer(records, scratch)
        yield f"batch_evaluate, {name}: {ours:,.0f} a CPU second; {peer}: {rate:,.0f}; {ours / rate:.1f}x"


def workers(scratch: Path, given: argparse.Namespace) -> Lines:
    traces = volume.write_traces(scratch / "in", range(int(40_000 * given.scale)), files=80)
    command = [UAEF, "run", traces, "--agent-version", "v1"]
    one, two = (command_seconds(command, [project(scratch / f"p{n}", processes=n)]) for n in (1, 2))
    yield f"uaef run with one worker: {one:.1f} s; with two: {two:.1f} s; {one / two:.2f}x"


def startup(scratch: Path, given: argparse.Namespace) -> Lines:
    def importing(modules: str, times: int) -> float:
        return command_seconds([sys.executable, "-c", f"import {modules}"], [scratch] * times)

    traces = volume.write_traces(scratch / "in", range(50))
    folders = [project(scratch / f"p{n}", names=True, processes=2) for n in range(3)]
    ours = command_seconds([UAEF, "run", traces, "--agent-version", "v1"], folders)
    libraries = importing("dagster, great_expectations, presidio_analyzer", 3)
    yield f"uaef run on 50 traces: {ours:.1f} s; importing the libraries: {libraries:.1f} s; {ours / libraries:.2f}x"
    runs = Project.open(folders[0]).store.runs
    run = runs.get("v1/default")
    for n in range(1, 1000):
        changes = {"run_id": f"{n:016x}", "agent_version": f"v{n + 1}", "created_at": run.created_at + timedelta(0, n)}
        runs.publish(run.model_copy(update=changes))
    pandas = importing("pandas", 9)
    for arguments in (["--help"], ["list"]):
        ours = command_seconds([UAEF, *arguments], [folders[0]] * 9)
        yield f"{arguments[0]} with 1,000 runs: {ours:.2f} s; importing pandas: {pandas:.2f} s; {ours / pandas:.2f}x"


def large(scratch: Path, given: argparse.Namespace) -> Lines:
    count, folder = int(100_000 * given.scale), scratch / "p"
    in_new_process(build_runs, folder, count)
    seconds = command_seconds([UAEF, "compare", OLD, NEW], [folder] * 3)
    yield f"uaef compare, two runs of {count:,} traces on ten metrics: {seconds:.1f} s"
    old, new = (uaef.get_run(one, project_dir=folder).run_id for one in (OLD, NEW))
    with serving("serve", folder) as client:
        for page in pages(old, new):
            seconds = client.get(page).raise_for_status().elapsed.total_seconds()
            yield f"opening {page.replace(old, 'OLD').replace(new, 'NEW')}: {seconds:.2f} s"


def pages(old: str, new: str) -> list[str]:
    run, pair = f"/runs/{new}", f"run={old}&run={new}"
    tables = [f"{run}?{query}" for query in ("search=W0000123", "sort=case&page=2000", f"against={old}&sort=change")]
    cases = [f"{run}/conversation?case=c77", f"/compare/case?{pair}&case=c77"]
    return ["/", "/experiments/cases", run, *tables, f"/compare?{pair}", *cases]


def growth(scratch: Path, given: argparse.Namespace) -> Lines:
    for as_spans in (False, True):
        for a_file in (None, 100):
            timings = []
            for count in (int(10_000 * given.scale), int(100_000 * given.scale)):
                place = scratch / f"{as_spans}-{a_file}-{count}"
                files = count // a_file if a_file else 1
                traces = volume.write_traces(place / "in", range(count), files=files, as_spans=as_spans, short=True)
                timings.append(timed(project(place / "p"), "run", traces, agent_version="v1"))
            small, big = timings
            yield (
                f"{'spans' if as_spans else 'chat'}, {'many files' if a_file else 'one file'}, ten times the traces: "
                f"{small.seconds:.1f} to {big.seconds:.1f} s, {big.seconds / small.seconds:.1f}x; "
                f"{small.peak_mb:.0f} to {big.peak_mb:.0f} MB, {big.peak_mb / small.peak_mb:.2f}x"
            )


def million(scratch: Path, given: argparse.Namespace) -> Lines:
    count, folder = int(1_000_000 * given.scale), project(scratch / "p", processes=2)
    traces = volume.write_traces(scratch / "in", range(count), files=100, short=True)
    start, peaks, cpu = time.perf_counter(), dict[int, float](), dict[int, float]()
    run = psutil.Popen([UAEF, "run", traces, "--agent-version", "v1"], cwd=folder, stdout=subprocess.DEVNULL)
    while run.poll() is None:
        with contextlib.suppress(psutil.Error, OSError, KeyError):
            for process in (run, *run.children(recursive=True)):
                peaks[process.pid], cpu[process.pid] = peak_mb(process.pid), sum(process.cpu_times()[:2])
        time.sleep(0.2)
    if run.returncode:
        raise SystemExit("The run failed.")
    stored = sum(path.stat().st_size for path in (folder / ".uaef/store").rglob("*.*")) / 1e6
    yield f"{count:,} traces: {time.perf_counter() - start:.0f} s, {stored:.0f} MB stored"
    yield f"coordinator: {cpu.pop(run.pid):.0f} CPU s, {peaks.pop(run.pid):.0f} MB"
    yield f"workers: {sum(cpu.values()):.0f} CPU s, at most {max(peaks.values()):.0f} MB each"


def main() -> None:
    known = {one.__name__: one for one in (first, rescore, memory, workers, startup, large, growth, million)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help=", ".join(known))
    parser.add_argument("--data", type=Path)
    parser.add_argument("--stock-python", type=Path)
    parser.add_argument("--scale", type=float, default=1.0)
    given = parser.parse_args()
    for name in given.names or [*known][:-1]:
        with tempfile.TemporaryDirectory() as scratch:
            for line in known[name](Path(scratch), given):
                print(f"{name:8} {line}", flush=True)


if __name__ == "__main__":
    main()
