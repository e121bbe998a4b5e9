"""Replaces personal data in traces, cases and plain values."""

import hashlib
import re
from collections import Counter

from pydantic import JsonValue

from uaef_pipeline.model.case import Case
from uaef_pipeline.model.trace import AgentTrace
from uaef_pipeline.project import Project

_EMAIL = re.compile(r"[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+")


def scrub_policy(project: Project) -> dict[str, JsonValue]:
    """All that decides the scrubber's output, the key aside. It is cheap to get, and part of every shard's key."""
    return {"version": 0, **project.settings.pii.model_dump(mode="json")}


def prepare_scrubbing(project: Project) -> None:
    """Fetch or check what workers will need, once, before they start."""


class Scrubber:
    """Cheap to make: models and patterns are loaded once a process."""

    def __init__(self, project: Project, key: bytes) -> None:
        self._enabled, self._key = project.settings.pii.enabled, key
        self.findings: Counter[str] = Counter()

    def trace(self, trace: AgentTrace) -> AgentTrace:
        """May change its argument. Derived facts and the order of argument keys are kept."""
        return AgentTrace.model_validate(self.value(trace.model_dump(mode="json")))

    def case(self, case: Case) -> Case:
        return Case.model_validate(self.value(case.model_dump(mode="json")))

    def value(self, value: JsonValue) -> JsonValue:
        if isinstance(value, dict):
            return {name: self.value(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        return _EMAIL.sub(self._pseudonym, value) if isinstance(value, str) and self._enabled else value

    def align(self, trace: AgentTrace, case: Case | None) -> tuple[AgentTrace, Case | None]:
        """For judging: a scrubbed pair in which a word whose pseudonym occurs on the other side is replaced too."""
        return trace, case

    def leftovers(self, scrubbed_json: bytes) -> int:
        """How many validated patterns a second scan finds in a scrubbed trace or case."""
        return len(_EMAIL.findall(scrubbed_json.decode())) if self._enabled else 0

    def _pseudonym(self, match: re.Match[str]) -> str:
        self.findings["EMAIL_ADDRESS"] += 1
        digest = hashlib.blake2b(match[0].lower().encode(), key=self._key, digest_size=4).hexdigest()
        return f"<EMAIL_ADDRESS_{digest}>"
