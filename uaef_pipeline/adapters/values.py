"""Values as frameworks write them: JSON inside strings, several names for one field, many kinds of timestamp."""

import ast
import json
import math
import re
import warnings
from datetime import UTC, datetime
from typing import Any

from pydantic_core import from_json, to_json

Json = dict[str, Any]
MAX_DEPTH = 150
_LONGEST_REPR = 1 << 20
_STRUCTURED = re.compile(r'[{["]|[A-Z]\w+\(\w+=')


class BadRecord(ValueError):
    """Why one record cannot be read. The message never quotes the record."""


def first(record: Json, *names: str) -> Any:
    """The first of the fields that has a value."""
    for name in names:
        value = record.get(name)
        if value is not None and value != "":
            return value
    return None


def at(value: Any, *path: str) -> Any:
    """The value at the end of the path, or None."""
    for name in path:
        if not isinstance(value, dict):
            return None
        value = value.get(name)
    return value


def as_object(value: Any) -> Json:
    value = decoded(value)
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def decoded(value: Any) -> Any:
    """What a string holds as JSON or as a Python `repr`. Plain text, and any other value, stays as it is."""
    if not isinstance(value, str) or not _STRUCTURED.match(value):
        return value
    try:
        return decoded(from_json(value))
    except ValueError:
        return _from_repr(value)


def _from_repr(text: str) -> Any:
    """The text is parsed, never run."""
    if text[0] == '"' or text[-1] not in "]})" or "'" not in text or len(text) > _LONGEST_REPR:
        return text
    try:
        with warnings.catch_warnings(action="ignore"):
            return from_json(to_json(_literal(ast.parse(text, mode="eval").body)))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text


def _literal(node: ast.expr) -> Any:
    """An object such as `AIMessage(content='Hi')` becomes its fields, with its class as the type."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and not node.args:
        return {"type": node.func.id} | {str(field.arg): _literal(field.value) for field in node.keywords}
    if isinstance(node, ast.List | ast.Tuple):
        return [_literal(item) for item in node.elts]
    if isinstance(node, ast.Dict):
        return {_literal(key): _literal(value) for key, value in zip(node.keys, node.values, strict=True) if key}
    return ast.literal_eval(node)


def as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def as_id(value: Any) -> str | None:
    """An id as a dataset would spell it: 7 and 7.0 are "7"."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value is None else str(value).strip() or None


def as_number(value: Any) -> float | None:
    """A finite number, also from text; true is 1. Anything else is unknown."""
    if value is None:
        return None  # The usual case, and an exception costs ten times as much.
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def as_seconds(value: Any) -> float | None:
    """A moment as seconds since 1970, from ISO text or a count of s, ms, µs or ns. A time without a zone is UTC."""
    if isinstance(value, list) and len(value) == 2:  # JavaScript's [seconds, nanoseconds]
        return float(value[0] + value[1] / 1e9)
    if (number := as_number(value)) is not None:
        while number > 1e11:
            number /= 1000
        return number if number > 0 else None
    try:
        moment = datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def as_moment(value: Any) -> datetime | None:
    seconds = as_seconds(value)
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


def check_depth(value: Any, room: int = MAX_DEPTH) -> None:
    """Refuses what could be read now but not once it is stored a few levels further in."""
    if not room:
        raise BadRecord(f"it is nested more than {MAX_DEPTH} levels deep")
    for child in value.values() if isinstance(value, dict) else value:
        if isinstance(child, dict | list):
            check_depth(child, room - 1)
