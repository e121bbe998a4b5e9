"""A version for a user's function that changes when its behaviour could."""

import inspect
import sysconfig
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

from uaef_pipeline.model.hashing import content_hash

_INSTALLED = (
    *{sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")},
    str(Path(__file__).parent.parent),
)


def source_version(function: Any) -> str:
    """Hashes its source and the helpers and constants that it names. Other functions in its file do not count."""
    home = getattr(inspect.unwrap(function), "__module__", "").partition(".")[0]
    return content_hash(_described(function, home, set()))[:12]


def _described(value: Any, home: str, seen: set[int]) -> object:
    value = inspect.unwrap(value) if inspect.isroutine(value) or hasattr(type(value), "cache_info") else value
    if isinstance(value, FunctionType | type | ModuleType):
        if id(value) in seen or not _is_users(value, home):
            return getattr(value, "__qualname__", value.__name__)
        seen.add(id(value))
        return _source(value), [(name, _described(part, home, seen)) for name, part in _parts(value)]
    if id(value) in seen:
        return None
    if isinstance(value, partial):
        return _described((value.func, value.args, value.keywords), home, seen)
    if is_dataclass(value):  # Another metric, perhaps.
        parts = (type(value), [getattr(value, one.name, None) for one in fields(value)])
        return _described(parts, home, seen | {id(value)})
    if isinstance(value, dict | list | tuple | set | frozenset):
        items = [part for pair in value.items() for part in pair] if isinstance(value, dict) else value
        described = [_described(item, home, seen | {id(value)}) for item in items]
        return sorted(described, key=repr) if isinstance(value, set | frozenset) else described
    if _is_users(type(value), home):
        return _described(type(value), home, seen), _described(
            getattr(value, "__dict__", None), home, seen | {id(value)}
        )
    try:
        return repr(value) if isinstance(value, bytes) else to_jsonable_python(None if _is_lazy(value) else value)
    except (PydanticSerializationError, ValueError):
        return type(value).__qualname__


def _is_lazy(value: object) -> bool:
    """Looking into an iterator or an open file would use it up."""
    return isinstance(value, Iterator)


def _is_users(value: FunctionType | type | ModuleType, home: str) -> bool:
    module = value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""
    if module.partition(".")[0] == home:
        return True
    file = getattr(inspect.getmodule(value), "__file__", None)
    return file is not None and not file.startswith(_INSTALLED)


def _source(value: FunctionType | type | ModuleType) -> object:
    try:
        return inspect.getsource(value)
    except (OSError, TypeError):
        # Typed at a prompt, where there is no source.
        codes = _codes(value.__code__) if isinstance(value, FunctionType) else []
        return [
            (one.co_code.hex(), [repr(c) for c in one.co_consts if not inspect.iscode(c)], one.co_names)
            for one in codes
        ]


def _parts(value: FunctionType | type | ModuleType) -> list[tuple[str, object]]:
    if not isinstance(value, FunctionType):
        return [(name, part) for name, part in vars(value).items() if isinstance(part, FunctionType | ModuleType)]
    names = sorted({name for code in _codes(value.__code__) for name in code.co_names} & value.__globals__.keys())
    enclosed = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
    return [
        *((name, value.__globals__[name]) for name in names if not name.startswith("__")),
        *((name, cell.cell_contents) for name, cell in enclosed),
        ("defaults", value.__defaults__),
    ]


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)
