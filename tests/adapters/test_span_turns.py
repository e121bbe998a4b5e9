"""Conversations of less usual shapes, as spans."""

import json

import pytest

from tests.support.reading import agent_span, model_span, only, read, saved, span, tool_span

RESULT = {"type": "tool_call_response", "id": "c0", "response": "ok"}


def two_turns(first, second):
    spans = []
    for number, (trace, prompt, answer) in enumerate([("t1", first, "Running."), ("t2", second, "Done.")]):
        own = {"trace": trace, "session__id": "s"}
        spans += [agent_span(10 * number + 1, None, "a", **own)]
        spans += [model_span(10 * number + 2, 10 * number + 1, prompt, answer, **own)]
    return [(turn.input, turn.output) for turn in only(*spans).turns]


def test_a_question_asked_again_is_a_new_turn_although_its_history_ends_on_a_result():
    history = [{"role": "user", "content": "Status?"}, {"role": "tool", "parts": [RESULT]}]
    assert two_turns("Status?", history) == [("Status?", "Running."), ("Status?", "Done.")]


def test_a_question_may_share_its_message_with_a_result():
    both = {"role": "user", "parts": [RESULT, {"type": "text", "content": "And now?"}]}
    history = [{"role": "user", "content": "Status?"}, both]
    assert two_turns("Status?", history) == [("Status?", "Running."), ("And now?", "Done.")]


def test_an_agent_beside_its_caller_belongs_to_the_tool_whose_time_it_fills():
    trace = only(
        span(1, end=20),
        agent_span(2, 1, "lead", end=19),
        model_span(3, 2, "Go", [("ask", {})]),
        tool_span(4, 2, "ask", {}, end=10),
        agent_span(5, 1, "helper", start=4.1, end=10),
        model_span(6, 5, "Help", "Forty-two."),
        model_span(11, 2, "Go", "It is 42."),
    )
    assert (trace.output, trace.turns[0].handoffs) == ("It is 42.", [])


def test_an_agent_without_model_spans_has_its_own_tokens_and_its_calls_as_they_started():
    texts = {"input__value": "Go", "output__value": "Done."}
    trace = only(
        agent_span(1, None, "lead", llm__token_count__prompt=30, llm__token_count__completion=3, **texts),
        tool_span(2, 1, "first", {}, end=9),
        tool_span(3, 1, "second", {}),
        agent_span(4, 2, "helper", llm__token_count__prompt=10),
        tool_span(5, 4, "third", {}),
    )
    assert ([call.name for call in trace.tool_calls], trace.input_tokens) == (["first", "second", "third"], 30)


def test_an_answer_given_through_a_tool_is_the_output():
    given = {"args": [], "sanitize_inputs_outputs": False, "kwargs": {"answer": "42"}}
    trace = only(
        agent_span(1, None, "a", input__value="Go", output__value="42"),
        model_span(2, 1, "Go", "Thought: I will call final_answer(answer='42')"),
        tool_span(3, 1, "final_answer", given),
    )
    assert (trace.output, trace.tool_calls[0].arguments) == ("42", {"answer": "42"})


def test_tool_spans_without_any_text_are_not_scored_as_empty():
    spans = [agent_span(1, None, "a"), span(2, 1, gen_ai__operation__name="execute_tool", gen_ai__tool__name="add")]
    traces, ((_, reason),) = read(saved(spans))
    assert (traces, "hold no message text" in reason) == ([], True)


def test_a_completion_called_with_positional_arguments_has_its_question():
    texts = {"input__value": json.dumps({"args": ["Why?"]}), "output__value": "Because."}
    trace = only(span(1, openinference__span__kind="LLM", **texts))
    assert (trace.question, trace.output) == ("Why?", "Because.")


@pytest.mark.parametrize(("parent", "error"), [(1, None), (4, "Throttled")], ids=["beside", "inside the hand-off"])
def test_a_handoff_to_an_agent_that_crashes_is_no_tool_call(parent, error):
    trace = only(
        span(1, end=9),
        agent_span(2, 1, "triage"),
        model_span(3, 2, "Go", [("transfer_to_billing", {})]),
        tool_span(4, 2, "transfer_to_billing", {}, error=error),
        agent_span(5, parent, "billing"),
        model_span(6, 5, "Go", None, tokens=None, error="Throttled"),
    )
    assert [(one.from_agent, one.to_agent) for one in trace.turns[0].handoffs] == [("triage", "billing")]
    assert (trace.tool_calls, trace.failure) == ([], "Throttled")


def test_a_first_call_that_fails_keeps_the_question_of_its_agent():
    history = json.dumps([{"role": "user", "parts": [{"type": "text", "content": "Go"}]}])
    trace = only(
        agent_span(1, None, "a", pydantic_ai__all_messages=history),
        span(2, 1, gen_ai__operation__name="chat", error="Throttled"),
    )
    assert (trace.question, trace.failure) == ("Go", "Throttled")


def test_a_call_is_named_after_its_tool_and_not_its_span():
    dispatch = tool_span(3, 1, "refund", {"order": 8}) | {"name": "dispatch"}
    trace = only(agent_span(1, None, "a"), model_span(2, 1, "Refund 8.", "Done."), dispatch)
    assert [call.name for call in trace.tool_calls] == ["refund"]


def test_pydantic_ais_structured_output_is_the_answer():
    asked = model_span(2, 1, "Which bed?", [("final_result", {"bed": 4})])
    assert only(agent_span(1, None, "gardener", final_result='{"bed":4}'), asked).output == '{"bed":4}'
