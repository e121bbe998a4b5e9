"""Writes tables as JSON Lines, CSV, Parquet or a workbook. In a spreadsheet, users' text never becomes a formula."""

import csv
import io
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import chain
from pathlib import Path

import pyarrow as pa
from pydantic_core import to_json

from uaef_pipeline.model.errors import UserError

_FORMULA_STARTS = ("=", "+", "-", "@")
_SHEET_ROWS = 1_048_576
_CELL_LENGTH = 32_767


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write that takes `path`'s place only once it is whole."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        if path.is_symlink() or (path.exists() and not path.is_file()):
            yield path  # Renaming would replace the link, pipe or device itself.
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None


def write_table(path: Path, tables: Iterable[pa.Table]) -> int:
    """Write one or more tables of one schema in the format that the extension names. Returns the rows written."""
    writer = _WRITERS.get(path.suffix.lower())
    if writer is None:
        raise UserError(f"Cannot tell a format from {path.name}. End the name in {', '.join(_WRITERS)}.")
    sizes: list[int] = []

    def counted() -> Iterator[pa.Table]:
        for table in tables:
            sizes.append(table.num_rows)
            yield table

    remaining = counted()
    first = next(remaining)
    with replacing(path) as partial:
        writer(partial, first.schema, chain([first], remaining))
    return sum(sizes)


def _write_json_lines(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    with path.open("wb") as file:
        for table in tables:
            file.writelines(to_json(row, inf_nan_mode="null") + b"\n" for row in table.to_pylist())


def _write_parquet(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    import pyarrow.parquet as pq

    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        for table in tables:
            writer.write_table(table)


def _cells(tables: Iterable[pa.Table]) -> Iterator[list[object]]:
    for table in tables:
        for row in zip(*(column.to_pylist() for column in table.columns), strict=True):
            yield [_flat(cell) for cell in row]


def _flat(cell: object) -> object:
    if isinstance(cell, datetime):
        return cell.isoformat()
    return to_json(cell).decode() if isinstance(cell, list | dict) else cell


def _inert(cell: object) -> object:
    is_formula = isinstance(cell, str) and (cell.lstrip().startswith(_FORMULA_STARTS) or cell.startswith(("\t", "\r")))
    return f"'{cell}" if is_formula else cell


def _write_csv(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    # Excel needs the byte-order mark to read UTF-8. Quotes keep a cell whole where it splits on semicolons.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([_inert(cell) for cell in row] for row in chain([schema.names], _cells(tables)))


def _write_workbook(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    import xlsxwriter

    packed = io.BytesIO()
    with _disk_errors(), xlsxwriter.Workbook(packed, {"constant_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, len(schema) - 1, 20)
        sheet.set_row(0, None, workbook.add_format({"bold": True}))
        for row, cells in enumerate(chain([schema.names], _cells(tables))):
            if row >= _SHEET_ROWS:
                raise UserError(f"A sheet holds {_SHEET_ROWS:,} rows, and there are more. Write .csv or .parquet.")
            for column, cell in enumerate(cells):
                if isinstance(cell, str):
                    sheet.write_string(row, column, _fitting(cell))
                elif cell is not None:
                    sheet.write(row, column, cell)
    path.write_bytes(packed.getbuffer())


@contextmanager
def _disk_errors() -> Iterator[None]:
    """XlsxWriter wraps those of its temporary files."""
    from xlsxwriter.exceptions import FileCreateError

    try:
        yield
    except FileCreateError as error:
        raise error.args[0] from None


def _fitting(text: str) -> str:
    mark = "… [cut to fit a cell; .jsonl keeps it whole]"
    return text if len(text) <= _CELL_LENGTH else text[: _CELL_LENGTH - len(mark)] + mark


_WRITERS: dict[str, Callable[[Path, pa.Schema, Iterable[pa.Table]], None]] = {
    ".jsonl": _write_json_lines,
    ".csv": _write_csv,
    ".parquet": _write_parquet,
    ".xlsx": _write_workbook,
}
