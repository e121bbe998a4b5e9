"""A run on the terminal."""

from typing import TYPE_CHECKING

from uaef_pipeline.cli.console import number, print_table, say, styled

if TYPE_CHECKING:
    from uaef_pipeline.model.run import RunSummary

_SHOWN_REJECTIONS = 10


def print_run(run: "RunSummary") -> None:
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
    if run.findings:
        say("Scrubbed: " + ", ".join(f"{count:,} {kind}" for kind, count in run.findings.items()), "dim")
    for missed in run.missed_floors:
        found = "was not scored" if missed.mean is None else f"is {missed.mean:.3f}"
        say(f"{missed.name} {found}; {'your' if missed.set_by_user else 'the default'} floor is {missed.floor:g}.")
    say(
        f"Overall {number(run.overall)}: {'passed' if run.passed else 'not passed'}",
        "green" if run.passed else "yellow",
    )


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
