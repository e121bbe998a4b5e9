"""Scoring traces in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from uaef_pipeline.adapters import read_object
from uaef_pipeline.analysis.assessment import assess
from uaef_pipeline.datasets import read_ground_truth
from uaef_pipeline.metrics.cases import CaseIndex, Sample
from uaef_pipeline.metrics.catalog import choose_metrics
from uaef_pipeline.model.run import Assessment
from uaef_pipeline.model.score import MetricSpec, Score
from uaef_pipeline.project import Project


@dataclass
class EvaluationResult:
    """One trace's scores, by metric."""

    trace_id: str
    case_id: str
    scores: dict[str, Score]
    specs: dict[str, MetricSpec]
    floors: dict[str, float]

    @cached_property
    def assessment(self) -> Assessment:
        means = {name: (self.specs[name].dimension, score.score) for name, score in self.scores.items()}
        return assess(means, self.floors, errors=any(score.status == "error" for score in self.scores.values()))

    @property
    def overall_score(self) -> float | None:
        return self.assessment.overall

    @property
    def passed(self) -> bool:
        return self.assessment.passed


def evaluate(
    trace: Any,
    ground_truth: Any = None,
    metrics: Sequence[str] | None = None,
    *,
    preset: str | None = None,
    project_dir: str | Path | None = None,
) -> EvaluationResult:
    """Score one conversation, native or canonical. Without a judge this writes nothing and loads no model."""
    project = Project.open(project_dir)
    settings = project.settings.choosing(list(metrics or []), preset)
    canonical = read_object(trace, project)
    sample = CaseIndex().sample(canonical)
    if ground_truth is not None:
        sample = Sample(canonical, read_ground_truth(ground_truth), sample.case_id)
    chosen = choose_metrics(settings, canonical.scores)
    scores = {one.spec.name: one(canonical, sample.case) for one in chosen}
    specs = {one.spec.name: one.spec for one in chosen}
    return EvaluationResult(canonical.trace_id, sample.case_id, scores, specs, settings.thresholds)
