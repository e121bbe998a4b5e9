"""A trace with its case. What several metrics need of the pair is worked out once."""

import hashlib
from dataclasses import dataclass, field

from pydantic_core import to_json

from uaef_pipeline.metrics.units import Unit, units_of
from uaef_pipeline.model.case import Case
from uaef_pipeline.model.trace import AgentTrace


@dataclass(slots=True)
class Sample:
    trace: AgentTrace
    case: Case | None
    case_id: str
    """The case's id, else the trace's own, else one made from its first question, so that versions still pair up."""
    _units: dict[tuple[bool, bool], list[Unit]] = field(default_factory=dict, init=False)
    _expectations: dict[tuple[str, ...], str] = field(default_factory=dict, init=False)

    @property
    def is_from_dataset(self) -> bool:
        """Whether a dataset has its case, and not only the trace itself."""
        return self.case is not None and self.case is not self.trace.case

    def units(self, *, per_turn: bool, labelled: bool) -> list[Unit]:
        if (per_turn, labelled) not in self._units:
            self._units[per_turn, labelled] = units_of(self.trace, self.case, per_turn=per_turn, labelled=labelled)
        return self._units[per_turn, labelled]

    def expectation(self, fields: tuple[str, ...]) -> str | None:
        """A digest that changes when these fields of the case do.

        A metric that names no field still depends on expectations that came with the trace: a benchmark's reward for
        another revision of a task is the reward of another task.
        """
        case = self.case if fields else self.trace.case
        if case is not None and fields not in self._expectations:
            self._expectations[fields] = _digest(case, fields or ("expected_tool_calls",))
        return self._expectations.get(fields)


def _digest(case: Case, fields: tuple[str, ...]) -> str:
    stated: list[object] = []
    for turn in case.turns:
        if "expected_output" in fields:
            stated.append(turn.reference_words)
        if "context" in fields:
            stated.append(turn.context_digest)
        if "expected_tool_calls" in fields:
            calls = turn.expected_tool_calls
            stated.append(calls and [(c.name, c.partial, c.digests and sorted(c.digests.items())) for c in calls])
    return hashlib.blake2b(to_json(stated), digest_size=8).hexdigest()
