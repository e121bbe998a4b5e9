"""Stable hashes of plain data, for cache keys and ids."""

import hashlib
import json

from pydantic_core import to_jsonable_python


def content_hash(*parts: object) -> str:
    """SHA-256 of the parts as JSON. The order of a mapping's keys does not count."""
    return hashlib.sha256(json.dumps(to_jsonable_python(parts), sort_keys=True).encode()).hexdigest()
