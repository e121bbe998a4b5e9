"""`PIIDetector` and `uaef scrub`."""

import gzip
import json
import re

import pytest
import xlsxwriter
from python_calamine import CalamineWorkbook

from tests.support.traces import call, chat
from uaef_pipeline import AgentTrace, PIIDetector, read_dataset, read_traces

EMAIL = "kim@example.org"


def kinds(text):
    return re.sub(r"_[0-9a-f]{8}>", ">", text)


def test_the_detector_needs_no_project_and_writes_nothing(tmp_path):
    trace = AgentTrace(turns=[{"input": f"I am {EMAIL}"}])
    assert kinds(PIIDetector(names=False).redact(trace).question) == "I am <EMAIL_ADDRESS>"
    assert trace.question == f"I am {EMAIL}"
    assert list(tmp_path.iterdir()) == []


def test_the_detector_gives_a_projects_own_pseudonyms(workspace):
    workspace.cli("scrub", workspace.write("a.txt", EMAIL), "--to", "b.txt")
    assert (
        (workspace.root / "b.txt").read_text()
        == PIIDetector().redact(EMAIL)
        != PIIDetector(key=bytes(32)).redact(EMAIL)
    )


def test_traces_keep_their_format_their_ids_and_their_damaged_lines(workspace):
    records = [
        chat("I am Okoro", calls=[call("find", last_name="Okoro")], case_id=case, metadata={"user_id": "u7"})
        for case in (EMAIL, EMAIL.upper())
    ]
    source = workspace.root / "in.jsonl.gz"
    source.write_bytes(gzip.compress("\n".join([*map(json.dumps, records), f'{{"cut": "{EMAIL}']).encode()))
    printed = workspace.json("scrub", source, "--to", "out.jsonl")
    lines = (workspace.root / "out.jsonl").read_text().split("\n")
    assert printed["findings"] == {"EMAIL_ADDRESS": 3, "PERSON": 4, "USER_ID": 2}
    assert kinds(lines[2]) == '{"cut": "<EMAIL_ADDRESS>'
    first, second = read_traces(workspace.write("whole.jsonl", "\n".join(lines[:2])))
    assert (kinds(first.question), kinds(first.tool_calls[0].arguments["last_name"])) == ("I am <PERSON>", "<PERSON>")
    assert first.case_id != second.case_id


def test_span_attributes_are_read_as_keys_and_values():
    span = {"attributes": [{"key": "user.id", "value": {"stringValue": "u7"}}, {"key": "n", "value": {"intValue": 7}}]}
    values = [one["value"] for one in PIIDetector(names=False).redact(span)["attributes"]]
    assert kinds(json.dumps(values)) == '[{"stringValue": "<USER_ID>"}, {"intValue": 7}]'


@pytest.mark.parametrize(
    ("separator", "title"), [(",", "My cases"), (";", "Exported|2024-05-01"), ("\t", "My cases||")]
)
def test_a_csv_keeps_its_separator_and_is_scrubbed_by_its_headings(workspace, separator, title):
    rows = [f"\ufeff{title}", "question|Phone|answer", f'"Mail\n{EMAIL}"|4155550134|007', ""]
    workspace.cli("scrub", workspace.write("in.csv", "\r\n".join(rows).replace("|", separator)), "--to", "out.csv")
    rows[2] = '"Mail\n<EMAIL_ADDRESS>"|<PHONE_NUMBER>|007'
    assert kinds((workspace.root / "out.csv").read_bytes().decode()) == "\r\n".join(rows).replace("|", separator)


def test_a_workbook_keeps_its_visible_cells_only(workspace):
    with xlsxwriter.Workbook(workspace.root / "in.xlsx") as workbook:
        sheet, hidden = workbook.add_worksheet("Cases"), workbook.add_worksheet("Notes")
        sheet.write_row(0, 0, ["question", "answer", "phone"])
        sheet.write_string(1, 0, f"=Mail {EMAIL}")
        sheet.write_row(1, 1, [42, 4155550134])
        hidden.write(0, 0, "private")
        hidden.hide()
    workspace.cli("scrub", "in.xlsx", "--to", "out.xlsx")
    copy = CalamineWorkbook.from_path(workspace.root / "out.xlsx")
    assert copy.sheet_names == ["Cases"]
    assert (
        kinds(str(copy.get_sheet_by_name("Cases", load_merged_cells=False).to_python()[1]))
        == "['=Mail <EMAIL_ADDRESS>', 42.0, '<PHONE_NUMBER>']"
    )
    assert read_dataset(workspace.root / "out.xlsx")[0].turns[0].expected_output == "42"


@pytest.mark.parametrize(
    ("name", "content", "target", "message"),
    [
        ("in.csv", EMAIL.encode("utf-16"), "out.csv", "neither UTF-8 text nor"),
        ("in.csv", b'question\n"kim@example.org', "out.csv", "do not pair up"),
        ("in.xlsx", b"kim@example.org", "out.xlsx", "not a readable"),
        ("in.json.gz", gzip.compress(b"[]")[:-4], "out.json", "damaged"),
        ("in.csv", b"question", "out.json", "keeps the format"),
        ("in.csv", b"question", "in.csv", "never overwritten"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(workspace, name, content, target, message):
    (workspace.root / name).write_bytes(content)
    error = workspace.cli("scrub", name, "--to", target, code=2).stderr
    assert message in error and EMAIL not in error
    assert (workspace.root / name).read_bytes() == content
    assert not list(workspace.root.glob("out.*"))
