"""Formats in which a conversation takes several records, and files that hold several such conversations."""

import base64

import pytest

from tests.support.reading import RECORDED, only, read, recorded, saved
from tests.support.traces import chat


@pytest.mark.parametrize("name", ["openai_chat_calls.multi_turn.jsonl", "langchain_agent_executor.multi_turn.jsonl"])
def test_interleaved_trials_of_one_question_stay_apart(name):
    traces, rejected = read(saved([record for record in recorded(name) for _ in range(2)]))
    assert ([len(trace.turns) for trace in traces], rejected) == ([3, 3], [])
    assert traces[0].trace_id != traces[1].trace_id


def test_snapshots_join_over_files_and_other_states_stay_apart():
    for number, state in enumerate(reversed(recorded("langgraph_model_dump.multi_turn.snapshots.jsonl"))):
        saved([state], f"in/{number}.json")
    saved((RECORDED / "langgraph_dumpd.tool_error.json.gz").read_bytes(), "in/other.json.gz")
    assert sorted(len(trace.turns) for trace in read("in")[0]) == [1, 3]


def test_states_that_share_made_up_ids_stay_apart():
    def state(answer):
        return {
            "messages": [{"type": "human", "id": "1", "content": "Hi"}, {"type": "ai", "id": "2", "content": answer}]
        }

    assert [trace.output for trace in read(saved([state("A"), state("B")]))[0]] == ["A", "B"]


def test_a_stream_may_have_modes_and_chunks_without_messages():
    chunks = recorded("langgraph_stream_updates.tool_error.jsonl")
    mixed = [{"guard": None}, ["custom", "working"], *(["updates", chunk] for chunk in chunks), {"__interrupt__": []}]
    assert only(*mixed).turns == only(*chunks).turns


def test_one_stream_a_line_is_one_conversation_a_line():
    chunks = recorded("langgraph_stream_updates.tool_error.jsonl")
    assert [len(trace.tool_calls) for trace in read(saved([chunks, chunks]))[0]] == [2, 2]


def test_a_part_among_whole_conversations_is_not_read_alone():
    traces, [(line, reason)] = read(saved([chat("Hi"), recorded("openai_chat_calls.multi_turn.jsonl")[0]]))
    assert (len(traces), line) == (1, 2)
    assert reason.startswith("it is only part of a conversation")


def test_responses_are_chained_by_their_ids():
    asked = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
    answered = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done"}]}
    result = [{"type": "function_call_output", "call_id": "c", "output": "ok"}]
    trace = only(
        {"request": {"model": "m", "input": "Go"}, "response": {"id": "r1", "output": [asked]}},
        {"request": {"model": "m", "input": result, "previous_response_id": "r1"}, "response": {"output": [answered]}},
    )
    assert (trace.question, trace.tool_calls[0].result, trace.output) == ("Go", "ok", "Done")


def logged(question, response, **request):
    return {"request": {"model": "m", "input": question, **request}, "response": response}


def says(text, response_id):
    return {"id": response_id, "output": [{"type": "message", "role": "assistant", "content": text}]}


@pytest.mark.parametrize("nothing", [{"error": "overloaded"}, says("", "r2")], ids=["failed", "empty"])
def test_a_chain_that_ends_without_a_reply_does_not_take_in_the_next(nothing):
    result = [{"type": "function_call_output", "call_id": "c", "output": "ok"}]
    calls = [logged("Go", says("On it", "r1")), logged(result, nothing, previous_response_id="r1")]
    traces, rejected = read(saved([*calls, logged("Stop", says("Stopped", "r3"))]))
    assert ([[turn.input for turn in trace.turns] for trace in traces], rejected) == ([["Go"], ["Stop"]], [])


def test_a_retry_stays_in_its_chain():
    tries = [logged("More", reply, previous_response_id="r1") for reply in ({"error": "busy"}, says("Two", "r2"))]
    trace = only(logged("Go", says("One", "r1")), *tries)
    assert [(turn.input, turn.output, turn.error) for turn in trace.turns] == [
        ("Go", "One", None),
        ("More", "Two", None),
    ]


def test_a_logged_conversation_goes_on_after_an_empty_reply():
    history = [{"role": "user", "content": "Go"}, {"role": "assistant", "content": ""}]
    trace = only(
        logged("Go", says("", "r1")), logged([*history, {"role": "user", "content": "Well?"}], says("Yes", "r2"))
    )
    assert [(turn.input, turn.output) for turn in trace.turns] == [("Go", None), ("Well?", "Yes")]


WATERING = [
    {"role": "user", "content": "Go"},
    {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "water", "arguments": "{}"}}]},
    {"role": "tool", "tool_call_id": "c", "content": "ok"},
    {"role": "assistant", "content": "Done"},
]


def completion(sent, reply):
    return {"request": {"messages": WATERING[:sent]}, "response": {"choices": [{"message": WATERING[reply]}]}}


def test_calls_logged_after_their_reply_was_appended_count_it_once():
    trace = only(completion(2, 1), completion(4, 3))
    assert [step.kind for step in trace.turns[0].steps] == ["tool_call", "message"]


def test_a_request_whose_list_kept_growing_is_rejected():
    traces, [(line, reason)] = read(saved([completion(4, 1), completion(4, 3)]))
    assert ([len(trace.tool_calls) for trace in traces], line) == ([1], 1)
    assert reason.startswith("a request holds messages from after its reply")


def test_an_executors_call_to_an_unknown_tool_failed():
    step = [{"tool": "fly", "tool_input": {}}, "fly is not a valid tool, try one of [walk]."]
    assert only({"input": "Go", "output": "No", "intermediate_steps": [step]}).tool_calls[0].error == step[1]


def event(phase="orchestrationTrace", chain=("lead",), **fields):
    callers = [{"agentAliasArn": arn} for arn in chain]
    return {"trace": {"agentId": chain[-1], "sessionId": "s", "callerChain": callers, "trace": {phase: fields}}}


def used(tokens):
    return {"metadata": {"usage": {"inputTokens": tokens, "outputTokens": 1}}}


@pytest.mark.parametrize("as_text", [lambda chunk: base64.b64encode(chunk).decode(), str], ids=["base64", "printed"])
def test_bedrock_agents(as_text):
    given = [("n", "number", "1.5"), ("zip", "string", "02134"), ("ok", "boolean", "True"), ("to", "array", "[a, b]")]
    action = {"function": "book", "parameters": [{"name": n, "type": t, "value": v} for n, t, v in given]}
    collaborator = {"agentCollaboratorAliasArn": "sub", "agentCollaboratorName": "booker"}
    answer = "Booked: Zürich".encode()
    events = [
        event("preProcessingTrace", modelInvocationOutput=used(10)),
        event(rationale={"text": "Ask the booker."}),
        event(invocationInput={"agentCollaboratorInvocationInput": collaborator}),
        event(chain=("lead", "sub"), modelInvocationOutput=used(20)),
        event(chain=("lead", "sub"), invocationInput={"actionGroupInvocationInput": action}),
        event(chain=("lead", "sub"), observation={"actionGroupInvocationOutput": {"text": "done"}}),
        event(chain=("lead", "sub"), observation={"finalResponse": {"text": "Booked."}}),
        event(observation={"knowledgeBaseLookupOutput": {"retrievedReferences": [{"content": {"text": "Rules"}}]}}),
        *({"chunk": {"bytes": as_text(piece)}} for piece in (answer[:10], answer[10:])),
    ]
    trace = only({"request": {"inputText": "Book it"}, "completion": events})
    (turn,) = trace.turns
    assert (turn.input, turn.output, turn.passages, trace.input_tokens) == ("Book it", "Booked: Zürich", ["Rules"], 30)
    (call,) = turn.tool_calls
    assert (call.agent, call.result) == ("booker", "done")
    assert call.arguments == {"n": 1.5, "zip": "02134", "ok": True, "to": ["a", "b"]}
    assert [(one.from_agent, one.to_agent) for one in turn.handoffs] == [("lead", "booker"), ("booker", "lead")]


@pytest.mark.parametrize("announced", [0, 1, 2])
def test_bedrock_returns_control_for_two_calls_of_one_tool(announced):
    actions = [{"function": "poll", "parameters": [{"name": "job", "type": "integer", "value": n}]} for n in "12"]
    asking = [
        event(modelInvocationOutput=used(10)),
        *(event(invocationInput={"actionGroupInvocationInput": one}) for one in actions[:announced]),
        {"returnControl": {"invocationInputs": [{"functionInvocationInput": one} for one in actions]}},
    ]
    results = [
        {"functionResult": {"function": "poll", "responseBody": {"TEXT": {"body": body}}, "responseState": state}}
        for body, state in [("done", None), ("no such job", "REPROMPT")]
    ]
    answering = [event(modelInvocationOutput=used(20)), event(observation={"finalResponse": {"text": "One is done."}})]
    trace = only(
        {"request": {"inputText": "Check both"}, "completion": asking},
        {"request": {"sessionState": {"returnControlInvocationResults": results}}, "completion": answering},
    )
    assert (len(trace.turns), trace.question, trace.output, trace.input_tokens) == (1, "Check both", "One is done.", 30)
    assert [(call.arguments, call.result, call.error, call.with_previous) for call in trace.tool_calls] == [
        ({"job": 1}, "done", None, False),
        ({"job": 2}, None, "no such job", True),
    ]


def test_a_bedrock_failure_is_the_turns_error():
    assert only(event("failureTrace", failureReason="Lambda timed out")).failure == "Lambda timed out"


def test_a_swarm_that_returns_to_an_agent_keeps_its_order_and_counts_tokens_once():
    def visit(before, answer):
        prompt = f"Context:\nUser Request: Go\n\nPrevious agents who worked on this: {before}\n\n"
        reply = {"role": "assistant", "content": answer, "metadata": {"usage": {"inputTokens": 10}}}
        return [{"role": "user", "content": prompt}, reply]

    results = {agent: {"accumulated_usage": {"inputTokens": tokens}} for agent, tokens in [("a", 20), ("b", 10)]}
    result = {"type": "multiagent_result", "results": results, "accumulated_usage": {"inputTokens": 40}}
    trace = only({"result": result, "messages": {"a": visit("a → b", "Done."), "b": visit("a", "Back to a.")}})
    assert (trace.question, trace.output, trace.input_tokens) == ("Go", "Done.", 30)
    assert [(one.from_agent, one.to_agent) for one in trace.turns[0].handoffs] == [("a", "b"), ("b", "a")]
    assert trace.tool_calls == []
