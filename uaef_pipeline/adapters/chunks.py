"""Cuts a file into runs of whole records that can be read apart, and notices when it has changed meanwhile."""

import codecs
import hashlib
import io
import shutil
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any

from pydantic_core import to_json

from uaef_pipeline.adapters import framing
from uaef_pipeline.adapters.files import S3, opened
from uaef_pipeline.adapters.table import table_rows
from uaef_pipeline.model.errors import UserError
from uaef_pipeline.model.run import SourceFile
from uaef_pipeline.project import Project

CHUNK_BYTES = 4 << 20
_TABLE_ENDINGS = (".csv", ".tsv", ".xlsx", ".xls")
_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


@dataclass(frozen=True, slots=True)
class Extent:
    """Whole lines of JSON Lines in a file on this machine."""

    path: str
    start: int
    length: int
    checksum: int
    first_line: int


@dataclass(frozen=True, slots=True)
class Chunk:
    source: SourceFile
    size: int
    extent: Extent | None = None
    """None for all of a small file."""

    @property
    def key(self) -> str:
        return self.source.sha256 + (f"-{self.extent.first_line}-{self.size}" if self.extent else "")

    @property
    def is_spooled(self) -> bool:
        return self.extent is not None and self.extent.path != self.source.location

    def records(self, project: Project) -> Iterator[tuple[int, Any]]:
        if self.extent is None:
            return small_records(_small_content(self.source, project) or b"")
        with opened(self.extent.path, self.source.path, project) as file:
            file.seek(self.extent.start)
            content = file.read(self.extent.length)
        if zlib.crc32(content) != self.extent.checksum:
            raise _changed(self.source)
        return framing.records_in(content, self.extent.first_line)


def chunks_of(source: SourceFile, project: Project, spool: Path) -> tuple[list[Chunk], Iterator[tuple[int, Any]]]:
    """The chunks, and the records of the first. What is not JSON Lines on this machine is spooled as such."""
    is_table = source.path.lower().removesuffix(".gz").endswith(_TABLE_ENDINGS)
    if not is_table and (content := _small_content(source, project)) is not None:
        return [Chunk(source, len(content))], small_records(content)
    copy, lines = spool / f"{source.sha256}.copy", spool / f"{source.sha256}.jsonl"
    location = source.location
    if location.startswith(S3):
        with opened(location, source.path, project) as body, copy.open("wb") as file:
            shutil.copyfileobj(body, file)
        location = str(copy)
    with opened(location, source.path, project) as file:
        is_plain = file.read(2) != b"\x1f\x8b" and location == source.location
        file.seek(0)
        blocks = framing.content_blocks(file, source.path)
        if is_table:
            chunks = _spooled(source, _table_lines(blocks, source, lines.with_suffix(".table")), lines)
        elif not framing.is_json_lines(head := _checked_head(next(blocks, b""), source)):
            chunks = _spooled(source, framing.as_lines(chain([head], blocks)), lines)
        else:
            chunks = _spooled(source, chain([head], blocks), lines, in_place=is_plain)
        file.seek(0)
        if _sha256(file) != source.sha256:
            raise _changed(source)
    copy.unlink(missing_ok=True)
    return chunks, chunks[0].records(project) if chunks else iter(())


def small_records(content: bytes) -> Iterator[tuple[int, Any]]:
    if framing.is_json_lines(content[: framing.BLOCK_BYTES]):
        return framing.records_in(content)
    return (
        record
        for number, line in enumerate(framing.as_lines([content]), 1)
        for record in framing.records_in(line, number)
    )


def _small_content(source: SourceFile, project: Project) -> bytes | None:
    if source.size > CHUNK_BYTES:
        return None
    with opened(source.location, source.path, project) as file:
        stored = file.read(source.size + 1)
    if hashlib.sha256(stored).hexdigest() != source.sha256:
        raise _changed(source)
    content = b""
    for block in framing.content_blocks(io.BytesIO(stored), source.path):
        content += block
        if len(content) > CHUNK_BYTES:
            return None
    return _checked_head(content, source)


def _checked_head(head: bytes, source: SourceFile) -> bytes:
    if head.startswith(_UTF_16):
        raise UserError(f"{source.path} is UTF-16, as PowerShell's `>` writes. Save it again as UTF-8.")
    return head


def _spooled(source: SourceFile, blocks: Iterable[bytes], path: Path, *, in_place: bool = False) -> list[Chunk]:
    """With `in_place` the blocks are the file's own bytes, and need no copy."""
    chunks, offset, line = [], 0, 1
    with path.open("wb") as spool:
        for content, length in framing.whole_lines(blocks, CHUNK_BYTES):
            if in_place and len(content) == length:
                extent = Extent(source.location, offset, length, zlib.crc32(content), line)
            else:
                extent = Extent(str(path), spool.tell(), len(content), zlib.crc32(content), line)
                spool.write(content)
            chunks.append(Chunk(source, len(content), extent))
            offset, line = offset + length, line + content.count(b"\n")
    return chunks


def _table_lines(blocks: Iterable[bytes], source: SourceFile, scratch: Path) -> Iterator[bytes]:
    """Each row on the line of its own number."""
    with scratch.open("wb") as file:
        file.writelines(blocks)
    line = 1
    for number, row in table_rows(scratch, source.path):
        yield b"\n" * (number - line) + to_json(row) + b"\n"
        line = number + 1
    if line == 1 and source.size:
        yield b"null\n"  # No format recognises it, so the file is refused as any unknown one is.


def _sha256(file: IO[bytes]) -> str:
    digest = hashlib.sha256()
    while block := file.read(framing.BLOCK_BYTES):
        digest.update(block)
    return digest.hexdigest()


def _changed(source: SourceFile) -> UserError:
    return UserError(f"{source.path} changed while it was being read. Run again once it is complete.")
