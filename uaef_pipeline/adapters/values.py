"""Values as frameworks write them: JSON inside strings, several names for one field, many kinds of timestamp."""

import ast
import json
import math
import warnings
from datetime import UTC, datetime
from typing import Any

from pydantic_core import from_json

Json = dict[str, Any]
MAX_DEPTH = 150
_LONGEST_REPR = 1 << 20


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
    """The object or list that a string holds as JSON or as a Python `repr`. Any other value stays as it is."""
    if not isinstance(value, str) or value[:1] not in ("{", "[", '"'):
        return value
    try:
        inner = from_json(value)
    except ValueError:
        return _from_repr(value)
    return decoded(inner)


def _from_repr(text: str) -> Any:
    if text[0] == '"' or text[-1] not in "]}" or "'" not in text or len(text) > _LONGEST_REPR:
        return text
    try:
        with warnings.catch_warnings(action="ignore"):
            return json.loads(json.dumps(ast.literal_eval(text)))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text


def as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def as_id(value: Any) -> str | None:
    """An id as a dataset would spell it: 7 and 7.0 are "7"."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value is None else str(value).strip() or None


def as_number(value: Any) -> float | None:
    """A finite number, also from text; true is 1. Anything else is unknown."""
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
