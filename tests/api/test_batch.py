import asyncio
import gc
import subprocess
import sys
import tempfile
import weakref

import pytest

from tests.support.judges import ScriptedJudges, marked
from tests.support.traces import call, chat, conversation, exchange, rewarded
from uaef_pipeline import AgentTrace, Case, CaseTurn, ExpectedCall, Turn, UserError, batch_evaluate, evaluate, metric

SELECTION = "tool_selection_accuracy"
ROWS = [{"question": "A?", "expected_tools": "lookup"}, {"question": "B?", "expected_tools": "refund"}]
TRACES = [chat(question, calls=[call("lookup")]) for question in ("A?", "A?", "B?", "C?")]


@pytest.mark.parametrize("form", ["rows", "path", "name"])
def test_trials_average_into_cases_and_cases_into_the_mean(workspace, form):
    dataset = {"rows": ROWS, "path": workspace.table("datasets/shop.csv", ROWS), "name": "shop"}[form]
    batch = batch_evaluate(iter(TRACES), dataset, [SELECTION])
    assert [one.scores[SELECTION].score for one in batch] == [1, 1, 0, None]
    assert (batch.metrics[SELECTION].mean, batch.overall_score, batch.passed, batch.unmatched) == (0.5, 0.5, False, 1)


def test_a_score_that_only_some_traces_record_is_skipped_in_the_rest():
    batch = batch_evaluate([chat("None?"), *rewarded([1, 0])])
    assert [one.scores["reward"].score for one in batch] == [None, 1, 0]


def test_the_frame_has_a_row_a_trace_and_metric_and_turns_on_request():
    batch = batch_evaluate(
        [conversation(exchange("A?"), exchange("B?"))], metrics="prompt_injection_detection,run_success"
    )
    assert batch.to_pandas()[["trace_id", "metric", "score"]].to_numpy().tolist() == [
        ["trace-1", "prompt_injection_detection", 1],
        ["trace-1", "run_success", 1],
    ]
    assert batch.to_pandas(turns=True)["turn"].dropna().tolist() == [1, 2]


def test_traces_are_not_kept():
    traces = [AgentTrace(turns=[Turn(input="A?")]) for _ in range(3)]
    references = [weakref.ref(trace) for trace in traces]
    batch = batch_evaluate(traces)
    del traces
    gc.collect()
    assert (len(batch), [reference() for reference in references]) == (3, [None] * 3)


@pytest.mark.parametrize(
    ("traces", "options", "problem"),
    [
        ([], {}, "no traces"),
        (TRACES[0], {}, "call evaluate"),
        ([TRACES[0], {"no": "trace"}], {}, "Trace 2 of the batch"),
        (TRACES, {"metrics": ["rewrd"]}, "no metric 'rewrd'"),
        (TRACES, {"metrics": [len]}, "@metric"),
        (TRACES, {"persist": True}, "agent_version"),
    ],
)
def test_misuse_is_explained(traces, options, problem):
    with pytest.raises(UserError, match=problem):
        batch_evaluate(traces, **options)


def test_persisting_gives_the_same_scores_as_a_stored_run_and_leaves_no_raw_text(workspace, monkeypatch):
    @metric
    def polite(turn):
        return "please" in turn.input

    scratch = workspace.root / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    turns = [CaseTurn(input=text, expected_tool_calls=[ExpectedCall(name="lookup")]) for text in ("A, please", "B?")]
    traces = [conversation(exchange("A, please", "For ingrid@example.com", [call("lookup")]), exchange("B?"))] * 2
    arguments = (traces, [Case(case_id="c1", turns=turns)], [SELECTION, polite])
    stored = batch_evaluate(*arguments, persist=True, agent_version="v2", dataset_name="shop", experiment_name="trial")
    columns = ["case_id", "turn", "metric", "score", "reason"]
    assert stored.to_pandas(turns=True)[columns].equals(batch_evaluate(*arguments).to_pandas(turns=True)[columns])
    (listed,) = workspace.json("list")
    assert (listed["run_id"], listed["dataset"], listed["experiment"]) == (stored.run_id, "shop", "trial")
    assert (stored.metrics, stored.metrics["polite"].mean) == (stored.run.metrics, 0.5)
    assert not any(b"ingrid@" in path.read_bytes() for path in workspace.root.rglob("*") if path.is_file())


def test_judging_works_inside_a_running_loop(workspace):
    async def notebook_cell():
        return evaluate(marked("a")[0], metrics=["safety_score"]), batch_evaluate(marked("b"), metrics=["safety_score"])

    with ScriptedJudges() as judges:
        workspace.settings(judge=judges.judge_settings)
        assert [result.overall_score for result in asyncio.run(notebook_cell())] == [1, 1]


def test_without_a_judge_nothing_is_written_and_nothing_heavy_is_imported(tmp_path):
    script = (
        "import sys; from uaef_pipeline import batch_evaluate, evaluate\n"
        f"evaluate({TRACES[0]}); batch_evaluate({TRACES}, {ROWS})\n"
        "print(*{'dagster', 'presidio_analyzer', 'pyarrow', 'pydantic_ai', 'openai', 'boto3'} & sys.modules.keys())"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert (printed, list(tmp_path.iterdir())) == ("\n", [])
