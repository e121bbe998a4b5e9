"""A comparison on the terminal."""

import shutil
from typing import TYPE_CHECKING

from uaef_pipeline.analysis import wording
from uaef_pipeline.cli.console import print_table, say, styled

if TYPE_CHECKING:
    from rich.text import Text

    from uaef_pipeline.model.comparison import Comparison, MetricComparison

OUTCOME_STYLES = {"pass": "green", "inconclusive": "yellow", "fail": "red"}
_TONE_STYLES = {"bad": "red", "good": "green", "doubt": "yellow", "plain": "dim"}
_WIDE = 100


def print_comparison(comparison: "Comparison") -> None:
    from uaef_pipeline.analysis.gate import describe_change

    style, metrics = OUTCOME_STYLES[comparison.outcome], comparison.metrics
    say(comparison.headline, f"bold {style}")
    say()
    if metrics:
        _print_changes(metrics)
    in_table = {describe_change(name, change) for name, change in metrics.items() if change.verdict == "regression"}
    for reason in comparison.reasons:
        if reason not in in_table:
            say(reason, style)
    for warning in comparison.warnings:
        if warning not in in_table:
            say(f"Warning: {warning}", "yellow")
    say(f"Outcome: {comparison.outcome} ({wording.basis(comparison)})", style)


def _print_changes(metrics: dict[str, "MetricComparison"]) -> None:
    rows = [_cells(name, change) for name, change in wording.by_concern(metrics)]
    has_room = shutil.get_terminal_size((_WIDE, 0)).columns >= _WIDE
    headers = [header for header in rows[0] if has_room or header != ">Worse/better"]
    print_table(headers, [[row[header] for header in headers] for row in rows])
    if not all(change.gating for change in metrics.values()):
        say("* outside the gate", "dim")
    say()


def _cells(name: str, change: "MetricComparison") -> dict[str, "str | Text"]:
    verdict = wording.verdict(change) + ("" if change.gating else "*")
    return {
        "Metric": f"{name} ({change.unit})" if change.unit else name,
        ">Before": wording.figure(change.baseline, change.unit),
        ">After": wording.figure(change.candidate, change.unit),
        ">Change": "0" if change.delta == 0 else wording.percent(change.percent),
        ">Worse/better": f"{change.worse:,}/{change.better:,}" if change.worse or change.better else "",
        ">Adj. p": wording.p_value(change.p_adjusted),
        "Verdict": styled(verdict, _TONE_STYLES[wording.tone(change)]),
    }
