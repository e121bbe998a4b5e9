"""Reads a dataset file, or one row given in Python."""

import csv
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from uaef_pipeline.model.case import Case, CaseTurn, ExpectedCall

EXTENSIONS = (".csv", ".xlsx", ".json", ".jsonl")
READER_VERSION = 1
_ALIASES = {"query": "question", "expected_output": "answer", "tools": "expected_tool_calls"}


def read_cases(path: Path, columns: Mapping[str, str] | None = None) -> list[Case]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [read_ground_truth(row, f"row-{number}") for number, row in enumerate(csv.DictReader(file), 1)]


def read_ground_truth(ground_truth: Any, case_id: str = "case") -> Case:
    if isinstance(ground_truth, Case):
        return ground_truth
    row = {_ALIASES.get(name.lower(), name.lower()): cell for name, cell in ground_truth.items() if cell != ""}
    calls = row.get("expected_tool_calls")
    calls = json.loads(calls) if isinstance(calls, str) else calls
    if calls is not None:
        calls = [ExpectedCall(name=call) if isinstance(call, str) else ExpectedCall(**call) for call in calls]
    turn = CaseTurn(input=row.get("question"), expected_output=row.get("answer"), expected_tool_calls=calls)
    return Case(case_id=row.get("case_id", case_id), turns=[turn])
