"""What judging took, and what it would take."""

from pydantic import Field

from uaef_pipeline.model.base import Model

GOOD_FROM = 0.5
"""Where one score must count as good or bad, this is the line."""


class ServiceUsage(Model):
    calls: int = 0
    """Every request that was sent, retries included."""
    failures: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    """None when the model has no known price."""


class CascadeReport(Model):
    """Over all of a run's screened answers, whether they were cached or not."""

    screened: int
    escalated: int
    by_reason: dict[str, int]
    escalation_rate: float
    agreement: float | None
    """Of the answers that both models gave, the share on the same side of 0.5."""
    audit_agreement: float | None
    """The same for the random audit alone, which is the one that speaks for the accepted answers."""
    llm_calls_saved: int
    saved_usd: float | None
    """The estimated price of those calls, less the decision model's. None unless both prices are known."""


class JudgingUsage(Model):
    calls: int
    cache_hits: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    """None when a service that was called has no known price."""
    services: dict[str, ServiceUsage]
    cascade: CascadeReport | None = None


class Estimate(Model):
    """What a run would ask for. Re-asks and retries come on top."""

    traces: int
    judged_metrics: list[str]
    calls: int
    most_calls: int
    """If the cascade escalated every answer that is not known yet."""
    cache_hits: int
    input_tokens: int
    cost_usd: float | None
    most_cost_usd: float | None
    services: dict[str, ServiceUsage]
    open_ended: list[str] = Field(default_factory=list)
    """Other libraries' metrics, whose later calls depend on replies. Only their first calls are counted."""
    within_budget: bool
    baselines: dict[str, "Estimate"] = Field(default_factory=dict)
    """By label, the baselines that would be judged again to stay comparable. They may share verdicts with the run."""
