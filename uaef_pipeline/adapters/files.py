"""Finds the files that paths name, and notes their hashes."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from uaef_pipeline.model.errors import UserError
from uaef_pipeline.model.run import SourceFile
from uaef_pipeline.project import Project


def describe_file(path: Path, project: Project) -> SourceFile:
    try:
        with path.open("rb") as file:
            digest, size = hashlib.file_digest(file, "sha256").hexdigest(), file.tell()
    except OSError as error:
        raise UserError(f"Cannot read {project.shown_path(path)}: {error.strerror}.") from None
    return SourceFile(path=project.shown_path(path), location=str(path), sha256=digest, size=size)


def find_sources(paths: Iterable[str | Path], project: Project) -> list[SourceFile]:
    """The trace files under the paths, in order. Files with the same content count once."""
    sources: dict[str, SourceFile] = {}
    for path in paths:
        for file in _files_in(Path(path).absolute()):
            source = describe_file(file, project)
            sources.setdefault(source.sha256, source)
    return list(sources.values())


def _files_in(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir()):
        if not child.name.startswith((".", "_")) and child.name != "run.yaml":
            yield from _files_in(child)
