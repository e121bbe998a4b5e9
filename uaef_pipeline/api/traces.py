"""Reading traces without evaluating them."""

from collections.abc import Iterator
from pathlib import Path

from uaef_pipeline.adapters import find_sources, split_sources
from uaef_pipeline.model.trace import AgentTrace
from uaef_pipeline.project import Project


def read_traces(*paths: str | Path, project_dir: str | Path | None = None) -> Iterator[AgentTrace]:
    """The conversations in files, folders or `s3://` prefixes. The files of one call are read together."""
    project = Project.open(project_dir)
    with split_sources(find_sources(paths, project), project) as pieces:
        yield from (one for piece in pieces for one in piece.read(project) if isinstance(one, AgentTrace))
