"""Named bytes. A write is atomic, so a crash never leaves half an object."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from uaef_pipeline.model.errors import UserError


class RemovedMeanwhile(UserError):
    """Something that an evaluation had stored is gone, most likely deleted beside it. Starting again mends that."""


class Objects(Protocol):
    def get(self, key: str) -> bytes | None: ...

    def exists(self, key: str) -> bool: ...

    def put(self, key: str, content: bytes) -> None: ...

    def put_if_absent(self, key: str, content: bytes) -> bool:
        """Whether this call created the object."""

    def keys(self, prefix: str) -> list[str]:
        """The keys below a folder-like prefix such as `runs/`, sorted."""

    def delete(self, key: str) -> None: ...

    def location(self, key: str) -> str:
        """A path or URL to show to people."""


class FolderObjects:
    def __init__(self, root: Path) -> None:
        self._root = root

    def get(self, key: str) -> bytes | None:
        try:
            return (self._root / key).read_bytes()
        except FileNotFoundError:
            return None

    def exists(self, key: str) -> bool:
        return (self._root / key).is_file()

    def put(self, key: str, content: bytes) -> None:
        with self._staged(key, content) as staged:
            staged.replace(self._root / key)

    def put_if_absent(self, key: str, content: bytes) -> bool:
        if self.exists(key):
            return False
        with self._staged(key, content) as staged:
            try:
                os.link(staged, self._root / key)
            except FileExistsError:
                return False
        return True

    def keys(self, prefix: str) -> list[str]:
        start = len(str(self._root)) + 1
        return sorted(
            f"{folder[start:]}/{name}".replace(os.sep, "/").lstrip("/")
            for folder, _, names in os.walk(self._root / prefix)
            for name in names
            if not name.startswith(".")
        )

    def delete(self, key: str) -> None:
        (self._root / key).unlink(missing_ok=True)

    def location(self, key: str) -> str:
        return str(self._root / key)

    @contextmanager
    def _staged(self, key: str, content: bytes) -> Iterator[Path]:
        folder = (self._root / key).parent
        try:
            folder.mkdir(parents=True, exist_ok=True)
            descriptor, name = tempfile.mkstemp(dir=folder, prefix=".")
            try:
                with os.fdopen(descriptor, "wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(descriptor)
                yield Path(name)
            finally:
                Path(name).unlink(missing_ok=True)
        except OSError as error:
            raise UserError(
                f"Cannot write {self.location(key)}: {error.strerror}. Fix that and run again; finished work is kept."
            ) from None
