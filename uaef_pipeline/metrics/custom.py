"""Finds the user's own metrics: in `custom_metrics`, by entry point, or handed over in Python."""

import hashlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module, invalidate_caches
from importlib.metadata import entry_points
from pathlib import Path
from traceback import extract_tb
from types import ModuleType
from typing import NamedTuple

from uaef_pipeline.metrics.definition import FunctionMetric
from uaef_pipeline.metrics.rubric import Rubric, read_rubric
from uaef_pipeline.model.errors import UserError
from uaef_pipeline.project import Project

ENTRY_POINT_GROUP = "uaef_pipeline.metrics"
Custom = FunctionMetric | Rubric
_SUFFIXES = (".py", ".yaml", ".yml")

_handed_over: ContextVar[tuple[Custom, ...]] = ContextVar("handed_over_metrics", default=())


def name_of(custom: Custom) -> str:
    return custom.spec.name if isinstance(custom, FunctionMetric) else custom.name or ""


@contextmanager
def handing_over(metrics: Iterable[Custom]) -> Iterator[None]:
    """Puts metric objects into the catalog, in this process, until the block ends."""
    token = _handed_over.set((*_handed_over.get(), *metrics))
    try:
        yield
    finally:
        _handed_over.reset(token)


def handed_over() -> dict[str, Custom]:
    return {name_of(one): one for one in _handed_over.get()}


def project_metrics(project: Project) -> dict[str, Custom]:
    found: dict[str, Custom] = {}
    for entry in project.settings.custom_metrics:
        metrics = _entry_metrics(project.root, entry)
        if not metrics:
            raise UserError(f"uaef.yaml, custom_metrics: {entry} holds no metric. Put `@metric` above a function.")
        for one in metrics:
            if (other := found.setdefault(name_of(one), one)) != one and _version(other) != _version(one):
                raise UserError(f"uaef.yaml, custom_metrics: two metrics are named {name_of(one)}. Rename one.")
    return found


def _version(custom: Custom) -> object:
    return custom.spec if isinstance(custom, FunctionMetric) else custom


@cache
def plugin_metrics() -> dict[str, Custom]:
    found = []
    for point in entry_points(group=ENTRY_POINT_GROUP):
        with _blaming(f"the entry point {point.name} ({point.value})"):
            found += _metrics_of(point.load())
    return {name_of(one): one for one in found}


def _entry_metrics(root: Path, entry: str) -> list[Custom]:
    path = root / entry
    if path.is_dir() or path.suffix in _SUFFIXES or "/" in entry:
        if not path.exists():
            raise UserError(f"uaef.yaml, custom_metrics: {entry} does not exist in {root}.")
        return _metrics_of(path)
    module, _, name = entry.partition(":")
    if module.endswith(".py"):
        return [one for one in _entry_metrics(root, module) if name_of(one) == name]
    file = root.joinpath(*module.split(".")).with_suffix(".py")
    with _blaming(entry):
        loaded = _module_at(file, root) if file.is_file() else import_module(module)
        return _metrics_of(getattr(loaded, name) if name else loaded)


def _metrics_of(source: object) -> list[Custom]:
    if isinstance(source, FunctionMetric):
        return [source.versioned()] if source.spec.kind == "custom" else []
    if isinstance(source, ModuleType):
        return [
            one for value in vars(source).values() if isinstance(value, FunctionMetric) for one in _metrics_of(value)
        ]
    if isinstance(source, list | tuple):
        return [one for item in source for one in _metrics_of(item)]
    if not isinstance(source, Path):
        return []
    if source.is_dir():
        files = [path for path in sorted(source.iterdir()) if path.suffix in _SUFFIXES and path.name[0] not in "._"]
        return _metrics_of(files)
    if source.suffix != ".py":
        return [read_rubric(source)]
    with _blaming(str(source)):
        return _metrics_of(_module_at(source, source.parent))


class _Loaded(NamedTuple):
    module: ModuleType
    contents: dict[Path, bytes | None]
    """The file, and the modules of its folder that were loaded with it."""


_loaded: dict[Path, _Loaded] = {}


def _module_at(path: Path, folder: Path) -> ModuleType:
    """Runs a file again whenever it or a helper beside it has changed, as servers and workers outlive edits."""
    before = _loaded.get(path)
    if before and all(_content(file) == content for file, content in before.contents.items()):
        return before.module
    for name, file in _modules_below(folder).items():
        if before and file in before.contents:
            del sys.modules[name]
    source = path.read_bytes()
    module = ModuleType(f"uaef_custom_{hashlib.sha256(str(path).encode()).hexdigest()[:12]}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    sys.path.insert(0, str(folder))
    invalidate_caches()
    # Cached bytecode is matched by size and whole seconds, and so can miss a quick edit.
    wrote_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        exec(compile(source, path, "exec"), vars(module))
    finally:
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = wrote_bytecode
    _loaded[path] = _Loaded(module, {file: _content(file) for file in _modules_below(folder).values()} | {path: source})
    return module


def _modules_below(folder: Path) -> dict[str, Path]:
    """Those that are imported from the folder itself, which leaves out a virtual environment inside it."""
    files = {
        name: vars(module).get("__file__") for name, module in list(sys.modules.items()) if hasattr(module, "__dict__")
    }
    return {
        name: Path(file)
        for name, file in files.items()
        if file and file.startswith(f"{folder / name.partition('.')[0]}") and not name.startswith("uaef_pipeline")
    }


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in extract_tb(error.__traceback__) if frame.filename == place]
        where = f"{place}, line {lines[-1]}" if lines else place
        raise UserError(f"The custom metrics in {where} cannot be loaded: {type(error).__name__}: {error}") from None
