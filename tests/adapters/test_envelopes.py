"""Files that are one document around many records."""

import gzip
import json

import pytest
from hypothesis import given, strategies as st

from tests.support.reading import model_span, only, read, recorded, saved
from tests.support.traces import chat
from uaef_pipeline.adapters import find_sources, split_sources
from uaef_pipeline.adapters.files import chunks, framing
from uaef_pipeline.adapters.files.envelopes import envelope_lines
from uaef_pipeline.adapters.reader import Reader
from uaef_pipeline.model.settings import Settings
from uaef_pipeline.project import Project

QUESTIONS = [f"Zürich {number}?" for number in range(12)]
CHATS = [chat(question) for question in QUESTIONS]
SPANS = [model_span(n + 1, None, question, "Done.", trace=f"t{n}") for n, question in enumerate(QUESTIONS)]
TASKS = [{"id": "7", "evaluation_criteria": {"actions": [{"name": "refund", "arguments": {}}]}}]
SIMULATIONS = [{"id": f"s{n}", "task_id": "7", "messages": one["messages"]} for n, one in enumerate(CHATS)]
RESOURCE = {"attributes": [{"key": "case_id", "value": {"stringValue": "7"}}]}
ENVELOPES = {
    "wrapper": {"traces": CHATS},
    "page": {"count": 1234.5, "tags": ["a"], "data": SPANS, "meta": {"cursor": None}},
    "tau2": {"info": {"agent_info": {"llm": "m"}}, "tasks": TASKS, "simulations": SIMULATIONS},
    "otlp": {"resourceSpans": [{"resource": RESOURCE, "scopeSpans": [{"scope": {}, "spans": SPANS}]}]},
}
READ_WHOLE = {
    "tasks come last": {"info": {}, "simulations": SIMULATIONS, "tasks": TASKS},
    "the resource comes last": {"resourceSpans": [{"scopeSpans": [{"spans": SPANS}], "resource": RESOURCE}]},
    "two lists": {"train": CHATS[:5], "test": CHATS[5:]},
    "by id": {f"c{number}": one for number, one in enumerate(CHATS)},
}


def count_as_large(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 500)
    monkeypatch.setattr(framing, "BLOCK_BYTES", 400)


def contents(path):
    traces, rejected = read(path)
    assert rejected == []
    return [one.model_dump(exclude={"origin", "trace_id"}) for one in sorted(traces, key=lambda one: one.question)]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("name", ENVELOPES | READ_WHOLE)
def test_a_large_document_reads_as_a_small_one(name, indent, monkeypatch):
    path = saved(json.dumps((ENVELOPES | READ_WHOLE)[name], indent=indent).encode())
    small = contents(path)
    count_as_large(monkeypatch)
    assert [one["turns"][0]["input"] for one in small] == sorted(QUESTIONS)
    assert contents(path) == small


@pytest.mark.parametrize("name", ENVELOPES)
def test_a_large_envelope_is_not_held_whole(workspace, name, monkeypatch):
    count_as_large(monkeypatch)
    sources = find_sources([saved(json.dumps(ENVELOPES[name]).encode())], workspace.project)
    with split_sources(sources, workspace.project) as pieces:
        assert len(pieces) >= 2


@pytest.mark.parametrize("pack", [bytes, lambda content: gzip.compress(content, 0)[:-8]], ids=["plain", "gzip"])
@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("name", ENVELOPES)
def test_a_cut_off_envelope_keeps_its_whole_records(name, indent, pack):
    content = json.dumps(ENVELOPES[name], indent=indent).encode()
    traces, rejected = read(saved(pack(content[: content.index(b" 11?")])))
    assert ([one.question for one in traces], rejected) == (QUESTIONS[:11], [(12, "the file is cut off here")])


def test_a_label_after_the_list_still_names_its_conversation(monkeypatch):
    count_as_large(monkeypatch)
    (trace,), _ = read(saved([{"spans": recorded("agentcore_strands.multi_turn.jsonl"), "case_id": "c1"}]))
    assert (trace.case_id, len(trace.turns)) == ("c1", 3)


def test_a_cut_off_conversation_is_not_scored_in_part():
    content = json.dumps({"messages": [message for one in CHATS for message in one["messages"]]}).encode()
    traces, rejected = read(saved(content[:-30]))
    assert (traces, len(rejected)) == ([], 1)


@pytest.mark.parametrize("count", [1, 3])
def test_wrapped_conversations_are_not_taken_for_a_stream_of_updates(count):
    wrapped = [one | {"case_id": f"c{number}"} for number, one in enumerate(CHATS[:count])]
    traces, _ = read(saved([{"conversations": wrapped}]))
    assert [(one.case_id, len(one.turns)) for one in traces] == [(f"c{number}", 1) for number in range(count)]


@pytest.mark.parametrize(
    "record",
    [
        {"trace": CHATS[0] | {"case_id": "7"}},
        {"resourceSpans": [{"scopeSpans": [{"spans": SPANS[:1]}]}], "case_id": "7"},
    ],
)
def test_a_case_id_inside_or_beside_an_envelope_is_kept(record):
    assert only(record).case_id == "7"


@pytest.mark.parametrize("first_returned", [0, 1], ids=["whole state", "new messages"])
def test_a_logged_input_and_output_are_one_conversation(first_returned):
    messages = CHATS[0]["messages"]
    trace = only({"id": 1, "inputs": {"messages": messages[:1]}, "outputs": {"messages": messages[first_returned:]}})
    assert [(turn.input, turn.output) for turn in trace.turns] == [(QUESTIONS[0], "Done.")]


@given(st.integers(1, 40), st.floats(allow_nan=False), st.sampled_from([None, 0, 2]))
def test_an_envelope_opens_the_same_wherever_its_blocks_end(tmp_path_factory, step, number, indent):
    content = json.dumps({"took": number, "ok": True, "data": CHATS[:2], "next": None}, indent=indent).encode()
    blocks = [content[start : start + step] for start in range(0, len(content), step)]
    reader = Reader(Project(tmp_path_factory.getbasetemp(), Settings()))
    assert list(map(json.loads, envelope_lines(blocks, reader))) == CHATS[:2]
