"""How long to wait before asking a busy service again."""

from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

MAX_WAIT_S = 120


def seconds_to_wait(attempt: int, retry_after: str | None = None) -> float:
    """What a `Retry-After` header asks for, else a pause that doubles with each attempt, counted from 0."""
    try:
        asked = retry_after or ""
        seconds = (
            int(asked) if asked.isdecimal() else (parsedate_to_datetime(asked) - datetime.now(UTC)).total_seconds()
        )
    except (ValueError, TypeError):
        seconds = 0.25 * 2**attempt
    return min(max(seconds, 0), MAX_WAIT_S)
