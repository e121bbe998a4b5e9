"""People's names in free text. Word lists settle what they can, and leave the rest as doubts for the model."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from uaef_pipeline.privacy.doubts import Doubt
from uaef_pipeline.privacy.lexicon import NAME_CASE, PARTICLES, Word, class_of, lexicon
from uaef_pipeline.privacy.view import BLANK, Span, View, folded

_TITLES = {"mr", "mrs", "ms", "mx", "miss", "dr", "prof", "herr", "frau", "mme", "sra"}
# Also people's names, but in a trace far more often software. They count only in a full name or after a title.
_PRODUCTS = {"alexa", "cassandra", "claude", "django", "gemini", "jenkins", "kafka", "nova", "ruby", "siri", "tesla"}
_TOKEN = re.compile(r"[^ ]+")
_NEXT_WORD = re.compile(r"(?:[ '-]|(?<=\b[A-Za-z])\. ?)([A-Za-z]{1,30})(?![\w@=(])")
_PREVIOUS_WORD = re.compile(r"(?<![\w'])([A-Za-z]{1,30})(?:[ '-]|(?<=\b[A-Z])\. ?)\Z")
_WORD_PAIR = re.compile(
    r"(?<![A-Za-z0-9])(?=([A-Za-z]{3,20})[_. -]([A-Za-z]{2,20})(?![A-Za-z])(_?[0-9]{2,}+(?![A-Za-z]))?)"
)
_INTRODUCED = re.compile(
    r"(?i:\b(?:(?:my|his|her|first|last|full|family) name(?: is|'s|\?)|surname(?: is|\?)|name's)"
    r"|\b(?:mr|mrs|mx|dr|prof|herr|frau|mme|sra)\.?)\s\Z|\b(?:Ms\.?|Miss) \Z"
)
_ADDRESSED = re.compile(
    r"(?i)\b(?:i'm|i am|this is|calls? (?:me|him|her)|named(?: him| her)?|name[:?]|dear|hi|hello|hey|thanks|thank you"
    r"|regards|sincerely|signed|wife|husband|son|daughter|friend|brother|sister|mother|father|colleague|ms\.),?\s{1,2}\Z"
)
_NAMED = re.compile(r"(?i)\b(?:(?:calls?|called|named) (?:me|him|her)|dear|hi|hello|i'm|i am),? \Z")
_AT_A_PLACE = re.compile(
    r"(?i)(?:\b(?:in|near|at|via)|(?-i:\b[A-Z]{3} \()|(?:city|state|country|origin|destination|location)\W{1,5}) ?\Z"
)
_BEFORE_A_THING = re.compile(r"(?i:\b(?:the|an?|in|at|on|my|your|our|use|using)) \Z|\b[A-Z][a-z]+ \Z")
_ON_A_ROUTE = re.compile(r"(?i)\b(?:to|from|for|of) \Z")
_PLACE_CODE = re.compile(r" \([A-Z]{3}\)|, [A-Z]{2}\b")
_OF_AN_INSTITUTION = re.compile(
    r",? (?:Inc|Ltd|LLC|Corp|GmbH|Group|Airport|International|University|Hospital|Street|Avenue|Road|Hotel|Airlines)\b"
)
PLACE_PREFIX = re.compile(r"\b(?:San|Santa|Saint|St\.|Fort|Port|Lake|Mount|Los|Las|New) \Z")
_IN_CODE_BEFORE, _IN_CODE_AFTER = (
    re.compile(r"(?:[/\\@$#<]|[a-z0-9_)]\.)\Z"),
    re.compile(r"[/\\@(=]|\.[a-z]|-[0-9]|[\"']:"),
)
_PART_OF_CODE = re.compile(r"\b[A-Za-z]++(?=\.[a-z_]|\(| = )|(?<=[a-z_]{2}\.)[A-Za-z]++(?=[.(])")
_MID_SENTENCE = re.compile(
    r"\b(?!(?:the|an?|your|my|our|this|that|in|on|of|per|next|last|early|late) )(?:[a-z]+|Ask|Tell),? \Z"
)
_ACTS = re.compile(r"'s | (?:said|says|asked|told|wrote|called|wants|will|has|had|and [A-Z])|: ?[\"\x01\x05]")
_SPEECH = re.compile(r"[:,] ?[\"A-Za-z]")
_ACTED_ON = re.compile(r"\b(?:with|by|[Aa]sk|asked|[Tt]ell|told|met|call|called|email|contact|[A-Z][a-z]+ and) \Z")
_NOT_A_NAME_AFTER = re.compile(r" ?[0-9:#]| [A-Z]")
_SURNAME_ENDING = re.compile(r"...(?:ova|eva|dottir|sson|[sc]k[ia]|[oe]wicz|[oe]vich?|enko|escu|poulos|shvili|oglu)$")
_SURNAME_FIRST = re.compile(r"(?<![\w/])([A-Z]{2,30})(?:/|, )\Z")
_LONGEST_RUN, _FEW = 6, 12


@lru_cache(maxsize=1 << 17)
def _may_start_a_name(token: str) -> bool:
    if "_" in token:
        return any(names_in_identifier(token))
    word = token.lower()
    if not token.isalpha() or len(token) > 30:
        return False
    if word in _TITLES or word in ("name", "surname"):
        return True
    if NAME_CASE.fullmatch(token):
        return class_of(word) is not Word.PLAIN
    if len(word) < 3 or not (token.islower() or token.isupper()):
        return False
    if class_of(word) is Word.LISTED:
        return word not in lexicon().english or word in lexicon().given_names
    return class_of(word) is Word.UNKNOWN and len(word) > 3


def names_in_identifier(identifier: str) -> Iterator[Span]:
    """A given name and a surname side by side, as in `mia_li_3668`. A number after them is a sign of a user's id."""
    for pair in _WORD_PAIR.finditer(identifier):
        words, first, last = lexicon(), pair[1].lower(), pair[2].lower()
        is_given = first in words.given_names and first not in words.frequent
        if pair[3]:
            both_unusual = words.english.isdisjoint((first, last)) and pair[1].islower() == pair[2].islower()
            is_a_surname = last in words.surnames and identifier[pair.end(1)] != "."  # Not `hashlib.sha256`.
            is_name = (is_given and last in words.surnames) or (both_unusual and (is_given or is_a_surname))
        else:
            is_surname = last in words.surnames and last not in words.english
            is_name = is_given and is_surname and (first not in words.english or len(first) > 3)
        if is_name:
            yield Span(pair.start(), pair.end(2), "PERSON")


def name_candidates(view: View, taken: Sequence[Span]) -> tuple[list[Span], list[Doubt]]:
    """The names that need no model, and the words that do. `taken` are places that are already settled."""
    spaced, shape = view.words(), view.shape
    tokens = set(filter(_may_start_a_name, set(spaced.split())))
    if not tokens:
        return [], []
    if taken:
        spaced, shape = _blanked(spaced, taken), _blanked(shape, taken)
    names: list[Span] = []
    doubts: list[Doubt] = []
    done = 0
    for start, end in _places_of(tokens, spaced):
        token = shape[start:end]
        if start < done:
            continue
        if "_" in token:
            names += [Span(start + one.start, start + one.end, one.kind) for one in names_in_identifier(token)]
        elif token.lower() in _TITLES or token.lower() in ("name", "surname"):
            if name := _introduced_name(shape, end):
                names.append(name)
                done = name.end
        elif shape[end : end + 1] == "." and (name := next(names_in_identifier(shape[start : end + 24]), None)):
            names.append(Span(start + name.start, done := start + name.end, "PERSON"))
        elif token.isupper() and (surname := _surname_before(shape, start, token.lower())):
            names += [surname, Span(start, done := end, "PERSON")]
        elif run := _run_around(shape, start, end, done):
            done = run[-1][1]
            outcome = _weigh(view, shape, run)
            if outcome is True:
                names.append(Span(run[0][0], done, "PERSON"))
            elif outcome:
                doubts.append(outcome)
    if any(len(doubt.words) == 1 for doubt in doubts):
        in_code = {word.lower() for word in _PART_OF_CODE.findall(shape)} - lexicon().given_names
        doubts = [doubt for doubt in doubts if len(doubt.words) > 1 or doubt.addressed or doubt.words[0] not in in_code]
    return names, doubts


def _surname_before(shape: str, start: int, given: str) -> Span | None:
    """As on tickets and forms: `SMITH/JOHN`, `SMITH, JOHN`. Codes and towns are listed in that way too."""
    words, before = lexicon(), _SURNAME_FIRST.search(shape, max(0, start - 33), start)
    if not before or given not in words.given_names or (surname := before[1].lower()) not in words.surnames:
        return None
    are_codes, are_places = len(surname) < 4 and len(given) < 4, words.places.issuperset((surname, given))
    return None if are_codes or are_places else Span(*before.span(1), "PERSON")


def _blanked(text: str, spans: Sequence[Span]) -> str:
    blanked = bytearray(text.encode())
    for start, end, _ in spans:
        blanked[start:end] = BLANK.encode() * (end - start)
    return blanked.decode()


def _places_of(tokens: set[str], spaced: str) -> list[tuple[int, int]]:
    spaced = spaced.replace(BLANK, " ")
    if len(tokens) > _FEW:
        return [match.span() for match in _TOKEN.finditer(spaced) if match[0] in tokens]
    padded, places = f" {spaced} ", []
    for token in tokens:
        start = -1
        while (start := padded.find(f" {token} ", start + 1)) >= 0:
            places.append((start, start + len(token)))
    return sorted(places)


def _introduced_name(shape: str, cue_end: int) -> Span | None:
    """What follows "Mr." or "my name is" is a name, whatever else the word means."""
    first = re.match(r"(?: is|'s|[.?])?\s([A-Za-z]{1,30})(?![\w@])", shape[cue_end : cue_end + 40])
    if not first:
        return None
    start, end, word = cue_end + first.start(1), cue_end + first.end(1), first[1]
    if not _INTRODUCED.search(shape, max(0, start - 24), start) or (
        word.lower() in lexicon().grammar and len(word) > 1
    ):
        return None
    if not word.istitle() and word.lower() in lexicon().english and word.lower() not in lexicon().given_names:
        return None
    run = _run_around(shape, start, end, start)
    return Span(start, run[-1][1], "PERSON") if run and (len(run) > 1 or len(word) > 1) else None


def _run_around(shape: str, start: int, end: int, earliest: int) -> list[tuple[int, int]]:
    """The word with those neighbours, written in the same way, that could belong to one name with it."""
    in_title_case = not (shape[start:end].islower() or shape[start:end].isupper()) or end - start == 1
    is_lower, words = shape[start].islower(), lexicon()

    def joins(word: str, *, leading: bool) -> bool:
        small = word.lower()
        if len(word) == 1:
            return word.islower() == is_lower and (not leading or (small not in "ai" and not is_lower))
        if small in words.grammar or small in _TITLES:
            return False
        if in_title_case and word.isupper():
            return len(word) > 3 and small not in words.english
        if in_title_case:
            return bool(NAME_CASE.fullmatch(word)) and not (
                leading and class_of(small) is Word.PLAIN and small in words.frequent
            )
        listed = words.given_names if leading else words.surnames
        return word.islower() == is_lower and (small not in words.english or small in listed)

    run = [(start, end)]
    before = _PREVIOUS_WORD.search(shape, max(earliest, start - 34), start)
    if before and joins(before[1], leading=True):
        run.insert(0, before.span(1))
    while len(run) < _LONGEST_RUN and (after := _NEXT_WORD.match(shape, run[-1][1])):
        follows_initial = run[-1][1] - run[-1][0] == 1 and after[1].lower() not in words.frequent
        is_a_syllable = after[0][0] == "-" and len(after[1]) < 6 and after[1] not in words.frequent  # As in "Se-hun".
        belongs = after[1] in PARTICLES or follows_initial or (is_a_syllable and in_title_case and after[1].islower())
        if after[0] == "'s" or not (belongs or joins(after[1], leading=False)):
            break
        run.append(after.span(1))
        if len(after[1]) > 1 and after[1] not in PARTICLES and class_of(after[1].lower()) is Word.PLAIN:
            break
    while len(run) > 1 and (
        (last := shape[slice(*run[-1])]) in PARTICLES or (len(last) == 1 and (is_lower or last in "AI"))
    ):
        run.pop()
    return run


def _weigh(view: View, shape: str, run: list[tuple[int, int]]) -> Doubt | bool:
    words, start, end = lexicon(), run[0][0], run[-1][1]
    texts = tuple(folded(view.text[slice(*place)]) for place in run)
    full = [word for word in texts if len(word) > 1 and word not in PARTICLES] or list(texts)
    classes = [class_of(word) for word in full]
    before, after = shape[max(0, start - 24) : start], shape[end : end + 16]
    in_one_case = shape[start:end].islower() or shape[start:end].isupper()
    is_given = full[0] in words.given_names
    addressed = bool(_ADDRESSED.search(before))
    if _IN_CODE_BEFORE.search(before) or (_IN_CODE_AFTER.match(after) and len(run) == 1) or PLACE_PREFIX.search(before):
        return False
    if len(run) == 1 and (full[0] in _PRODUCTS or (in_one_case and re.search(r"[0-9a-f]-\Z", before))):
        return False
    if classes == [Word.UNKNOWN] and re.search(r"[0-9] $", before) and not _ACTS.match(after):
        return False  # A unit, as in "20 Mbps".
    if shape[start:end].isupper() and max(map(len, full)) < 4 and not (addressed or (is_given and len(full) > 1)):
        return False  # Codes, as in "EWR-MIA".
    if _is_a_place(texts, before, after) and not addressed:
        return False
    if classes[-1] is Word.UNKNOWN and _SURNAME_ENDING.search(full[-1]) and words.english.isdisjoint(full):
        return True
    is_greeted = addressed and is_given and not in_one_case and Word.PLAIN not in classes
    if is_greeted and (classes[0] is Word.LISTED or _NAMED.search(before)):
        return True
    has_initial = len(run) == 3 and len(texts[1]) == 1
    if has_initial and words.frequent.isdisjoint(full) and (Word.LISTED in classes or not in_one_case):
        return True
    if len(full) > 1 and is_given and not in_one_case and not _OF_AN_INSTITUTION.match(after):
        is_sure = classes[0] is Word.LISTED and Word.PLAIN not in classes and not words.english.issuperset(full)
        if is_sure and (full[-1] in words.surnames or classes[-1] is not Word.AMBIGUOUS):
            return True
    speaks = before[-1:] in ("", "\n") and _SPEECH.match(after)
    acts = bool(_ACTS.match(after) or _ACTED_ON.search(before) or (speaks and full[0] not in words.frequent))
    if in_one_case:
        worth_asking = _worth_asking_in_one_case(full, classes, f"{before[4:]} {after}", addressed)
        # Someone who types without capitals gives no other sign of a name.
        worth_asking |= (
            classes == [Word.UNKNOWN] and shape[start].islower() and _is_typed_without_capitals(before, after)
        )
    elif Word.LISTED in classes or Word.UNKNOWN in classes:
        worth_asking = True
    elif len(full) > 1:
        worth_asking = is_given and Word.PLAIN not in classes
    else:
        in_a_sentence = _MID_SENTENCE.search(before) and not _NOT_A_NAME_AFTER.match(after)
        worth_asking = bool(_ACTS.match(after) or (in_a_sentence and (acts or is_given)) or (is_given and addressed))
    of_a_thing = bool(in_one_case or _BEFORE_A_THING.search(before) or re.match(r"[ -]?[0-9]", after))
    return worth_asking and Doubt(tuple(run), texts, addressed, acts, of_a_thing)


def _is_typed_without_capitals(before: str, after: str) -> bool:
    around = before + after
    neighbours = re.findall(r"[a-z]+", around)[1:-1]
    is_prose = bool(re.fullmatch(r"[a-z0-9\s,.'!?:$]+", around)) and before[-1:] in " \n"
    return (
        is_prose and len(neighbours) > 1 and lexicon().english.issuperset(word for word in neighbours if len(word) > 1)
    )


def _is_a_place(texts: tuple[str, ...], before: str, after: str) -> bool:
    words = lexicon()
    lengths = [n for n in range(1, len(texts) + 1) if " ".join(texts[:n]) in words.places]
    if lengths and _PLACE_CODE.match(after):
        return True
    if not lengths or any(class_of(word) is not Word.PLAIN for word in texts[lengths[-1] :]):
        return False
    if lengths[-1] > 1 or class_of(texts[0]) in (Word.UNKNOWN, Word.PLAIN):
        return True
    on_a_route = texts[0] not in words.given_names and _ON_A_ROUTE.search(before)
    onwards = re.match(r" to ([A-Z][a-z]+(?: [A-Z][a-z]+)?)", after)
    starts_a_route = onwards and before.endswith("from ") and onwards[1].lower() in words.places
    return bool(on_a_route or starts_a_route or _AT_A_PLACE.search(before))


def _worth_asking_in_one_case(full: list[str], classes: list[Word], around: str, addressed: bool) -> bool:
    """Without capitals to go by, jargon, codes and other languages all look like names, so more is needed."""
    words = lexicon()
    if (len(full) == 1 or full[0] not in words.given_names) and not addressed and re.search(r"[=_;`]|\w[(\[]", around):
        return False
    if len(full) == 1:
        is_unusual = full[0] not in words.english
        return (addressed and full[0] not in words.frequent) or (
            is_unusual and classes[0] is Word.LISTED and len(full[0]) > 3
        )
    if full[0] in words.given_names and (classes[0] is Word.LISTED or classes[-1] is Word.LISTED):
        return len(full) < 5
    neighbours = re.findall(r"[a-z]+", around.lower())[1:-1]  # The outermost may be cut off.
    in_english = 2 * sum(word in words.frequent for word in neighbours) >= len(neighbours)
    is_unusual = Word.LISTED in classes or (min(map(len, full)) > 3 and words.english.isdisjoint(full))
    return len(full) < 5 and (addressed or (is_unusual and in_english))
