import asyncio
import json
import threading

import pytest

from tests.support.judges import QUOTE, judges, verdict  # noqa: F401
from tests.support.traces import call, chat, exchange
from uaef_pipeline import Message, OnlineEvaluator, Turn, UserError

FIND, CANCEL = exchange("Find it.", QUOTE, [call("find")]), exchange("Cancel it.", f"No: {QUOTE}", [call("refund")])
SELECTION = "tool_selection_accuracy"


def test_each_turn_meets_its_own_expectation_and_nothing_is_written(tmp_path):
    with OnlineEvaluator([SELECTION]) as live:
        turns = [live.evaluate_turn(FIND, truth) for truth in (None, {"tools": ["pay"]}, None, {"tools": ["find"]})]
    assert [(one.number, one.result()[SELECTION].score) for one in turns] == [(1, None), (2, 0), (3, None), (4, 1)]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("third", [FIND, FIND + CANCEL + FIND, CANCEL + FIND])
def test_a_turn_may_come_alone_or_with_all_or_part_of_its_history(third):
    live = OnlineEvaluator(["turn_efficiency"])
    assert [live.evaluate_turn(messages).number for messages in (FIND, FIND + CANCEL, third)] == [1, 2, 3]


def test_a_turns_own_time_is_scored():
    live = OnlineEvaluator(["latency_score"])
    turns = [
        live.evaluate_turn(chat("One?", latency_ms=4000)),
        live.evaluate_turn(chat("Two?", latency_ms=8000)),
        live.evaluate_turn(Turn(input="Three?", steps=[Message(text="Yes.")]), latency_ms=100),
        live.evaluate_turn(chat("Four?")),
    ]
    assert [one.scores["latency_score"].score for one in turns] == [0.5, 0.25, 1, None]


def test_conversations_are_kept_apart_and_an_ended_one_is_forgotten():
    live = OnlineEvaluator(["run_success"])
    assert [live.evaluate_turn(FIND, session_id=name).number for name in "aba"] == [1, 1, 2]
    live.end("a")
    assert [live.evaluate_turn(FIND, session_id=name).number for name in "ab"] == [1, 2]


def test_judged_scores_come_later_and_survive_a_caller_that_stops_waiting(workspace, judges):  # noqa: F811
    workspace.settings(judge=judges.judge_settings)
    may_answer = threading.Event()
    judges.judge = lambda text: may_answer.wait(30) and verdict(4)

    async def converse():
        async with OnlineEvaluator(["run_success", "answer_relevance"]) as live:
            turn = live.evaluate_turn(exchange("I am ingrid@example.com", QUOTE))
            assert list(turn.scores) == ["run_success"]
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(turn, 0.05)
            may_answer.set()
            return await turn

    assert {name: one.score for name, one in asyncio.run(converse()).items()} == {
        "run_success": 1,
        "answer_relevance": 0.75,
    }
    assert "ingrid@" not in json.dumps(judges.judged)


def test_a_stored_run_has_the_live_scores_and_pays_for_nothing_again(workspace, judges):  # noqa: F811
    workspace.settings(judge=judges.judge_settings)
    judges.judge = lambda text: verdict(1 if "Cancel" in text else 5)
    with OnlineEvaluator([SELECTION, "answer_relevance"], persist=True, agent_version="v2") as live:
        live.evaluate_turn(FIND, {"tools": ["find"]}, session_id="a")
        second = live.evaluate_turn(CANCEL, {"tools": ["cancel"]}, session_id="a")
        live.evaluate_turn(FIND, session_id="b")
    assert [one.score for one in second.result().values()] == [0, 0]
    assert (live.run.label, live.run.counts.traces, len(judges.judged)) == ("v2/live", 2, 2)
    assert {name: one.mean for name, one in live.run.metrics.items()} == {SELECTION: 0.5, "answer_relevance": 0.75}


def test_a_judge_that_cannot_be_used_is_reported_even_if_nobody_awaits(workspace, judges):  # noqa: F811
    workspace.settings(judge=judges.judge_settings)
    judges.judge = lambda text: 401
    with pytest.raises(UserError, match="cannot be used"), OnlineEvaluator(["answer_relevance"]) as live:
        live.evaluate_turn(FIND)
    with pytest.raises(UserError, match="is closed"):
        live.evaluate_turn(FIND)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"persist": True}, "agent_version"),
        ({"persist": True, "agent_version": "my agent"}, "cannot name an agent version"),
        ({"metrics": ["answer_relevance"]}, "needs a judge"),
    ],
)
def test_a_bad_set_up_is_refused_before_the_first_turn(options, message):
    with pytest.raises(UserError, match=message):
        OnlineEvaluator(**options)
