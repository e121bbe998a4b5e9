"""Reading traces without evaluating them, and adding formats."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uaef_pipeline.adapters import find_sources, read_object, split_sources
from uaef_pipeline.adapters.custom import REGISTERED, CustomAdapter, Transform, code_version
from uaef_pipeline.adapters.reader import ADAPTERS, Reader
from uaef_pipeline.model.errors import UserError
from uaef_pipeline.model.run import RejectedRecord
from uaef_pipeline.model.trace import AgentTrace
from uaef_pipeline.project import Project


def read_traces(
    *paths: str | Path,
    format: str | None = None,
    on_rejection: Callable[[RejectedRecord], object] | None = None,
    project_dir: str | Path | None = None,
) -> Iterator[AgentTrace]:
    """The conversations in files, folders or `s3://` prefixes, unscrubbed. The files of one call are read together.

    A record that cannot be read goes to `on_rejection`, or else gives a warning.
    """
    project = Project.open(project_dir)
    if format:
        project = Project(project.root, project.settings.model_copy(update={"format": format}))
    sources = find_sources(paths, project)
    shown = {source.sha256: source.path for source in sources}
    with split_sources(sources, project) as pieces:
        for record in (record for piece in pieces for record in piece.read(project)):
            if isinstance(record, AgentTrace):
                yield record
                continue
            rejected = RejectedRecord(path=shown[record.origin.sha256], line=record.origin.line, reason=record.reason)
            if on_rejection:
                on_rejection(rejected)
            else:
                warnings.warn(f"{rejected.path}, line {rejected.line} was left out: {rejected.reason}.", stacklevel=2)


@dataclass(frozen=True)
class Adapter:
    name: str
    project: Project

    def transform_to_canonical(self, raw: Any) -> AgentTrace:
        """One conversation, from its saved form or the framework's live object."""
        return read_object(raw, self.project, self.name)


def get_adapter(name: str, *, project_dir: str | Path | None = None) -> Adapter:
    """The reader of one framework's formats. It is rarely needed, since formats are recognised from content."""
    project = Project.open(project_dir)
    Reader(project, only=name)
    return Adapter(name, project)


def register_adapter(name: str, transform: Transform, *, version: str = "") -> None:
    """Add a format for this process and its workers. It is tried before the built-in ones.

    `transform` takes one record, and returns an `AgentTrace`, a record of chat messages, or None if the record is not
    in its format. Stored results are redone when its source file changes, or `version` does.
    """
    if name in ADAPTERS or name == "mapping":
        raise UserError(f"{name} is a built-in format. Give your adapter another name.")
    REGISTERED[name] = CustomAdapter(name, transform, code_version(transform, version))
