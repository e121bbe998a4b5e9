"""A run on the terminal."""

from typing import TYPE_CHECKING

from uaef_pipeline.cli.comparison_view import print_comparison
from uaef_pipeline.cli.console import number, print_table, say, styled
from uaef_pipeline.cli.judging_view import print_judging

if TYPE_CHECKING:
    from uaef_pipeline.model.comparison import Comparison
    from uaef_pipeline.model.run import Run, RunSummary

_SHOWN_REJECTIONS = 10


def print_run(run: "RunSummary") -> None:
    from uaef_pipeline.analysis.gate import describe_floor

    counts = run.counts
    commit = f", commit {run.git_commit[:10]}" if run.git_commit else ""
    say(f"{run.label}: {counts.traces:,} traces of {counts.cases:,} cases (run {run.run_id}{commit})", "bold")
    say()
    measured = {name: metric for name, metric in run.metrics.items() if metric.scored or metric.errors}
    rows = [
        [
            metric.dimension,
            name,
            number(metric.mean),
            f"{metric.ci[0]:.2f} to {metric.ci[1]:.2f}" if metric.ci else "-",
            f"{metric.scored:,}",
            f"{metric.skipped:,}" if metric.skipped else "",
            styled(f"{metric.errors:,}" if metric.errors else "", "red"),
        ]
        for name, metric in measured.items()
    ]
    if rows:
        print_table(["Dimension", "Metric", ">Mean", "95% interval", ">Scored", ">Skipped", ">Errors"], rows)  # type: ignore[arg-type]
        say()
    for name, metric in measured.items():
        if metric.dimension == "recorded" and len(metric.pass_hat_k or {}) > 1:
            say(f"{name}: " + ", ".join(f"pass^{k} {value:.3f}" for k, value in (metric.pass_hat_k or {}).items()))
    _print_gaps(run)
    print_judging(run)
    if run.findings:
        say("Scrubbed: " + ", ".join(f"{count:,} {kind}" for kind, count in run.findings.items()), "dim")
    for missed in run.missed_floors:
        say(describe_floor(missed))
    say(
        f"Overall {number(run.overall)}: {'passed' if run.passed else 'not passed'}",
        "green" if run.passed else "yellow",
    )


def print_aftermath(run: "Run", comparison: "Comparison | None") -> None:
    """What followed the run: its comparison with the baseline, and where its report is."""
    from uaef_pipeline.api.runs import report_location

    if comparison:
        say()
        print_comparison(comparison)
    say(f"Report: {report_location(run, comparison)}")


def _print_gaps(run: "RunSummary") -> None:
    unscored: dict[str | None, list[str]] = {}
    for name, metric in run.metrics.items():
        if metric.errors:
            say(f"{name} has {metric.errors:,} errors: {metric.unscored_reason}", "red")
        elif not metric.scored:
            unscored.setdefault(metric.unscored_reason, []).append(name)
    for reason, names in unscored.items():
        say(f"Skipped {', '.join(names)}: {reason}.", "dim")
    counts = run.counts
    if counts.unmatched or counts.missing:
        say(f"Traces with no dataset row: {counts.unmatched:,}. Cases with no trace: {counts.missing:,}.", "yellow")
    for rejection in run.rejections[:_SHOWN_REJECTIONS]:
        say(f"Rejected {rejection.path}, line {rejection.line}: {rejection.reason}", "red")
    if counts.rejected > _SHOWN_REJECTIONS:
        say(f"{counts.rejected:,} records were rejected in all; --json lists the first thousand.", "red")
