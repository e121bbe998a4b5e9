"""One metric's result, and what identifies the metric that gave it."""

from dataclasses import dataclass
from typing import Literal, Self

from pydantic import Field, JsonValue

from uaef_pipeline.model.base import Model
from uaef_pipeline.model.hashing import content_hash

Status = Literal["scored", "skipped", "error"]
NAME_PATTERN = r"^[^\W\d]\w*$"


@dataclass(slots=True)
class Score:
    """A number in [0, 1], 1 best, with its reason; or the reason why there is none."""

    score: float | None
    reason: str = ""
    value: float | None = None
    """The raw measure behind the score, such as milliseconds."""
    status: Status = "scored"
    evidence: str | None = None
    judge_model: str | None = None
    details: dict[str, JsonValue] | None = None
    turns: dict[int, "Score"] | None = None
    """In a conversation that was scored turn by turn, each turn's own score by its number, from 1."""

    @classmethod
    def skipped(cls, reason: str) -> Self:
        """The metric lacks its inputs."""
        return cls(None, reason, status="skipped")

    @classmethod
    def failed(cls, reason: str) -> Self:
        """The metric could not do its work. This is our failure, never the agent's."""
        return cls(None, reason, status="error")

    @classmethod
    def against_budget(cls, actual: float, budget: float, *, unit: str) -> Self:
        score = 1.0 if actual <= budget else budget / actual
        return cls(score, f"{actual:,.6g} {unit} against a budget of {budget:,.6g}", value=actual)


class MetricSpec(Model):
    """A metric as it was configured. Two runs' scores are comparable when their fingerprints are equal."""

    name: str
    dimension: str
    kind: str
    """`deterministic`, `recorded`, `custom` (a function), `judged` (an LLM) or `decision` (a decision model first)."""
    version: str
    description: str = ""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    judge: str | None = None

    @property
    def fingerprint(self) -> str:
        return content_hash(self.name, self.kind, self.version, self.options, self.judge)
