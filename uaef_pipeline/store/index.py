"""One row a run, for listing. Everything in it can be rebuilt from the objects."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Protocol

from uaef_pipeline.model.base import Model
from uaef_pipeline.model.errors import UserError
from uaef_pipeline.model.run import RunSummary
from uaef_pipeline.store.documents import decode, encode


class Recency(Model):
    """When a run was last evaluated, and when its traces were last handed in. The latter counts first."""

    traces_at: datetime
    evaluated_at: datetime


class IndexEntry(Model):
    run: RunSummary
    recency: Recency


class RunIndex(Protocol):
    def put(self, entry: IndexEntry) -> None: ...

    def remove(self, run_id: str) -> None: ...

    def entries(self) -> list[IndexEntry]: ...


class SqliteIndex:
    def __init__(self, path: Path) -> None:
        self._path = path

    def put(self, entry: IndexEntry) -> None:
        with self._connection() as connection:
            connection.execute("insert or replace into runs values (?, ?)", (entry.run.run_id, encode(entry)))

    def remove(self, run_id: str) -> None:
        with self._connection() as connection:
            connection.execute("delete from runs where run_id = ?", (run_id,))

    def entries(self) -> list[IndexEntry]:
        if not self._path.exists():
            return []
        with self._connection() as connection:
            rows = connection.execute("select entry from runs").fetchall()
        return [decode(entry, IndexEntry, str(self._path)) for (entry,) in rows]

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path, timeout=60)) as connection, connection:
                connection.execute("pragma secure_delete = on")
                connection.execute("create table if not exists runs (run_id text primary key, entry blob not null)")
                yield connection
        except sqlite3.Error as error:
            raise UserError(
                f"Cannot use the run index {self._path}: {error}. If it is damaged, remove it; it is rebuilt."
            ) from None
