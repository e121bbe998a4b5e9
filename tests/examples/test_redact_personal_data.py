import re
import runpy
from pathlib import Path


def test_the_example_replaces_the_person_and_keeps_the_rest(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "redact_personal_data.py"))
    *findings, redacted = re.sub(r"_[0-9a-f]{8}>", ">", capsys.readouterr().out).splitlines()
    assert findings == ["PERSON Ingrid Halvorsen", "MEMBER_ID MB-204817", "EMAIL_ADDRESS ingrid@example.com"]
    assert (
        "<PERSON> <PERSON> (<MEMBER_ID>, <EMAIL_ADDRESS>) wrote to help@shop.example about order 4820193756."
        in redacted
    )
    assert "'user_id': '<PERSON>_<PERSON>_77'" in redacted
