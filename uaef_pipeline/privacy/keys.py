"""Values that are personal because of the key they stand under, in parsed data and in text of any notation."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

import re2

from uaef_pipeline.privacy.lexicon import lexicon, reads_as_a_name
from uaef_pipeline.privacy.view import BLANK, OTHER, QUOTES, Span, View, digits_of

_PEOPLE = (
    "customer|passenger|patient|contact|holder|cardholder|recipient|guest|employee|beneficiary|person|traveler"
    "|traveller|applicant|student|spouse|guardian|driver|caller"
)
_ROLES = (
    rf"{_PEOPLE}|approver|assignee|attendee|author|client|doctor|lead|manager|member|organi[sz]er|owner"
    "|participant|payee|payer|reporter|requester|reviewer|sender|technician"
)
# Teams, firms and programs stand under these keys too, so the value must also read as a name.
_ROLE_KEYS = rf"(?:{_ROLES})|(?:{_ROLES}|display|billing|shipping)_?name|[a-z]+ed[_ ]?(?:by|to)|nom|nombre|nome"
_NUMBER = r"(?:_?(?:number|no|num|nr))?"
_MAYBE_PERSON = "a person, perhaps"
_NOT_POSTAL = r"(?!.*(?:ip|ipv\d|mac|mail|wallet|memory|server|host|contract|web|remote|bind|base)_addr)"
# A bare `name` is left to the name model, because tools, products and files have names too.
_KIND_BY_KEY = {
    "PERSON": rf"(?:first|last|given|family|middle|maiden|full|sur|fore|nick|legal|{_PEOPLE})_?name|[fl]name"
    r"|card_?holder|account_holder|name_on_card|(?:vor|nach)name|apellido|prenom|name_(?:first|last|given|family)",
    "PHONE_NUMBER": rf"(?:(?:tele|cell)?phone|tel|telefon|mobile|cell|fax|msisdn|whatsapp){_NUMBER}|contact_number",
    "DATE_OF_BIRTH": r"dob|birth_?(?:date|day)|date_?of_?birth|born|geburtsdatum",
    "STREET_ADDRESS": r"(?:street|address|addr)(?:_?(?:line|address))?|address_line",
    "CREDIT_CARD": r"(?:card|cc)_?(?:number|no|num)|credit_card|pan",
    "IBAN_CODE": r"iban",
    "US_SSN": rf"ssn|social_security{_NUMBER}",
    "US_DRIVER_LICENSE": rf"driv(?:ers?|ing)_licen[cs]e{_NUMBER}",
    "US_BANK_NUMBER": rf"bank_account{_NUMBER}|account_number",
    "ID": rf"(?:passport|national_id|tax_id|national_insurance|aadhaar|pesel|personnummer|bsn|dni|nif|cpf|curp|nric"
    rf"|itin|cnic|hkid|nino|nhs|medicare){_NUMBER}|(?:^id|identity|^licen[cs]e)_number",
    "SECRET": r"pass(?:word|wd|phrase|code)|pwd|secret|(?:api|secret|access|private|account|signing)_?key|authorization"
    r"|(?:encryption|master|subscription)_?key|(?:db|smtp|mail|admin|root|user)_pass"
    r"|(?:access|refresh|auth|id|api|session|bearer|bot|github|slack|hf|oauth|jwt|vault|reset)_?token|^token|cookie|cvv|cvc|otp|pin",
}
_KEYS = [
    (kind, re.compile(rf"{_NOT_POSTAL}(?:.*_)?(?:{names})(?:e?s)?(?:_?[0-9])?"))
    for kind, names in (_KIND_BY_KEY | {_MAYBE_PERSON: _ROLE_KEYS}).items()
]
_STEMS = (
    r"[a-z_ -]name|name[_.]|holder|apellido|prenom|phone|tel|mobile|cell|fax|msisdn|whatsapp|contact|dob|birth|born"
    "|geburts|street|addr|id_?number|identity"
    "|card|cc|pan|iban|ssn|social|licen|account|pass|national|tax|pwd|secret|key|authorization|token|cookie|cv|otp|pin"
)
_ASSIGNED = rf"[0-9]?(?:[{QUOTES}*]{{0,2}} ?[:=]|>)"
_KEY_CHARACTERS = r"[A-Za-z0-9_.-]"
_KEY_REVERSED = re.compile(rf"{_KEY_CHARACTERS}{{1,64}}(?: [A-Za-z]{{2,12}}(?![A-Za-z]))?")
_OPENING = re.compile(rf"[ \t*]{{0,8}}(?P<list>\[\s{{0,64}})?(?P<quote>[{QUOTES}])?")
_QUOTED = {
    quote: re.compile(rf"(?P<value>[^\"{quote}]{{0,4096}}?)\\*{quote}(?P<more>,\s{{0,64}}{quote})?") for quote in QUOTES
}
_OBJECT_OPENING = re.compile(rf" ?(?P<list>\[\s{{0,64}})?\{{(?=\s{{0,64}}[{QUOTES}])")
_BARE_NUMBER = re.compile(r"[0-9]{3,19}(?![0-9A-Za-z]|[-./ ][0-9])")
_BARE_NAME = re.compile(r"[A-Z][A-Za-z'-]{1,30}(?: [A-Z][A-Za-z'-]{0,30}){0,3}(?![\w(.:]\w|[\w(:])")
_BARE_WORD = re.compile(rf"[^\s&<,;{QUOTES}\\]{{1,512}}")
_REST_OF_THE_LINE = re.compile(r"[A-Za-z][A-Za-z'. -]{1,60}+(?<=[A-Za-z])(?![^\r\n])")
_TAG_TEXT = re.compile(r'[^<"\n]{1,200}(?=</)')
_OBJECTS = (
    ("^name", "first_name", "first last middle given family"),
    ("phone", "phone", "number home work"),
    ("card", "card_number", "number"),
    ("passport", "passport", "number"),
    ("address", "address", "line lines line1 line2 line_1 line_2"),
    ("dob", "dob", "year date"),
    (f"{_ROLES}|user|^from|^to", "display_name", "name"),
)
"""Objects whose own key says what their parts are: how that key ends, the key that a part counts as, and the parts."""
_PART_NAMES = sorted({part for _, _, parts in _OBJECTS for part in parts.split()})
_PART = re.compile(rf"[{QUOTES}]({'|'.join(_PART_NAMES)})[{QUOTES}]: ?")
_CODE = re.compile(
    r"[A-Za-z_][A-Za-z_.]*[(\[].*|[A-Za-z_]+(?:[._][A-Za-z_]+)+[)\]}:]*|[A-Za-z]+[)\]}:.?!*]+|[\W\d]{1,3}"
)
_PLACEHOLDER = re.compile(
    r"(?i)[$%]?[<{\[(].*[>}\])]|\$[A-Z_]+|[\W_x]*|n/?a|none|null|true|false|unknown|redacted|str(?:ing)?|int"
)
_FEWEST_DIGITS = {"PHONE_NUMBER": 6, "DATE_OF_BIRTH": 4, "CREDIT_CARD": 12, "IBAN_CODE": 8}


def snake_case(key: str) -> str:
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key)).strip("_").lower()


@lru_cache(maxsize=1 << 12)
def key_of_part(parent: str, name: str) -> str | None:
    """For `{"phone": {"number": ...}}` and the like."""
    for ending, key, parts in _OBJECTS:
        if name in parts.split() and re.search(rf"(?:{ending})(?:e?s|_numbers)?$", snake_case(parent[-80:])):
            return key
    return None


class KeyRules:
    def __init__(self, own_keys: Mapping[str, str]) -> None:
        self._own = {snake_case(key): kind for key, kind in own_keys.items()}
        stems = "|".join([_STEMS, *(re2.escape(key.rpartition("_")[2]) for key in self._own)])
        self._assignments = re2.compile(
            rf"(?i)(?:{stems})[a-z_.-]{{0,20}}{_ASSIGNED}|(?:{_ROLE_KEYS}|user|[{QUOTES}](?:from|to))s?{_ASSIGNED}"
            rf"|name[{QUOTES}]?: ?\{{".encode()
        )
        self.kind_of = lru_cache(maxsize=1 << 14)(self._kind_of)

    def _kind_of(self, key: str) -> str | None:
        name = snake_case(key[-80:])
        return self._own.get(name) or next((kind for kind, names in _KEYS if names.fullmatch(name)), None)

    def span_of_value(self, key: str, view: View, start: int, end: int) -> Span | None:
        """The value as a finding, unless it is a placeholder, a description or otherwise not of its key's kind."""
        kind, value = self.kind_of(key), view.shape[start:end]
        start, value = start + len(value) - len(value.lstrip()), value.strip()
        written = view.text[start : start + len(value)]
        if not kind or BLANK in value or _PLACEHOLDER.fullmatch(written):
            return None
        if kind == _MAYBE_PERSON:
            return Span(start, start + len(value), "PERSON") if _is_a_person(key, written, value) else None
        is_own_key = bool(self._own) and snake_case(key) in self._own
        return Span(start, start + len(value), kind) if is_own_key or _fits(kind, key, value) else None

    def find(self, view: View) -> Iterator[Span]:
        """Reads `"key": "value"`, `key=value`, `Key: value` and `<key>value</key>`, also when cut off or nested."""
        shape = view.shape
        if ":" not in shape and "=" not in shape and ">" not in shape:
            return
        for assignment in self._assignments.finditer(shape.encode()):
            position = assignment.end()
            if shape[position - 1] == "{":
                yield from self._in_parts(view, "name", position, "}")
                continue
            if BLANK in shape[position : position + 3]:
                continue
            key = self._key_before(shape, position - 1)
            if opening := _OBJECT_OPENING.match(shape, position):
                yield from self._in_parts(view, key, opening.end(), "]" if opening["list"] else "}")
                continue
            kind = self.kind_of(key)
            for place in _value_places(shape, position, kind) if kind else ():
                if span := self.span_of_value(key, view, *place):
                    yield span

    def _key_before(self, shape: str, end: int) -> str:
        """Its last word, or its last two if that tells nothing, as in "First name"."""
        written = _KEY_REVERSED.match(shape[max(0, end - 80) : end].rstrip(QUOTES + "* ")[::-1])
        key = written[0][::-1] if written else ""
        last_word = key.rpartition(" ")[2]
        return last_word if self.kind_of(last_word) else key

    def _in_parts(self, view: View, parent: str, position: int, closing: str) -> Iterator[Span]:
        end = position + len(view.shape[position : position + 400].partition(closing)[0])
        for part in _PART.finditer(view.shape, position, end):
            if key := key_of_part(parent, part[1]):
                places = _value_places(view.shape, part.end(), self.kind_of(key) or "")
                yield from filter(None, (self.span_of_value(key, view, *place) for place in places))


def _value_places(shape: str, position: int, kind: str) -> Iterator[tuple[int, int]]:
    if shape[position - 1] == ">":
        if text := _TAG_TEXT.match(shape, position):
            yield text.span()
        return
    opening = _OPENING.match(shape, position)
    assert opening
    start, quote = opening.end(), opening["quote"]
    if quote == '"' and shape[position - 2] not in QUOTES and shape[start : start + 1] in ",}]:":
        return  # The quote ends the JSON string in which the key stands.
    if quote:
        while quoted := _QUOTED[quote].match(shape, start):
            yield quoted.span("value")
            if not (opening["list"] and quoted["more"]):
                return
            start = quoted.end()
    elif number := _BARE_NUMBER.match(shape, start):
        yield number.span()
    elif shape[position - 2] in QUOTES:
        return  # After a quoted key, an unquoted value is `null`, an object or code.
    elif kind == _MAYBE_PERSON:
        if line := _REST_OF_THE_LINE.match(shape, start):
            yield line.span()
    elif kind == "PERSON" and (name := _BARE_NAME.match(shape, start)):
        if name[0].lower().partition(" ")[0] not in lexicon().grammar:
            yield name.span()
    elif (word := _BARE_WORD.match(shape, start)) and not _CODE.fullmatch(word[0]):
        value = word[0].rstrip(".)]}*`")
        in_a_query = shape[position - 1] == "=" and start == position and not shape.startswith(",", word.end())
        is_a_type = re.search(r"(?i)str|secret|pass|key|token|type", value)
        is_own_line = kind == "SECRET" and shape[word.end() : word.end() + 1] in "\r\n" and not is_a_type
        is_a_word = value.isalpha() and (value.lower() in lexicon().english or not (in_a_query or is_own_line))
        if not is_a_word and (kind in ("SECRET", "PERSON") or kind not in _KIND_BY_KEY):
            yield start, start + len(value)


def _is_a_person(key: str, written: str, shape: str) -> bool:
    if written.isascii() or re.search("[A-Za-z]", written):
        return reads_as_a_name(shape)
    # The word lists hold no other script, so the form must do: a few words in title case, or three or four signs.
    letters = written.replace(" ", "")
    has_the_form = (written.istitle() and " " in written) or (OTHER in shape and 2 < len(letters) < 5)
    return letters.isalpha() and len(letters) <= 40 and (has_the_form or key.lower().endswith("name"))


def _fits(kind: str, key: str, value: str) -> bool:
    if kind == "PERSON":
        is_a_phrase = " " in value and any(word in lexicon().grammar for word in value.split() if len(word) > 2)
        return (
            len(value) <= 80
            and value.count(" ") < 6
            and not is_a_phrase
            and not re.search(r"[^A-Za-z\x03'., -]", value)
        )
    if kind == "SECRET":
        if key.lower() in ("token", "tokens", "authorization", "cookie", "cookies"):
            return len(value) >= 16 and bool(re.search("[0-9=]", value))
        if key.lower().endswith(("pin", "pins", "otp")):
            return value.isdigit() and len(value) >= 4
        is_a_description = value.count(" ") > 1 and any(word in lexicon().grammar for word in value.lower().split())
        return "phrase" in key.lower() or not (is_a_description or value.startswith("/"))
    if kind == "STREET_ADDRESS":
        has_number = bool(re.search("[0-9]", value))
        is_worded = bool(re.search(r"[A-Za-z]\.? |[0-9],? [A-Za-z]|\x03", value)) or key[-1] == "2"
        is_a_street = key.lower().endswith("street") and value.istitle()
        return (
            len(value) <= 200
            and not re.search(r"@|://|[{}]|e\.g\.", value)
            and (is_a_street or (has_number and is_worded))
        )
    is_a_description = len(value) > 40 or bool(re.search(r"[a-z]{2} [a-z]{2}", value))
    return not is_a_description and len(digits_of(value)) >= _FEWEST_DIGITS.get(kind, 5)
