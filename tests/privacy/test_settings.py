import pytest
import spacy

from uaef_pipeline import PIIDetector
from uaef_pipeline.model.errors import UserError

OWN_RECOGNIZER = """
from presidio_analyzer import Pattern, PatternRecognizer

badges = PatternRecognizer("BADGE", patterns=[Pattern("badge", r"B\\d{4}", 0.1)], context=["badge"])
"""


def test_own_patterns_leave_pseudonyms_and_json_whole(kinds_only):
    text = '{"a":"MB-1,x","b":"kim@example.org"}'
    assert (
        kinds_only(text, patterns={"MEMBER": r"MB-\S+", "HEX": "[0-9a-f]{8}"})
        == '{"a":"<MEMBER>","b":"<EMAIL_ADDRESS>"}'
    )


def test_own_keys_match_in_any_style(kinds_only):
    text = '{"memberNo": 4417, "no": 4417} Member no: K7x'
    assert kinds_only(text, keys={"member_no": "MEMBER"}) == '{"memberNo": "<MEMBER>", "no": 4417} Member no: <MEMBER>'


def test_an_allowed_value_stays_but_does_not_shield_a_longer_one(kinds_only):
    text = "Morgan Stanley, HELP@shop.example, self.help@shop.example"
    redacted = kinds_only(text, names=True, allow=["morgan stanley", "help@shop.example"])
    assert redacted == "Morgan Stanley, HELP@shop.example, <EMAIL_ADDRESS>"


def test_presidio_recognizers_are_predefined_or_the_projects_own(workspace):
    workspace.write("own.py", OWN_RECOGNIZER)
    workspace.settings(pii={"names": False, "recognizers": ["MacAddressRecognizer", "own.py:badges"]})
    text = "Gate B1234. " + "x " * 2000 + "00:1A:2B:3C:4D:5E and badge B5678"
    found = [(text[start:end], kind) for start, end, kind in PIIDetector().detect(text)]
    assert found == [("00:1A:2B:3C:4D:5E", "MAC_ADDRESS"), ("B5678", "BADGE")]


def test_a_spacy_model_finds_the_names(tmp_path, kinds_only):
    german = spacy.blank("de")
    german.add_pipe("entity_ruler").add_patterns(
        [{"label": "PER", "pattern": "Zwölfer"}, {"label": "LOC", "pattern": "Ulm"}]
    )
    german.to_disk(tmp_path / "german")
    redacted = kinds_only("Die Bestellung von Zwölfer ist in Ulm.", names=True, spacy_model=tmp_path / "german")
    assert redacted == "Die Bestellung von <PERSON> ist in Ulm."


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"patterns": {"MEMBER": "(?<=a)b"}}, "the pattern of MEMBER is not valid RE2"),
        ({"patterns": {"MEMBER": "a*"}}, "matches empty text"),
        ({"recognizers": ["UsNpiRecogniser"]}, "Did you mean UsNpiRecognizer"),
        ({"recognizers": ["absent.py:Own"]}, "absent.py was not found"),
        ({"spacy_model": "de_absent"}, "de_absent is not installed"),
        ({"alow": []}, "pii.alow: unknown key"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(UserError, match=message):
        PIIDetector(**settings)
