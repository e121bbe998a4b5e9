"""Gathers the strings of nested data, and later puts their replacements back."""

import re
from collections.abc import Callable
from functools import lru_cache

from pydantic import JsonValue

from uaef_pipeline.privacy.finder import USER_ID_KEY, Text
from uaef_pipeline.privacy.keys import KeyRules, snake_case

_USER_ID = re.compile(
    r"(?:.*_)?(?:(?:user|enduser|customer|member|actor|patient|employee|visitor|distinct)_?ids?|user_?name|user|login)"
)
_SHORTEST_CARD = 10**11


@lru_cache(maxsize=1 << 12)
def _names_a_user(key: str) -> bool:
    return bool(_USER_ID.fullmatch(snake_case(key[-80:])))


class JsonTexts:
    """Visits keys, strings, and numbers that are long or stand under a telling key."""

    def __init__(self, keys: KeyRules, visit: Callable[[Text], str], *, user_ids: bool = False) -> None:
        self._keys, self._visit, self._user_ids = keys, visit, user_ids

    def rewritten(self, value: JsonValue, key: str | None = None, parent: str = "") -> JsonValue:
        if isinstance(value, str):
            return self._visit(Text(value, key))
        if isinstance(value, dict):
            return self._mapping(value, parent)
        if isinstance(value, list):
            return [self.rewritten(item, key, parent) for item in value]
        if isinstance(value, bool) or value is None or not (key or abs(value) >= _SHORTEST_CARD):
            return value
        written = str(value).removesuffix(".0")
        replaced = self._visit(Text(written, key))
        return value if replaced == written else replaced

    def _mapping(self, mapping: dict[str, JsonValue], parent: str) -> JsonValue:
        result: dict[str, JsonValue] = {}
        for name, item in mapping.items():
            replaced = unique = self._visit(Text(name))
            # Two keys may get one pseudonym. Metrics count on the number of keys, and nothing may be lost.
            while unique in result:
                unique = f"{replaced}~{len(result)}{unique[len(replaced) :]}"
            result[unique] = self.rewritten(item, self._telling_key(name, parent), name)
        return result

    def _telling_key(self, name: str, parent: str) -> str | None:
        if self._keys.kind_of(name):
            return name
        if parent == "name" and self._keys.kind_of(f"name_{name}") == "PERSON":
            return f"name_{name}"
        if self._user_ids and (_names_a_user(name) or (name in ("id", "name") and _names_a_user(f"{parent}_{name}"))):
            return USER_ID_KEY
        return None
