import contextlib
import json

import pandas as pd
import pytest
from hypothesis import given, strategies as st

from tests.support.traces import chat
from uaef_pipeline import UserError, batch_evaluate, read_dataset
from uaef_pipeline.datasets import cells, read_ground_truth


def read(tmp_path, text, **columns):
    (tmp_path / "cases.csv").write_text(text, encoding="utf-8")
    return read_dataset("cases.csv", columns=columns)


def first_turn(**cells):
    return read_dataset([{"question": "Q?", **cells}])[0].turns[0]


def calls_of(turn):
    return turn.expected_tool_calls and [(call.name, call.arguments) for call in turn.expected_tool_calls]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("", None),
        ("n/a", None),
        ("[]", []),
        ("none", []),
        ("No tools", []),
        ("Web Search, read_sensor", [("Web Search", None), ("read_sensor", None)]),
        ("lookup, refund", [("lookup", None), ("refund", None)]),
        ('["lookup"]', [("lookup", None)]),
        ('{"tool_name": "lookup", "kwargs": {"id": "8"}}', [("lookup", {"id": "8"})]),
        ('[{"name": "lookup", "inputParameters": {}}]', [("lookup", {})]),
        ('[{"tool_name": "lookup", "tool_input": {"id": 8}}]', [("lookup", {"id": 8})]),
        ('[{"name": "lookup", "expected_args": {"id": 8}}]', [("lookup", {"id": 8})]),
        ("[{'name': 'lookup', 'args': {'id': 8, 'all': True}}]", [("lookup", {"id": 8, "all": True})]),
        ([{"type": "function", "function": {"name": "lookup", "arguments": '{"id": 8}'}}], [("lookup", {"id": 8})]),
    ],
)
def test_expected_calls(cell, expected):
    assert calls_of(first_turn(expected_tool_calls=cell)) == expected


def test_arguments_in_their_own_column_join_their_calls():
    turn = first_turn(expected_tools=["find", "cancel"], expected_params={"cancel": {"id": 8}})
    assert calls_of(turn) == [("find", None), ("cancel", {"id": 8})]
    assert turn.expected_tool_calls[1].partial


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ('["a", "b"]', ["a", "b"]),
        ("['a', \"it's\"]", ["a", "it's"]),
        ("[1] See a | b", ["[1] See a | b"]),
        ("[]", None),
    ],
)
def test_context(cell, expected):
    assert first_turn(context=cell).context == expected


def test_a_ragas_conversation_is_known_by_its_first_question():
    messages = [{"type": "human", "content": "Book a table"}, {"type": "ai", "content": "Where?"}]
    assert read_dataset([{"user_input": messages}])[0].turns[0].input == "Book a table"


def test_in_the_classic_ragas_layout_the_reference_is_the_ground_truth():
    assert first_turn(answer="generated", contexts=["c"], ground_truth="true").expected_output == "true"


def test_loose_and_empty_columns_give_way(tmp_path):
    (case,) = read(tmp_path, "id,Case ID,scenario,Query:,answer,reference\n1,c1,refunds,Why?,,Because\n")
    assert (case.case_id, case.turns[0].input, case.turns[0].expected_output) == ("c1", "Why?", "Because")


def test_a_chosen_column_settles_a_role_and_no_name_drops_it(tmp_path):
    (case,) = read(tmp_path, "Kundenfrage,prompt,answer\nWann?,Be brief,x\n", question="kundenfrage", answer="")
    assert (case.turns[0].input, case.turns[0].expected_output) == ("Wann?", None)


@pytest.mark.parametrize("label", ["{}", "turn {}", "{}.0"])
def test_turn_ten_comes_after_turn_two(label):
    rows = [{"session_id": "s", "turn_id": label.format(n), "question": f"q{n}"} for n in (10, 2, 1)]
    (case,) = read_dataset(rows)
    assert (case.case_id, [turn.input for turn in case.turns]) == ("s", ["q1", "q2", "q10"])


def test_rows_of_one_case_id_with_turns_are_a_conversation(tmp_path):
    (case,) = read(tmp_path, 'id,turn_id,question,tags\nc,2,b,"x, y"\nc,1,a,x\n')
    assert ([turn.input for turn in case.turns], case.tags) == (["a", "b"], ["x", "y"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,question\nSECRET,a\n2,b\nSECRET,c\n", "row 4: duplicate case id, already used in row 2"),
        ("question,prompt\nSECRET,b\n", "the columns question and prompt could each be the question"),
        ("question,answer\n,SECRET\n", "row 2, column question: the question is blank"),
        ("question,answer\nSECRET,#REF!\n", "row 2, column answer: a spreadsheet formula failed"),
        ("session_id,turn_id,question\ns,1,a\ns,1,SECRET\n", "row 3, column turn_id: duplicate turn"),
        ("session_id,turn_id,question\ns,1,a\ns,,SECRET\n", "row 3, column turn_id: blank"),
        ("session_id,turn_id,question\ns,1,a\n,2,SECRET\n", "row 3: a later turn without a session_id"),
        ('question,tools\na,"[{""name"": ""SECRET""]"\n', r"row 2, column tools: not valid JSON \(.* character 19\)"),
        ("question,tools\na,[“SECRET”]\n", "it has curly quotes"),
        ("question,tools\na,lookup(id=SECRET)\n", "neither a JSON list nor tool names"),
        ("question,tools\na,read_sensor then SECRET\n", "neither a JSON list nor tool names"),
        ("question,tools\na,lookup > SECRET\n", "neither a JSON list nor tool names"),
        ('question,tools\na,"1. lookup\n2. SECRET"\n', "neither a JSON list nor tool names"),
        ('question,tools\na,"[{""args"": {""SECRET"": 1}}]"\n', "an expected call has no name"),
        ("question,answer\n", "cases.csv has no rows"),
        ("SECRET,b\nc,d\n", "--column question=NAME"),
    ],
)
def test_an_ambiguous_dataset_is_explained_without_quoting_it(tmp_path, text, message):
    with pytest.raises(UserError, match=message) as caught:
        read(tmp_path, text)
    assert "SECRET" not in str(caught.value)


def ids_of(rows):
    return {(case.turns[0].input, case.turns[0].expected_output): case.case_id for case in read_dataset(rows)}


ROWS = [{"question": q, "answer": a} for q, a in [("A?", "1"), ("B?", "2"), ("Same?", "yes"), ("Same?", "no")]]


@given(st.permutations([*ROWS, {"question": "New?", "answer": "5"}]))
def test_ids_survive_moved_and_inserted_rows(rows):
    assert ids_of(ROWS).items() < ids_of(rows).items()
    assert len(set(ids_of(rows).values())) == 5


def test_an_id_survives_a_corrected_answer_and_exact_copies_stay_apart():
    assert ids_of([{"question": "a ?", "answer": "9"}])["a ?", "9"] == ids_of(ROWS)["A?", "1"]
    assert len({case.case_id for case in read_dataset([ROWS[0]] * 3)}) == 3


def test_the_store_never_holds_the_plain_hash_of_a_question(workspace):
    rows = [{"question": "My card ends in 4242", "answer": "Thanks"}]
    plain = read_dataset(rows)[0].case_id
    traces = [chat("Reworded", "Thanks", case_id=plain), chat("My card ends in 4242", "Thanks")]
    run = workspace.publish("v1", traces, dataset=workspace.table("cards.csv", rows))
    (stored,) = {case_id for case_id, _ in workspace.scores(run)}
    assert run.counts.unmatched == 0
    assert plain[-12:] not in stored


def test_a_data_frame_reads_like_its_file():
    frame = pd.DataFrame({"id": [1, 2], "Question": ["a", "b"], "answer": [7, None], "tools": [["x"], None]})
    cases = read_dataset(frame)
    assert [(case.case_id, case.turns[0].expected_output) for case in cases] == [("1", "7"), ("2", None)]
    assert calls_of(cases[0].turns[0]) == [("x", None)]


def test_ground_truth_needs_no_question_and_a_list_speaks_of_turns():
    assert not read_ground_truth({"expected_output": "a"}).is_per_turn
    assert read_ground_truth([{"answer": "a"}]).is_per_turn
    assert [turn.expected_output for turn in read_ground_truth([{}, {"answer": "b"}]).turns] == [None, "b"]
    with pytest.raises(UserError, match="states nothing"):
        read_ground_truth({"anwser": "a"})


def test_uaefs_names_for_context_role_and_instructions_are_read():
    case = read_ground_truth({"context_documents": ["a", "b"], "chatbot_role": "clerk", "system_instructions": "Bow."})
    assert (case.turns[0].context, case.role, case.instructions) == (["a", "b"], "clerk", "Bow.")
    assert read_ground_truth({"answer": "a", "context_documents": []}).turns[0].context is None


@pytest.mark.parametrize("key", ["chatbot_role", "system_instructions", "per_turn_expected", "per_turn_tools"])
@pytest.mark.parametrize("calls", [None, ["lookup"]])
def test_other_expectations_among_the_arguments_are_refused(key, calls):
    with pytest.raises(UserError, match=f"{key} is not a tool's argument"):
        first_turn(expected_tool_calls=calls, expected_arguments={key: "x"})


def test_a_tool_may_have_an_argument_of_such_a_name():
    turn = first_turn(expected_tool_calls=["ask"], expected_arguments={"ask": {"system_instructions": "x"}})
    assert turn.expected_tool_calls[0].arguments == {"system_instructions": "x"}


json_values = st.recursive(
    st.none() | st.integers() | st.floats() | st.text("a1[]{}'\",:- ²"),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["name", "args", "function", "role"]), inner),
    max_leaves=6,
)
columns = st.sampled_from(["question", "tools", "expected_params", "context", "tags", "turn_id", "session_id", "id"])


@given(st.lists(st.dictionaries(columns, json_values), max_size=3))
def test_any_rows_give_cases_or_a_message(rows):
    with contextlib.suppress(UserError):
        assert sum(len(case.turns) for case in read_dataset([{"question": "q"} | row for row in rows])) <= len(rows)


VALUES = [1, 1.5, "1", [None], {}, float("nan")]
documented_calls = st.fixed_dictionaries(
    {"name": st.sampled_from(["lookup", " lookup"])},
    optional={
        "arguments": st.none() | st.dictionaries(st.sampled_from("xy"), st.sampled_from(VALUES)),
        "partial": st.booleans(),
    },
)


@given(st.lists(documented_calls, min_size=1, max_size=3))
def test_calls_read_alike_in_one_step_and_key_by_key(calls):
    cell = json.dumps(calls)
    assert cells.expected_calls(cell) == cells.expected_calls(cell.replace("[", "[ ", 1))


def test_an_answer_that_is_a_list_keeps_its_numbers_apart():
    (case,) = read_dataset([{"question": "Which seats?", "answer": [1, 234, 10**30]}])
    assert case.turns[0].expected_output == f"[1, 234, {10**30}]"


@pytest.mark.parametrize(("saved", "ids"), [("1.0,a\n2.0,b", ["1", "2"]), ("1.0,a\n1.1,b", ["1.0", "1.1"])])
def test_ids_that_pandas_saved_as_floats_are_whole_numbers_again(tmp_path, saved, ids):
    assert [case.case_id for case in read(tmp_path, f"id,question\n{saved}")] == ids


@pytest.mark.parametrize("case_id", [1, 1.0, "1", "1.0"])
def test_a_trace_finds_its_case_however_the_number_was_saved(case_id):
    (result,) = batch_evaluate([chat("Reworded", case_id=case_id)], [{"id": "1.0", "question": "a"}])
    assert result.case_id == "1"


def test_a_librarys_own_kinds_of_number_stay_numbers():
    arguments = {"id": type("Int64", (int,), {})(8), "amount": type("ScalarFloat", (float,), {})(2.5)}
    (case,) = read_dataset([{"question": "Refund me.", "tools": [{"name": "refund", "arguments": arguments}]}])
    assert case.turns[0].expected_tool_calls[0].arguments == {"id": 8, "amount": 2.5}
