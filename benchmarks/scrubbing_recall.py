"""Recall and precision on labelled texts, beside stock Presidio.

    python benchmarks/scrubbing_recall.py LABELLED.jsonl --stock-python STOCK/bin/python

Each line is {"text", "spans": [{"start", "end", "type"}]}. A span is recalled only if findings, of any kind, cover
all its letters and digits. A name finding is right if it overlaps a labelled name.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

from scrubbing import run_stock

from uaef_pipeline import PIIDetector

KINDS = (
    "PERSON",
    "PHONE_NUMBER",
    "STREET_ADDRESS",
    "EMAIL_ADDRESS",
    "CREDIT_CARD",
    "IBAN_CODE",
    "US_SSN",
    "IP_ADDRESS",
)


def measure(records: list[dict], findings: list[list[tuple[int, int, str]]]) -> dict[str, str]:
    hits: dict[str, Counter[bool]] = {name: Counter() for name in (*KINDS, "name precision", "other text replaced")}
    for record, found in zip(records, findings, strict=True):
        text, spans = record["text"], record["spans"]
        covered = {place for start, end, _ in found for place in range(start, end)}
        letters = {place for place, character in enumerate(text) if character.isalnum()}
        unlabelled = set(letters)
        for span in spans:
            labelled = letters.intersection(range(span["start"], span["end"]))
            unlabelled -= labelled
            if span["type"] in KINDS:
                hits[span["type"]][labelled <= covered] += 1
        people = [span for span in spans if span["type"] == "PERSON"]
        hits["name precision"].update(
            any(one["start"] < end and start < one["end"] for one in people)
            for start, end, kind in found
            if kind == "PERSON"
        )
        hits["other text replaced"].update(place in covered for place in unlabelled)
    return {name: f"{one[True] / one.total():.3f} of {one.total()}" for name, one in hits.items() if one}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("labelled", type=Path)
    parser.add_argument("--stock-python", type=Path, help="a Python that has presidio-analyzer and en_core_web_lg")
    arguments = parser.parse_args()
    records = [json.loads(line) for line in arguments.labelled.read_text(encoding="utf-8").split("\n") if line]
    texts, detector = [record["text"] for record in records], PIIDetector()
    ours = measure(records, [list(detector.detect(text)) for text in texts])
    stock = (
        measure(records, run_stock(arguments.stock_python, [texts])[0]["findings"]) if arguments.stock_python else {}
    )
    print(f"{'':22}{'uaef':18}stock")
    for name, value in ours.items():
        print(f"{name:22}{value:18}{stock.get(name, '-')}")


if __name__ == "__main__":
    main()
