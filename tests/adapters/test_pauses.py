"""Runs that were paused, retried or delegated read the same from every tracer."""

import pytest

from tests.support.reading import RECORDED, agent_span, model_span, only, read, recorded, span, tool_span

GARDEN = RECORDED / "garden"
TWO_AGENTS = ["Water bed 4. | read_sensor Dry. >plumber open_valve Opened."], 4
# By scenario, the turns and the number of model calls. A failed call ends in "!", one without a result in "?".
RIGHT = {
    "approved": (["Water bed 4. | read_sensor open_valve Finished."], 3),
    "denied": (["Water bed 4. | read_sensor open_valve! Finished."], 3),
    "partly_approved": (["Water bed 4. | read_sensor open_valve Finished.", "Thanks | Welcome."], 3),
    "looped": (
        ["Water bed 4. | Dry. >plumber open_valve Opened. >gardener Still. >plumber Again. >gardener read_sensor Wet."],
        7,
    ),
    "reused": (["And 5 | Dry. >plumber open_valve Too."], 3),
    "retried": (["Water bed 4. | read_sensor Wet."], 2),
    "delegated": (["Water bed 4. | plumber open_valve Opened. Watered."], 4),
    "paused_first": TWO_AGENTS,
    "paused_between": TWO_AGENTS,
    "paused_last": TWO_AGENTS,
    "asked": (["Water bed 4. | read_sensor Dry.", "yes | open_valve Opened."], 4),
    "retrieved": (["Basil? | search ['Basil likes sun.', 'Mint likes shade.'] Sun."], 2),
    "supervised": (["Water bed 4. | >plumber open_valve Opened. >gardener Watered.", "Thanks | Welcome."], 5),
    "three_turns": (
        [
            "Is bed 4 dry? | read_sensor Yes. Water it?",
            "yes | open_valve open_valve Done. More?",
            "yes | Nothing left.",
        ],
        5,
    ),
}


def told(step):
    if step.kind == "tool_call":
        return step.name + ("!" if step.error else "?" if step.result is None else "")
    if step.kind == "handoff":
        return f">{step.to_agent}"
    return str(step.passages) if step.kind == "retrieval" else step.text


@pytest.mark.parametrize(
    "path", [path for scenario in RIGHT for path in sorted(GARDEN.glob(f"*.{scenario}.*"))], ids=lambda path: path.name
)
def test_a_recording_has_its_turns_calls_and_tokens(path):
    turns, model_calls = RIGHT[path.name.split(".")[1]]
    if "stream" in path.name:
        turns = [turn.replace("Water bed 4.", "None") for turn in turns]
    (trace,), rejected = read(path)
    assert [f"{turn.input} | {' '.join(map(told, turn.steps))}" for turn in trace.turns] == turns
    assert (rejected, trace.input_tokens) == ([], None if "items" in path.name else 1000 * model_calls)


@pytest.mark.parametrize("route", ["spans", "messages"])
def test_pydantic_ais_invalid_structured_output_is_a_failed_call(route):
    (trace,), _ = read(GARDEN / f"pydantic_ai_{route}.structured.json.gz")
    assert list(map(told, trace.tool_calls)) == ["final_result!", "final_result", "final_result"]
    assert ([turn.output for turn in trace.turns], trace.system_prompt) == (
        ['{"bed":4}', '{"bed":5}'],
        "You are the gardener.",
    )


def test_pydantic_ais_feedback_on_an_answer_is_no_turn():
    def message(kind, part_kind, content):
        return {"kind": kind, "parts": [{"part_kind": part_kind, "content": content}]}

    trace = only(
        message("request", "user-prompt", ["How wet?", {"kind": "image-url", "url": "bed.png"}]),
        message("response", "text", "Very."),
        message("request", "retry-prompt", "Give a percentage."),
        message("response", "text", "14%"),
    )
    assert [(turn.input, turn.output) for turn in trace.turns] == [("How wet?\n[image]", "14%")]


def test_the_wait_for_approval_is_not_latency():
    first, second = {"trace": "t1", "session__id": "s"}, {"trace": "t2", "session__id": "s"}
    trace = only(
        agent_span(1, None, "a", end=3, **first),
        model_span(2, 1, "Go", [("pay", {})], **first),
        agent_span(600, None, "a", end=603, **second),
        tool_span(601, 600, "pay", {}, **second),
        model_span(602, 600, "Go", "Paid.", **second),
    )
    assert [turn.latency_ms for turn in trace.turns] == [5000]


def test_a_strands_turn_takes_the_time_of_all_its_invocations_without_the_wait():
    (record,) = recorded("garden/strands_messages.approved.json")
    for cycle, start in zip(record["metrics"]["traces"], [1, 2, 600, 601], strict=True):
        cycle |= {"start_time": start, "end_time": start + 1}
    assert only(record).latency_ms == 4000


def test_a_failed_call_that_the_model_asks_for_again_is_two_calls():
    trace = only(
        agent_span(1, None, "a"),
        model_span(2, 1, "Go", [("pay", {})]),
        tool_span(3, 1, "pay", {}, result="", error="Timeout"),
        model_span(4, 1, "Go", [("pay", {})]),
        tool_span(5, 1, "pay", {}),
    )
    assert list(map(told, trace.tool_calls)) == ["pay!", "pay"]


def test_an_agent_beside_its_caller_belongs_to_the_tool_that_asked_it():
    trace = only(
        span(1, end=20),
        agent_span(2, 1, "lead", end=19),
        model_span(3, 2, "Go", [("ask", {"input": "Help"})]),
        tool_span(4, 2, "ask", {"input": "Help"}, end=10),
        agent_span(7, 1, "helper", end=9),
        model_span(8, 7, "Help", "Forty-two."),
        model_span(11, 2, "Go", "It is 42."),
    )
    assert (trace.output, trace.turns[0].handoffs) == ("It is 42.", [])
