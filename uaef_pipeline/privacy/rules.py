"""Patterns, and the one pass that tells which of them are worth running on a text."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import re2

from uaef_pipeline.privacy.view import Span, View

Match = re.Match[str]
Verdict = bool | tuple[int, int]
"""Whether a match is a finding, or the place that is one."""

_LOOK_AROUND = re.compile(r"\(\?<?[=!](?:[^()\[\\]|\\.|\[(?:[^\]\\]|\\.)*\])*\)")
_FIRST_LOOK_BEHIND = re.compile(r"^((?:\(\?i\))?)\(\?<!\[([^\]^]+)\]\)")
_LONG_BOUND = re.compile(r"\{([01]),\d\d+\}")
_SET_MEMORY = 64 << 20


@dataclass(frozen=True)
class Rule:
    """A pattern over a view's shape. Keep what can fail after a repeat bounded, so that time stays linear.

    The finding is the group `value`, if there is one. Look-arounds may hold no group: they are cut out for RE2.
    """

    kind: str
    pattern: str
    check: Callable[[Match], Verdict] | None = None
    needs: str | None = None
    """A pattern without which the text is not searched."""
    certain: bool = False
    """Whether the form alone proves a finding, with no word around it."""

    @cached_property
    def _compiled(self) -> re.Pattern[str]:
        return re.compile(self.pattern, re.ASCII)

    def find(self, view: View) -> Iterator[Span]:
        search, position = self._compiled.search, 0
        group = self._compiled.groupindex.get("value", 0)
        while match := search(view.shape, position):
            verdict = self.check(match) if self.check else True
            if verdict:
                start, position = match.span(group) if verdict is True else verdict
                yield Span(start, position, self.kind)
            else:
                position = match.start() + 1


class Cue:
    """Words that tell what a nearby value is."""

    def __init__(self, words: str, reach: int = 40) -> None:
        self.pattern, self._reach = rf"(?i)(?<![a-z])(?:{words})", reach

    @cached_property
    def _compiled(self) -> re.Pattern[str]:
        return re.compile(self.pattern, re.ASCII)

    def precedes(self, match: Match) -> bool:
        return bool(self._compiled.search(match.string, max(0, match.start() - self._reach), match.start()))

    def follows(self, match: Match) -> bool:
        return bool(self._compiled.search(match.string, match.end(), match.end() + self._reach))


class RuleSet:
    """RE2 tries all patterns in one pass, without their look-arounds; Python then runs the few that matched."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        options = re2.Options()
        options.max_mem, options.encoding = _SET_MEMORY, re2.Options.Encoding.LATIN1
        self._set = re2.Set.SearchSet(options)
        self._rules = list(rules)
        for rule in self._rules:
            self._set.Add(_loosened(rule.pattern))
        self._needed = {i: self._set.Add(_loosened(rule.needs)) for i, rule in enumerate(self._rules) if rule.needs}
        self._set.Add(b"^")  # RE2 reports a failure as "no match"; this always matches, which tells the two apart.
        self._set.Compile()

    def worth_running(self, shape: bytes) -> list[Rule]:
        matched = self._set.Match(shape)
        if matched is None:
            return self._rules
        if len(matched) == 1:
            return []
        return [self._rules[i] for i in sorted(matched) if i < len(self._rules) and self._needed.get(i, i) in matched]

    def find(self, view: View) -> list[Span]:
        """In the order of the rules, which is their priority."""
        return [span for rule in self.worth_running(view.shape.encode()) for span in rule.find(view)]


def _loosened(pattern: str) -> bytes:
    """Matches wherever the pattern does. Open bounds keep RE2's automaton small."""
    pattern = _FIRST_LOOK_BEHIND.sub(r"\1(?:^|[^\2])", pattern)
    return _LONG_BOUND.sub(r"{\1,}", _LOOK_AROUND.sub("", pattern)).encode()


# Where a number starts and ends: not inside a word, a decimal fraction or a UUID.
NUMBER_START = r"(?<![0-9A-Za-z])(?<![0-9]\.)(?<![0-9a-fA-F]{4}-)"
NUMBER_END = r"(?![0-9A-Za-z])(?!\.[0-9])(?!-[0-9a-fA-F]{4})"
OF_A_THING = Cue(
    r"(?:order|invoice|tracking|ticket|item|product|sku|serial|isbn|imei|iccid|transaction|reference|ref|case|booking"
    r"|confirmation|part|version|build|timestamp|id)s?(?:[ _]?(?:ids?|numbers?|no|code))?(?: is| was)?[^a-z0-9]{0,8}$",
    reach=32,
)
"""Directly before a number that belongs to a thing, not to a person."""
