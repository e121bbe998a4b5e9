"""The one error type for what a user can fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """Bad usage, settings or input, or a service out of reach.

    The message names the place, the cause and the fix. It never quotes a trace or a dataset cell, because it also
    reaches Dagster's event log.
    """


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that suggests the closest known name, or nothing."""
    close = get_close_matches(name, list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""
