"""Lines up the calls that were made with the calls that were expected."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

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


def _comparables(call: ToolCall | ExpectedCall, keyed: bool) -> dict[str, str]:
    if keyed and call.digests is not None:
        return call.digests
    arguments = call.arguments if isinstance(call.arguments, dict) else {}
    return {name: comparable_value(value) for name, value in arguments.items()}


def _keyed(expected: ExpectedCall, made: ToolCall) -> bool:
    return expected.digests is not None and made.digests is not None


def similarity(expected: ExpectedCall, made: ToolCall) -> float:
    if expected.arguments is None:
        return 1.0
    if isinstance(made.arguments, str):
        return 0.0
    keyed = _keyed(expected, made)
    wanted, given = _comparables(expected, keyed), _comparables(made, keyed)
    names = len(wanted) if expected.partial else len(wanted.keys() | given.keys())
    return len(wanted.items() & given.items()) / names if names else 1.0


def best_pairs(
    expected: Sequence[ExpectedCall], made: Sequence[ToolCall], worth: Callable[[float], float] = float
) -> list[Pair]:
    """One pair for each expected call, in order: the one-to-one pairing of same-name calls that is worth most."""
    pairs = [Pair(call, None, 0.0) for call in expected]
    for name in {call.name for call in expected}:
        rows = [index for index, call in enumerate(expected) if call.name == name]
        candidates = [call for call in made if call.name == name]
        if candidates:
            table = [[similarity(expected[row], call) for call in candidates] for row in rows]
            for row, column in _assignment([[worth(cell) for cell in line] for line in table]):
                pairs[rows[row]] = Pair(expected[rows[row]], candidates[column], table[row][column])
    return pairs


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
    keyed = _keyed(expected, made)
    wanted, given = _comparables(expected, keyed), _comparables(made, keyed)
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
    best = [0] * (len(expected) + 1)  # best[j]: the most matches within expected[:j]
    wanted = set(expected)
    for reply in replies:
        offered = Counter(name for name in reply if name in wanted)
        if not offered:
            continue
        before = best.copy()
        for start in (index for index, name in enumerate(expected) if name in offered):
            left, matched = dict(offered), 0
            for end in range(start, len(expected)):
                if left.get(expected[end]):
                    left[expected[end]] -= 1
                    matched += 1
                    best[end + 1] = max(best[end + 1], before[start] + matched)
                    if not any(left.values()):
                        break
        for index in range(1, len(best)):
            best[index] = max(best[index], best[index - 1])
    return best[-1]
