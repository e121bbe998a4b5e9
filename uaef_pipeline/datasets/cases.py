"""Rows become cases: conversations are gathered and ordered, and every case gets a lasting id."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

from pydantic import ValidationError

from uaef_pipeline.datasets import cells
from uaef_pipeline.datasets.grid import Row, Table
from uaef_pipeline.metrics.comparable import comparable_question
from uaef_pipeline.model.case import Case, CaseTurn, derived_case_id
from uaef_pipeline.model.errors import UserError

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class CaseRows:
    """A table whose columns have their roles."""

    table: Table
    roles: Mapping[str, int]

    def cases(self) -> list[Case]:
        conversations = self._conversations()
        cases = [self.case(rows) for rows in conversations]
        _name_unnamed([case for case in cases if not case.case_id])
        first_rows: dict[str, Row] = {}
        for case, (row, *_) in zip(cases, conversations, strict=True):
            if (earlier := first_rows.setdefault(case.case_id, row)) is not row:
                raise UserError(
                    f"{self.table.place(row)}: duplicate case id, already used in {self.table.row_word} "
                    f"{earlier.number}. Give each case its own id, or give the turns of one conversation a "
                    "session_id and a turn_id."
                )
        return cases

    def case(self, rows: list[Row]) -> Case:
        """One conversation. Rows that each have their own id leave it to the session to name the case."""
        rows = self._in_turn_order(rows)
        ids = {case_id for row in rows if (case_id := self._text(row, "case_id"))}
        session_id = self._first(rows, "session_id")
        return Case(
            case_id=ids.pop() if len(ids) == 1 else session_id or "",
            turns=[self._turn(row) for row in rows],
            session_id=session_id,
            tags=list(dict.fromkeys(tag for row in rows for tag in self._read(row, "tags", cells.tags) or [])),
            role=self._first(rows, "role"),
            instructions=self._first(rows, "instructions"),
        )

    def _conversations(self) -> list[list[Row]]:
        groups: dict[tuple[str, str | int], list[Row]] = defaultdict(list)
        for row in self.table.rows:
            if self._text(row, "question") is None:
                place = self.table.place(row, self.roles["question"])
                raise UserError(f"{place}: the question is blank. Fill it in, or remove the row.")
            session_id, case_id, turn_id = (self._text(row, role) for role in ("session_id", "case_id", "turn_id"))
            if session_id:
                groups["session", session_id].append(row)
            elif case_id and turn_id:
                groups["case", case_id].append(row)
            elif turn_id and _turn_order(turn_id)[1:2] > (1,):
                raise UserError(
                    f"{self.table.place(row)}: a later turn without a session_id. Give every turn of a conversation "
                    "the same session_id."
                )
            else:
                groups["row", row.number].append(row)
        return list(groups.values())

    def _in_turn_order(self, rows: list[Row]) -> list[Row]:
        if len(rows) == 1 or self._first(rows, "turn_id") is None:
            return rows
        ordered = sorted((_turn_order(self._text(row, "turn_id") or ""), row) for row in rows)
        for (order, row), (next_order, next_row) in pairwise(ordered):
            if order == ("",):
                place = self.table.place(row, self.roles["turn_id"])
                raise UserError(f"{place}: blank, but other turns of this conversation have one. Fill it in.")
            if order == next_order:
                raise UserError(
                    f"{self.table.place(next_row, self.roles['turn_id'])}: duplicate turn, already used in "
                    f"{self.table.row_word} {row.number} of the same conversation. Give each turn its own number."
                )
        return [row for _, row in ordered]

    def _turn(self, row: Row) -> CaseTurn:
        self._read(row, "expected_arguments", cells.check_only_arguments)
        calls = self._read(row, "expected_tool_calls", cells.expected_calls)
        if named := calls:
            calls = self._read(row, "expected_arguments", lambda cell: cells.with_arguments(named, cell)) or named
        return CaseTurn(
            input=self._read(row, "question", cells.question),
            expected_output=self._text(row, "answer"),
            context=self._read(row, "context", cells.passages),
            expected_tool_calls=calls,
            turn_id=self._text(row, "turn_id"),
        )

    def _first(self, rows: list[Row], role: str) -> str | None:
        return next((text for row in rows if (text := self._text(row, role))), None)

    def _text(self, row: Row, role: str) -> str | None:
        return self._read(row, role, cells.plain_text) if role in self.roles else None

    def _read(self, row: Row, role: str, meaning: Callable[[str], _Value]) -> _Value | None:
        column = self.roles.get(role)
        if column is None or not row.cells[column]:
            return None
        try:
            return meaning(row.cells[column])
        except ValidationError:
            raise UserError(f"{self.table.place(row, column)}: nested too deeply to read. Simplify it.") from None
        except ValueError as error:
            raise UserError(f"{self.table.place(row, column)}: {error}") from None


def _turn_order(turn_id: str) -> tuple[str | float, ...]:
    """Texts and numbers by turns, so that `turn 10` comes after `turn 2`."""
    parts = re.split(r"(\d+(?:\.\d+)?)", turn_id.casefold())
    return tuple(float(part) if index % 2 else part.strip() for index, part in enumerate(parts))


def _name_unnamed(cases: list[Case]) -> None:
    """Ids follow the question, not the row, so that runs still pair after rows are moved, added or corrected.

    Rows that ask the same are told apart by what they expect, and exact copies by counting them.
    """
    questions = [comparable_question(case.turns[0].input or "") for case in cases]
    asked, copies = Counter(questions), Counter[str]()
    for case, question in zip(cases, questions, strict=True):
        identity = question if asked[question] == 1 else f"{question}\0{case.model_dump_json(exclude_defaults=True)}"
        copies[identity] += 1
        case.case_id = derived_case_id(identity if copies[identity] == 1 else f"{identity}\0{copies[identity]}")
