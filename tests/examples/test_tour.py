"""The notebook's cells run in order, without Jupyter but under what Jupyter changes for a library."""

import asyncio
import json
import linecache
import re
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
CELLS = [cell for cell in json.loads((EXAMPLES / "tour.ipynb").read_bytes())["cells"] if cell["cell_type"] == "code"]


async def run_cells(monkeypatch):
    """As in a kernel, an event loop is running, and a cell's source is only in `linecache`."""
    names = {"__name__": "__main__"}
    for cell in CELLS:
        source, place = "".join(cell["source"]), f"<cell {cell['id']}>"
        monkeypatch.setitem(linecache.cache, place, (len(source), None, cell["source"], place))
        exec(compile(source, place, "exec"), names)
    return names


def test_the_tour_shows_what_its_text_says(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(EXAMPLES)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    names = asyncio.run(run_cells(monkeypatch))
    printed = capsys.readouterr().out

    assert list(names["results"]) == ["LangGraph", "LangChain", "Strands", "AgentCore", "Langfuse"]
    for result in names["results"].values():
        assert [score.score for score in result.scores.values()] == pytest.approx([2 / 3, 2 / 3, 1, 0.5])
    assert names["tickets"].metrics["solved"].mean == 0.5
    assert [comparison.outcome for comparison in names["result"].comparisons] == ["fail", "pass"]
    assert "latency_score: skipped" in printed
    assert "brevity: 0.50" in printed
    assert ("ragas_tool_call_accuracy: 0.00" in printed) == bool(find_spec("ragas"))
    assert ("deepeval_tool_correctness: 1.00" in printed) == bool(find_spec("deepeval"))
    assert re.search(r"^<PERSON_\w+> <PERSON_\w+> \(<EMAIL_ADDRESS_\w+>\) asked about order 4820193756", printed, re.M)
    assert "A call to get_fare_rules is newly missed in 10 of 30 cases." in printed
    assert "0.5 from fast.jsonl, line 4" in printed
    assert not list(EXAMPLES.rglob(".uaef"))


def test_the_notebook_is_saved_without_outputs():
    assert {(cell["execution_count"], len(cell["outputs"])) for cell in CELLS} == {(None, 0)}


# DuckDB looks for a kernel once, on import, and then refuses some settings unless ipywidgets is installed.
IN_A_KERNEL = """
import sys
from types import SimpleNamespace as Names

sys.modules.update(IPython=Names(get_ipython=lambda: Names(config={"IPKernelApp": {}})), ipywidgets=None)
import duckdb, uaef_pipeline as uaef

print(len(list(uaef.read_traces(sys.argv[1]))), uaef.sql("select count(*) as runs from runs"))
"""


def test_spans_and_sql_work_in_a_kernel_without_widgets(workspace):
    command = [sys.executable, "-c", IN_A_KERNEL, EXAMPLES / "frameworks/langfuse_observations.jsonl"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stderr, done.stdout) == ("", "1 [{'runs': 0}]\n")
