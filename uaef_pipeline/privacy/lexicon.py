"""Word lists, which settle most words without the name model. `words/NOTICE` credits their sources."""

import re
from enum import Enum
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

PARTICLES = frozenset("van von der den de del della di da dos das du la le el al bin ibn ter ten".split())  # noqa: SIM905
NAME_CASE = re.compile(r"(?:Ma?c|D[aeiu]|L[ae]|Van|Fitz|O)?[A-Z][a-z]+")


class Word(Enum):
    PLAIN = "English, and no one's name"
    AMBIGUOUS = "a frequent English word that is also a name"
    LISTED = "a listed name"
    UNKNOWN = "in no list"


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


@lru_cache(maxsize=1 << 16)
def class_of(word: str) -> Word:
    words = lexicon()
    if word in words.given_names or word in words.surnames:
        return Word.AMBIGUOUS if word in words.frequent else Word.LISTED
    stem = re.sub(
        r"^(?:mis|un|re|non|pre|sub|multi)(?=.{5})|(?<=.{3})(?:less|ness|able|ful)$|(?<=.{5})(?:s|ed|ing)$", "", word
    )
    is_english = (
        word in words.english or stem in words.frequent or (word.endswith("ing") and f"{stem}e" in words.frequent)
    )
    return Word.PLAIN if is_english or len(word) < 2 else Word.UNKNOWN
