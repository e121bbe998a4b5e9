"""API keys come from the environment, and stay out of messages."""

import os

from uaef_pipeline.judges.errors import JudgingStopped
from uaef_pipeline.model.settings.judges import ServiceSettings

_LONGEST_MESSAGE = 300


def api_key(settings: ServiceSettings, usual_variable: str, *, required: bool) -> str | None:
    variable = settings.api_key_env or usual_variable
    key = os.environ.get(variable, "").strip()
    if not key and (required or settings.api_key_env):
        raise JudgingStopped(f"The judge needs an API key. Set the environment variable {variable}.")
    if not (key.isascii() and key.isprintable()):
        raise JudgingStopped(f"{variable} holds characters that no API key has. Set it again.")
    return key or None


def without_key(message: str, key: str | None) -> str:
    """A server's message, on one short line that is safe to store."""
    return " ".join((message.replace(key, "[key]") if key else message).split())[:_LONGEST_MESSAGE].rstrip(".")
