"""Services that are busy, silent, down or set up wrongly."""

import gc
import multiprocessing
import socket
import threading
import time

import pytest

from tests.support.judges import QUOTE, Http, marked, verdict
from tests.support.traces import chat
from uaef_pipeline import UserError, batch_evaluate

RELEVANCE = ["answer_relevance"]


def many(count):
    return [chat(f"When does order {number} ship?", QUOTE) for number in range(count)]


def test_throttled_twice_then_answered_is_one_score(judged, judges):
    replies = [verdict(4), 429, 429]
    judges.judge = lambda text: replies.pop()
    batch = batch_evaluate(many(1), metrics=RELEVANCE)
    used = batch.judging.services["openai:scripted"]
    assert (batch.metrics["answer_relevance"].mean, used.calls, used.failures) == (0.75, 3, 2)


def test_retry_after_is_obeyed(judged, judges):
    replies, times = [verdict(5), Http(429, headers=(("Retry-After", "1"),))], []
    judges.judge = lambda text: times.append(time.monotonic()) or replies.pop()
    assert judged(many(1)[0]).score == 1
    assert times[1] - times[0] >= 1


def test_one_silent_request_in_ten_is_one_time_out(judged, judges, workspace):
    judged(marked("imports")[0])
    workspace.settings(judge=judges.judge_settings | {"timeout_s": 2})
    judges.judge = lambda text: ("order 3 " in text and judges.closing.wait()) or verdict(5)
    scores = [one.scores["answer_relevance"] for one in batch_evaluate(many(10), metrics=RELEVANCE)]
    assert [one.score for one in scores] == [1, 1, 1, None, 1, 1, 1, 1, 1, 1]
    assert scores[3].reason == "The judge openai:scripted: timed out after 2 s"


def test_a_judge_that_is_down_for_the_whole_run_is_not_a_pass(judged, judges, workspace):
    judges.judge = lambda text: 503
    run = workspace.publish("v1", marked("a", "b"), metrics=[*RELEVANCE, "run_success"])
    summary = run.metrics["answer_relevance"]
    assert (run.passed, run.is_conclusive, summary.mean, summary.errors) == (False, False, None, 2)


def test_a_long_outage_stops_the_run(judged, judges, caplog):
    judges.judge = lambda text: 400
    with pytest.raises(UserError, match="requests in a row"):
        batch_evaluate(many(200), metrics=RELEVANCE)
    assert len(judges.judged) < 100
    gc.collect()
    assert "never retrieved" not in caplog.text


@pytest.mark.parametrize(
    ("reply", "fix"),
    [
        (401, "Check the key"),
        (403, "Check the key"),
        (Http(429, {"error": {"message": "No credit.", "code": "insufficient_quota"}}), "Check the key"),
        (404, "Check `model`"),
        (Http(400, {"error": {"message": "Invalid model name passed in"}}), "Check `model`"),
    ],
)
def test_wrong_credentials_or_model_stop_at_once_and_publish_nothing(judges, workspace, reply, fix):
    workspace.settings(judge=judges.judge_settings | {"concurrency": 2})
    judges.judge = lambda text: reply
    with pytest.raises(UserError, match=fix):
        workspace.publish("v1", many(50), metrics=RELEVANCE)
    assert (len(judges.judged) <= 8, workspace.json("list")) == (True, [])


@pytest.mark.parametrize(("key", "metric"), [("judge", "answer_relevance"), ("decision_model", "helpfulness")])
def test_a_server_that_is_not_running_is_named(workspace, key, metric):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        workspace.settings(**{key: {"model": "openai:local", "base_url": url, "backoff_s": 0}})
        with pytest.raises(UserError, match=r"openai:local cannot be used.*Check that it is running"):
            batch_evaluate(many(3), metrics=[metric])


def test_the_key_is_sent_but_never_shown_or_stored(judges, workspace, monkeypatch):
    monkeypatch.setenv("TEAM_KEY", "sk-very-secret")
    workspace.settings(judge=judges.judge_settings | {"api_key_env": "TEAM_KEY"})
    judges.judge = lambda text: Http(400, {"error": {"message": "Not for sk-very-secret"}})
    run = workspace.publish("v1", many(1), metrics=RELEVANCE)
    assert judges.headers[0]["Authorization"] == "Bearer sk-very-secret"
    assert run.metrics["answer_relevance"].unscored_reason.endswith("HTTP 400, Not for [key]")
    assert not any(b"very-secret" in path.read_bytes() for path in workspace.root.rglob("*") if path.is_file())


def test_a_missing_key_is_named(judges, workspace):
    workspace.settings(judge=judges.judge_settings | {"api_key_env": "UAEF_NO_SUCH_KEY"})
    with pytest.raises(UserError, match="Set the environment variable UAEF_NO_SUCH_KEY"):
        batch_evaluate(many(1), metrics=RELEVANCE)


@pytest.mark.parametrize(
    ("judge", "problem"),
    [
        ({"model": "gpt-4o"}, "write openai:NAME"),
        ({"model": "openai:m", "base_url": "127.0.0.1:8080"}, "starts with http"),
        ({"model": "openai:m", "base_url": "http://me:hunter2@127.0.0.1"}, "keep credentials out"),
        ({"model": "openai:m", "api_key_env": "sk-hunter2"}, "never the key itself"),
    ],
)
def test_bad_settings_are_explained_without_being_echoed(workspace, judge, problem):
    workspace.settings(judge=judge)
    message = workspace.cli("metrics", code=2).stderr
    assert (problem in message, "hunter2" in message) == (True, False)


def test_the_concurrency_limit_is_reached_and_holds_over_all_metrics(judges, workspace):
    workspace.settings(judge=judges.judge_settings | {"concurrency": 4})
    together, active, peaks = threading.Barrier(4, timeout=30), [], []

    def judge(text):
        active.append(text)
        peaks.append(len(active))
        together.wait()
        active.remove(text)
        return verdict(5)

    judges.judge = judge
    assert batch_evaluate(many(8), metrics=[*RELEVANCE, "safety_score"]).passed
    assert max(peaks) == 4


def test_the_rate_limit_spaces_requests(judged, judges, workspace):
    judged(many(9)[8])
    workspace.settings(judge=judges.judge_settings | {"requests_per_minute": 300})
    start = time.monotonic()
    batch_evaluate(many(6), metrics=RELEVANCE)
    assert time.monotonic() - start >= 1


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_a_process_forked_after_judging_can_judge(judged, judges):
    first, second = marked("parent", "child")
    judged(first)
    child = multiprocessing.get_context("fork").Process(target=judged, args=[second], daemon=True)
    child.start()
    child.join(20)
    assert (child.exitcode, len(judges.judged)) == (0, 2)
