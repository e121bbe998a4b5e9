"""A comparison on the terminal."""

from typing import TYPE_CHECKING

from uaef_pipeline.cli.console import print_table, say, styled

if TYPE_CHECKING:
    from uaef_pipeline.model.comparison import Comparison, MetricComparison

OUTCOME_STYLES = {"pass": "green", "inconclusive": "yellow", "fail": "red"}
_VERDICT_STYLES = {"regression": "red", "improvement": "green", "unchanged": "dim"}


def print_comparison(comparison: "Comparison") -> None:
    say(comparison.headline, f"bold {OUTCOME_STYLES[comparison.outcome]}")
    say()
    by_dimension: dict[str, list[tuple[str, MetricComparison]]] = {}
    for name, change in comparison.metrics.items():
        by_dimension.setdefault(change.dimension, []).append((name, change))
    rows = []
    for dimension, changes in by_dimension.items():
        rows.append([styled(dimension, "dim")])
        rows += [[styled(cell, style) for cell, style in _cells(name, change)] for name, change in changes]
    print_table(["Metric", ">Baseline", ">Candidate", ">Change", ">Worse/better", ">Adj. p", "Verdict"], rows)
    say()
    # The table shows regressions already.
    for reason in comparison.reasons:
        if not reason.endswith("regression."):
            say(reason, OUTCOME_STYLES[comparison.outcome])
    for warning in comparison.warnings:
        say(f"Warning: {warning}", "yellow")
    basis = f"{comparison.paired_cases:,} paired cases" if comparison.paired else "unpaired"
    say(f"Outcome: {comparison.outcome} ({basis})", OUTCOME_STYLES[comparison.outcome])


def _cells(name: str, change: "MetricComparison") -> list[tuple[str, str]]:
    verdict = f"{change.severity or ''} {change.verdict.replace('_', ' ')}".strip()
    p_value = change.p_adjusted
    figures = [
        f"  {name}",
        change.shown(change.baseline),
        change.shown(change.candidate),
        "-" if change.percent is None else f"{change.percent:+.1f}%",
        f"{change.worse}/{change.better}" if change.worse or change.better else "-",
        "-" if p_value is None else "<0.001" if p_value < 0.001 else f"{p_value:.3f}",
    ]
    aside = "" if change.gating or change.verdict == "unchanged" else " (not gating)"
    return [*((figure, "") for figure in figures), (verdict + aside, _VERDICT_STYLES.get(change.verdict, "yellow"))]
