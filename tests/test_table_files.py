import csv
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pytest

from uaef_pipeline import table_files
from uaef_pipeline.model.errors import UserError
from uaef_pipeline.table_files import replacing, write_table


def csv_rows(path, *tables):
    write_table(path, map(pa.table, tables))
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_text_in_a_csv_file_never_starts_a_formula(tmp_path):
    risky, plain = ["=1", " +1", "\u00a0\n@a", "-", "\tx", "\rx"], ["a=1\n=2", 'a;"b"']
    rows = csv_rows(tmp_path / "a.csv", {"=name": risky + plain})
    assert [cell for (cell,) in rows] == ["'=name", *(f"'{text}" for text in risky), *plain]


def test_a_csv_file_has_one_header_and_flat_cells(tmp_path):
    table = {"score": [-0.5, None], "at": [datetime(2027, 3, 1, tzinfo=UTC), None], "tags": [["a"], None]}
    rows = [["-0.5", "2027-03-01T00:00:00+00:00", '["a"]'], ["", "", ""]]
    assert csv_rows(tmp_path / "a.csv", table, table) == [["score", "at", "tags"], *rows, *rows]


def test_too_many_rows_for_a_sheet_leave_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(table_files, "_SHEET_ROWS", 3)
    assert write_table(tmp_path / "full.xlsx", [pa.table({"a": [1, 2]})]) == 2
    with pytest.raises(UserError, match="A sheet holds 3 rows"):
        write_table(tmp_path / "over.xlsx", [pa.table({"a": [1, 2, 3]})])
    assert [path.name for path in tmp_path.glob("*.xlsx")] == ["full.xlsx"]


def test_a_folder_cannot_be_written_over():
    with pytest.raises(UserError, match="Is a directory"), replacing(Path()) as partial:
        partial.write_text("")
