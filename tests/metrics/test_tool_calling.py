from itertools import permutations, product

import pytest
from hypothesis import given, strategies as st
from pytest import approx

from tests.support.traces import call, chat, conversation, exchange
from uaef_pipeline import AgentTrace, ToolCall, Turn, evaluate
from uaef_pipeline.metrics.call_order import longest_in_order
from uaef_pipeline.metrics.comparable import comparable_value
from uaef_pipeline.model.trace import DeclaredTool

AGAINST_EXPECTED = ["tool_selection_accuracy", "tool_sequence_correctness", "parameter_quality", "tool_call_recall"]
ROLL, GET, LOOKUP, DELETE = call("roll"), call("get", id=7), call("lookup", id=1), call("delete", id=1)
EUR, JPY = call("fx", to="EUR"), call("fx", to="JPY")


def scored(made, expected):
    return evaluate(chat("Go.", calls=made), {"expected_tool_calls": expected}, AGAINST_EXPECTED).scores


@pytest.mark.parametrize(
    ("made", "expected", "selection", "sequence", "parameters", "recall"),
    [
        ([ROLL, ROLL], [ROLL, ROLL], 1, 1, 1, 1),
        ([GET, GET, GET], [GET], 1 / 3, 1 / 3, 1 / 3, 1),
        ([LOOKUP, DELETE], [LOOKUP], 0.5, 0.5, 0.5, 1),
        ([[EUR, JPY]], [JPY, EUR], 1, 1, 1, 1),
        ([[LOOKUP, GET]], [GET, LOOKUP], 1, 1, 1, 1),
        ([LOOKUP, GET], [GET, LOOKUP], 1, 0.5, 1, 1),
        ([], [], 1, 1, 1, 1),
        ([GET], [], 0, 0, 0, 1),
        ([], [GET], 0, 0, 0, 0),
        ([call("get", id=7.0)], [GET], 1, 1, 1, 1),
        ([call("get", id="7")], [GET], 1, 1, 0, 0),
        ([call("set", on=1)], [call("set", on=True)], 1, 1, 0, 0),
        ([call("get", id=7, full=True)], [GET], 1, 1, 0.5, 0),
        ([call("get", id=2**70 + 1)], [call("get", id=2**70)], 1, 1, 0, 0),
        ([GET], ["get"], 1, 1, None, 1),
        # The call expected by name alone must leave the exact call to the one that needs it.
        ([EUR, JPY], ["fx", EUR], 1, 1, 1, 1),
        ([GET], None, None, None, None, None),
    ],
)
def test_scores_against_expected_calls(made, expected, selection, sequence, parameters, recall):
    assert [score.score for score in scored(made, expected).values()] == approx(
        [selection, sequence, parameters, recall]
    )


def test_reasons_name_what_differed():
    assert scored([LOOKUP, DELETE], [LOOKUP])["tool_selection_accuracy"].reason == "1 of 2 match; extra: delete"
    seat = scored([call("book", seat="2A")], [call("book", seat="2B")])["parameter_quality"]
    assert (seat.score, seat.reason) == (0, '0 of 1 calls right; book: seat is "2A", expected "2B"')


def test_an_exact_call_gives_way_where_a_partly_stated_one_needs_it_more():
    first, second = call("f", a=1, b=1, c=1), call("f", a=2, b=1, c=1)
    scores = scored([first, second], [first, call("f", a=1) | {"partial": True}])
    assert scores["parameter_quality"].score == approx((2 / 3 + 1) / 2)


def test_arguments_that_are_not_json_make_a_wrong_call():
    trace = chat("Go.", calls=[GET])
    trace["messages"][1]["tool_calls"][0]["function"]["arguments"] = '{"id": '
    scores = evaluate(trace, {"expected_tool_calls": [GET]}, AGAINST_EXPECTED).scores
    assert [score.score for score in scores.values()] == [1, 1, 0, 0]


def test_ignored_tools_leave_both_sides(workspace):
    workspace.settings(ignore_tools=["think"])
    assert {score.score for score in scored([call("think"), GET], [GET, "think", "think"]).values()} == {1}


def test_one_row_speaks_of_the_conversation_and_rows_with_turn_ids_of_their_turns():
    trace = conversation(exchange("One?", calls=[GET]), exchange("Two?", calls=[LOOKUP]))
    whole = evaluate(trace, {"expected_tool_calls": [GET, LOOKUP]}).scores["tool_selection_accuracy"]
    rows = [
        {"turn_id": 1, "question": "One?", "expected_tool_calls": [GET]},
        {"turn_id": 2, "question": "Two?", "expected_tool_calls": [GET]},
    ]
    by_turn = evaluate(trace, rows).scores["tool_selection_accuracy"]
    assert (whole.score, by_turn.score) == (1, 0.5)
    assert {number: score.score for number, score in by_turn.turns.items()} == {1: 1, 2: 0}


def test_stopping_early_gains_nothing():
    rows = [{"turn_id": n, "question": f"Step {n}?", "expected_tool_calls": [GET]} for n in (1, 2, 3, 4)]
    assert evaluate(chat("Step 1?", calls=[GET]), rows).scores["tool_call_recall"].score == 0.25


def test_a_partly_labelled_conversation_finds_its_turn():
    trace = conversation(exchange("One?"), exchange("Two?"), exchange("Three?", calls=[GET]))
    for question in ("Three?", "Worded otherwise"):
        rows = [{"turn_id": 3, "question": question, "expected_tool_calls": [GET]}]
        assert evaluate(trace, rows).scores["tool_call_recall"].score == 1


def compliance(calls, tools):
    trace = AgentTrace(turns=[Turn(input="Go.", steps=calls)], tools=tools)
    return evaluate(trace, metrics=["mcp_compliance"]).scores["mcp_compliance"]


def test_calls_are_held_against_the_schema_without_quoting_values():
    schema = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
    arguments = [{"id": 1}, {"id": "private"}, {}]
    calls = [*(ToolCall(name="get", arguments=one) for one in arguments), ToolCall(name="other")]
    score = compliance(calls, [DeclaredTool(name="get", input_schema=schema)])
    assert score.score == 0.25
    assert score.reason == (
        "1 of 4 calls are valid; get breaks the schema's `type` rule for id; get lacks the required argument id; "
        "other is not declared"
    )


def test_a_tool_counts_for_the_agent_that_declares_it():
    tools = [DeclaredTool(name="refund", agent="billing")]
    assert compliance([ToolCall(name="refund", agent="billing")], tools).score == 1
    assert compliance([ToolCall(name="refund", agent="triage")], tools).score == 0


@pytest.mark.parametrize("schema", [{"$ref": "http://127.0.0.1:9/schema.json"}, {"type": "no such type"}])
def test_an_unusable_schema_is_no_fault_of_the_call(schema):
    assert compliance([ToolCall(name="get")], [DeclaredTool(name="get", input_schema=schema)]).score == 1


@pytest.mark.parametrize(("finished", "rate"), [([], None), ([ToolCall(name="a", error="no")], 0)])
def test_a_call_that_a_crash_cut_off_is_no_success(finished, rate):
    trace = AgentTrace(turns=[Turn(input="Go.", steps=[*finished, ToolCall(name="b")])], error="timed out")
    assert evaluate(trace, metrics="tool_success_rate").scores["tool_success_rate"].score == rate


def test_success_rate_counts_failed_calls():
    steps = [ToolCall(name="a"), ToolCall(name="b", error="timed out"), ToolCall(name="c"), ToolCall(name="d")]
    score = evaluate(AgentTrace(turns=[Turn(input="Go.", steps=steps)])).scores["tool_success_rate"]
    assert (score.score, score.reason) == (0.75, "3 of 4 calls succeeded; failed: b")


def plain_subsequence(left, right):
    if not left or not right:
        return 0
    if left[0] == right[0]:
        return 1 + plain_subsequence(left[1:], right[1:])
    return max(plain_subsequence(left[1:], right), plain_subsequence(left, right[1:]))


names = st.sampled_from("abc")


@given(st.lists(names, max_size=5), st.lists(st.lists(names, min_size=1, max_size=3), max_size=3))
def test_order_matches_trying_every_order_within_each_reply(expected, replies):
    orders = product(*(set(permutations(reply)) for reply in replies))
    best = max(plain_subsequence(expected, [name for reply in order for name in reply]) for order in orders)
    assert longest_in_order(expected, replies) == best


calls = st.builds(
    lambda name, arguments: call(name, **arguments),
    st.sampled_from("ab"),
    st.dictionaries(st.sampled_from("xyz"), st.integers(0, 1)),
)
partly_stated = st.builds(lambda stated, partial: stated | {"partial": partial}, calls, st.booleans())


@given(st.lists(calls, max_size=4), st.lists(calls, max_size=4) | st.lists(partly_stated, max_size=4))
def test_parameter_quality_is_the_best_of_all_pairings(made, expected):
    def pair(left, right):
        if not right or left["name"] != right["name"]:
            return 0
        wanted, given = left["arguments"], right["arguments"]
        counted = wanted if left.get("partial") else wanted | given
        return len(wanted.items() & given.items()) / len(counted) if counted else 1

    longer = max(len(made), len(expected))
    padded = made + [None] * (longer - len(made))
    best = max(sum(map(pair, expected, order)) for order in permutations(padded)) / longer if longer else 1
    assert scored(made, expected)["parameter_quality"].score == approx(best)


def test_values_compare_as_json():
    assert comparable_value({"a": [1.0, {"b": 2, "c": None}]}) == comparable_value({"a": [1, {"c": None, "b": 2.0}]})
    assert len({comparable_value(value) for value in (1, True, "1", "true", [1], None, "null", '"1"')}) == 8
