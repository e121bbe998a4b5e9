"""Coordinates for the charts that `charts.html` draws."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from uaef_pipeline.model.comparison import MetricComparison

_REACHES = (10, 25, 50, 100)


class Point(NamedTuple):
    x: float
    y: float


class RelativeChange(NamedTuple):
    """In percent of the baseline, with better to the right."""

    change: float
    low: float
    high: float


def along(value: float, low: float = 0, high: float = 1) -> str:
    """A place on an axis as an SVG percentage, which lets a chart take any width without stretching its marks."""
    return f"{100 * min(1.0, max(0.0, (value - low) / (high - low))):.4g}%"


def spoke(index: int, count: int, length: float) -> Point:
    """On a radar whose centre is the origin, clockwise from the top."""
    angle = 2 * math.pi * index / count
    return Point(round(length * math.sin(angle), 1) + 0.0, round(-length * math.cos(angle), 1) + 0.0)


def polygon(values: Sequence[float], radius: float) -> str:
    corners = (spoke(index, len(values), value * radius) for index, value in enumerate(values))
    return " ".join(f"{x:g},{y:g}" for x, y in corners)


def relative_change(metric: MetricComparison) -> RelativeChange | None:
    if not metric.baseline or metric.delta is None:
        return None
    scale = (-100 if metric.lower_is_better else 100) / abs(metric.baseline)
    low, high = sorted(end * scale for end in metric.ci or (metric.delta, metric.delta))
    return RelativeChange(metric.delta * scale, low, high)


def reach(metrics: Iterable[MetricComparison]) -> int:
    """How far the shared axis runs each way, in percent. What lies beyond 100 is drawn as an arrow."""
    ends = [abs(end) for metric in metrics for end in relative_change(metric) or ()]
    return next((one for one in _REACHES if one >= max(ends, default=0)), _REACHES[-1])
