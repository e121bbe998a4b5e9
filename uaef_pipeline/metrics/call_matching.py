"""Lines up the calls that were made with the calls that were expected."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from pydantic import JsonValue
from pydantic_core import to_json

from uaef_pipeline.metrics.comparable import comparable_value
from uaef_pipeline.model.case import ExpectedCall
from uaef_pipeline.model.trace import ToolCall

_SHOWN_VALUE_LENGTH = 80


class Pair(NamedTuple):
    expected: ExpectedCall
    made: ToolCall | None
    similarity: float
    """Equal arguments over all arguments; 0 for a call that was not made."""


def _comparables(expected: ExpectedCall, made: ToolCall) -> tuple[dict[str, str], dict[str, str]]:
    """The digests where both sides were scrubbed, else the values themselves."""
    if expected.digests is not None and made.digests is not None:
        return expected.digests, made.digests
    return _plain(expected.arguments), _plain(made.arguments)


def _plain(arguments: dict[str, JsonValue] | str | None) -> dict[str, str]:
    return {name: comparable_value(value) for name, value in arguments.items()} if isinstance(arguments, dict) else {}


def similarity(expected: ExpectedCall, made: ToolCall) -> float:
    if expected.arguments is None:
        return 1.0
    if isinstance(made.arguments, str):
        return 0.0
    wanted, given = _comparables(expected, made)
    if wanted == given:
        return 1.0
    names = len(wanted) if expected.partial else len(wanted.keys() | given.keys())
    return len(wanted.items() & given.items()) / names if names else 1.0


def best_pairs(
    expected: Sequence[ExpectedCall], made: Sequence[ToolCall], worth: Callable[[float], float] = float
) -> list[Pair]:
    """One pair for each expected call, in order: the one-to-one pairing of same-name calls that is worth most."""
    by_name: dict[str, tuple[list[int], list[ToolCall]]] = {call.name: ([], []) for call in expected}
    for index, wanted in enumerate(expected):
        by_name[wanted.name][0].append(index)
    for call in made:
        if call.name in by_name:
            by_name[call.name][1].append(call)
    pairs: dict[int, Pair] = {}
    for rows, candidates in by_name.values():
        in_order = [
            Pair(expected[row], call, similarity(expected[row], call))
            for row, call in zip(rows, candidates, strict=False)
        ]
        if len(rows) == len(candidates) == 1 or all(pair.similarity == 1 for pair in in_order):
            pairs.update(zip(rows, in_order, strict=False))  # No other pairing can be worth more.
        else:
            table = [[similarity(expected[row], call) for call in candidates] for row in rows]
            for row, column in _assignment([list(map(worth, line)) for line in table]):
                pairs[rows[row]] = Pair(expected[rows[row]], candidates[column], table[row][column])
    return [pairs.get(index) or Pair(wanted, None, 0.0) for index, wanted in enumerate(expected)]


def _assignment(worth: list[list[float]]) -> list[tuple[int, int]]:
    favourites = [line.index(max(line)) for line in worth]
    if len(set(favourites)) == len(favourites):
        return list(enumerate(favourites))  # No two rows want one column, which spares importing SciPy.
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(worth, maximize=True)
    return list(zip(rows.tolist(), columns.tolist(), strict=True))


class WrongArgument(NamedTuple):
    name: str
    made: str | None
    """As short JSON; None where the argument is absent."""
    expected: str | None


def wrong_arguments(expected: ExpectedCall, made: ToolCall) -> list[WrongArgument]:
    if expected.arguments is None or isinstance(made.arguments, str):
        return []
    wanted, given = _comparables(expected, made)
    # Digests keep the order of the arguments, which leads back to their scrubbed names and values.
    shown_wanted = dict(zip(wanted, expected.arguments.items(), strict=False))
    shown_given = dict(zip(given, made.arguments.items(), strict=False))
    return [
        WrongArgument(
            name,
            _short(shown_given[key][1]) if key in shown_given else None,
            _short(shown_wanted[key][1]) if key in shown_wanted else None,
        )
        for key, (name, _) in (shown_wanted if expected.partial else shown_wanted | shown_given).items()
        if wanted.get(key) != given.get(key)
    ]


def _short(value: object) -> str:
    text = to_json(value).decode()
    return text if len(text) <= _SHOWN_VALUE_LENGTH else text[: _SHOWN_VALUE_LENGTH - 1] + "…"


def names_by_reply(calls: Sequence[ToolCall], ignored: Collection[str]) -> list[list[str]]:
    """The calls' names, grouped by the model reply that asked for them."""
    replies: list[list[str]] = []
    for call in calls:
        if not (call.with_previous and replies):
            replies.append([])
        if call.name not in ignored:
            replies[-1].append(call.name)
    return [reply for reply in replies if reply]


def longest_in_order(expected: Sequence[str], replies: list[list[str]]) -> int:
    """The longest common subsequence, where the calls of one reply may stand in any order."""
    places: dict[str, list[int]] = {}
    for place, name in enumerate(expected):
        places.setdefault(name, []).append(place)
    # ends[k] is the earliest place in `expected` at which k + 1 calls can have matched (Hunt and Szymanski).
    ends: list[int] = []
    for reply in replies:
        if len(reply) > 1:
            ends = _after_reply(ends, expected, reply)
            continue
        for place in reversed(places.get(reply[0], ())):
            matched = bisect_left(ends, place)
            ends[matched : matched + 1] = [place]
    return len(ends)


def _after_reply(ends: list[int], expected: Sequence[str], reply: list[str]) -> list[int]:
    """Extends each match so far by as many of the reply's calls as fit, taking each as early as it can."""
    extended = ends.copy()
    for matched, end in enumerate([-1, *ends]):
        left = reply.copy()
        for place in range(end + 1, len(expected)):
            if expected[place] in left:
                left.remove(expected[place])
                extended[matched : matched + 1] = [min([place, *extended[matched : matched + 1]])]
                matched += 1
    return extended
