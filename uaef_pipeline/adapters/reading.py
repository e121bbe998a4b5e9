"""Splits files into pieces that can be read apart, and reads them."""

import gzip
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from uaef_pipeline.adapters.chat import read_chat
from uaef_pipeline.adapters.tau_bench import read_tau2, read_tau_bench, tau2_runs
from uaef_pipeline.model.errors import UserError
from uaef_pipeline.model.hashing import content_hash
from uaef_pipeline.model.run import SourceFile
from uaef_pipeline.model.trace import AgentTrace, Origin, Rejection
from uaef_pipeline.project import Project


def reader_fingerprint(project: Project) -> str:
    """Changes when the same bytes could be read differently."""
    return content_hash(2, project.settings.format)


@dataclass(frozen=True)
class Piece:
    """Whole conversations that a worker can read without the rest. It is picklable and holds no trace text."""

    source: SourceFile

    @property
    def key(self) -> str:
        """Depends on the content alone."""
        return self.source.sha256

    @property
    def size(self) -> int:
        """About how many bytes of JSON it stands for."""
        return self.source.size

    def read(self, project: Project) -> Iterator[AgentTrace | Rejection]:
        content = Path(self.source.location).read_bytes()
        content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
        records = from_json(content) if content.startswith(b"[") else content.splitlines()
        if b'"simulations"' in content:
            records = tau2_runs(from_json(content))
        for line, record in enumerate(records, 1):
            origin = Origin(sha256=self.source.sha256, line=line)
            try:
                trace = _read(from_json(record) if isinstance(record, bytes) else record)
            except ValueError:
                yield Rejection(origin=origin, reason="not valid JSON")
            except KeyError:
                raise UserError(f"{self.source.path} is in no known trace format.") from None
            else:
                trace.origin, trace.trace_id = origin, f"{origin.sha256[:16]}-{line}"
                yield trace


@contextmanager
def split_sources(sources: Sequence[SourceFile], project: Project) -> Iterator[list[Piece]]:
    """The pieces can be read until the block ends."""
    yield [Piece(source) for source in sources]


def read_object(raw: Any, project: Project) -> AgentTrace:
    """One conversation that is already in memory."""
    return raw if isinstance(raw, AgentTrace) else _read(raw)


def _read(record: Any) -> AgentTrace:
    if isinstance(record, list):
        record = {"messages": record}
    return (read_tau_bench if "traj" in record else read_tau2 if "simulation" in record else read_chat)(record)


def read_reply(raw: Any, project: Project) -> AgentTrace | None:
    """An agent's reply as a trace, or None if it is in no trace format."""
    try:
        return read_object(raw, project)
    except (KeyError, TypeError, ValueError):
        return None
