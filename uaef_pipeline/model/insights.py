"""A model's reading of a run or a comparison. It is opinion, and is kept apart from the statistics."""

from datetime import datetime
from typing import Literal

from pydantic import ConfigDict, Field

from uaef_pipeline.model.base import Model


class Claim(Model):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    text: str = Field(min_length=1, description="One or two plain sentences.")
    cases: list[str] = Field(min_length=1, description="The ids of the cases that show it.")


class RunAnalysis(Model):
    strengths: list[Claim]
    weaknesses: list[Claim]
    likely_causes: list[Claim]
    advice: list[Claim] = Field(description="The most valuable first.")


class ComparisonAnalysis(Model):
    trend: list[Claim]
    causes: list[Claim]
    risks: list[Claim]
    next_steps: list[Claim] = Field(description="The most valuable first.")


class Insights(Model):
    generated: Literal[True] = True
    notice: str
    model: str
    generated_at: datetime
    run_id: str
    baseline: str | None
    subject: str
    """The run's label, or both runs'."""
    sections: dict[str, list[Claim]]
    """The fields of a `RunAnalysis` or, with a baseline, of a `ComparisonAnalysis`."""
