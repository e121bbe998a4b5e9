"""Word lists, which settle most words without the name model. `words/NOTICE` credits their sources."""

from functools import cache
from importlib.resources import files
from typing import NamedTuple


class Lexicon(NamedTuple):
    """All in lower case and without accents."""

    english: frozenset[str]
    frequent: frozenset[str]
    given_names: frozenset[str]
    surnames: frozenset[str]
    places: frozenset[str]
    grammar: frozenset[str]
    """Pronouns, prepositions and the like, which are never taken for names."""


@cache
def lexicon() -> Lexicon:
    def read(name: str) -> frozenset[str]:
        return frozenset((files(__package__) / "words" / f"{name}.txt").read_text("ascii").splitlines())

    grammar = read("grammar")
    everyday = read("everyday") | grammar
    given_names, surnames = read("given_names") - grammar, read("surnames") - grammar
    return Lexicon(
        read("english") | everyday, read("frequent") | everyday, given_names, surnames, read("places"), grammar
    )
