"""Writing a run's scores or scrubbed traces to a file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import pyarrow as pa

from uaef_pipeline.model.errors import UserError
from uaef_pipeline.model.run import Run, RunReference
from uaef_pipeline.project import Project
from uaef_pipeline.store.contents import RunContents
from uaef_pipeline.store.tables import TRACES, bodies_in
from uaef_pipeline.table_files import replacing, write_table

_SCORE_FIELDS = (
    "run_id trace_id case_id trial turn metric dimension status score value reason evidence metric_version "
    "judge_model details"
)


def export_run(
    reference: RunReference, what: Literal["scores", "traces"], to: str | Path, *, project_dir: str | Path | None = None
) -> int:
    """Write `.jsonl`, `.csv`, `.parquet` or `.xlsx`, and return the number of rows.

    Traces as JSON Lines are whole `AgentTrace`s, which `uaef run` reads again. The other formats have a row a trace.
    """
    store, path = Project.open(project_dir).store, Path(to)
    contents = RunContents(store, store.runs.get(reference))
    _spare_inputs(contents.run, path)
    if what == "scores":
        tables = (_with_run_id(table, contents).select(_SCORE_FIELDS.split()) for table in contents.score_tables())
        return write_table(path, tables)
    if what != "traces":
        raise UserError(f"Cannot export {what!r}. Choose scores or traces.")
    if path.suffix.lower() != ".jsonl":
        return write_table(path, _trace_tables(contents))
    with replacing(path) as partial, partial.open("wb") as file:
        for table in contents.trace_tables(["body"]):
            file.writelines(body + b"\n" for body in bodies_in(table))
    return contents.run.counts.traces


def _spare_inputs(run: Run, path: Path) -> None:
    """The store holds only scrubbed copies, so the originals could not be had again."""
    if path.exists() and any(Path(source.location).resolve() == path.resolve() for source in run.input_files):
        raise UserError(f"{path} is one of the files that this run was made from. Export to another name.")


def _with_run_id(table: pa.Table, contents: RunContents) -> pa.Table:
    return table.add_column(0, "run_id", pa.repeat(contents.run.run_id, table.num_rows))


def _trace_tables(contents: RunContents) -> Iterator[pa.Table]:
    """With the case that each trace was joined to, so that the rows join the exported scores."""
    cases, start = contents.results(next(iter(contents.run.scores)), ["case_id"])["case_id"], 0
    for table in contents.trace_tables([name for name in TRACES.names if name != "outline"]):
        joined = table.set_column(table.column_names.index("case_id"), "case_id", cases.slice(start, table.num_rows))
        start += table.num_rows
        yield _with_run_id(joined, contents)
