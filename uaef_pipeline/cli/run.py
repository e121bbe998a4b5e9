"""`uaef run`."""

from typing import TYPE_CHECKING, Annotated

import typer

from uaef_pipeline.cli import options
from uaef_pipeline.cli.comparison_view import OUTCOME_STYLES
from uaef_pipeline.cli.console import GATE_EXITS, NOT_CONCLUSIVE, AsJson, print_json, progress_bars, say
from uaef_pipeline.cli.judging_view import print_estimate
from uaef_pipeline.cli.run_view import print_aftermath, print_run

if TYPE_CHECKING:
    from uaef_pipeline.model.run import Run


def run(
    agent_version: options.AgentVersion,
    paths: Annotated[
        list[str] | None, typer.Argument(help="Files, folders or s3:// prefixes; by default the landing zone.")
    ] = None,
    dataset: options.Dataset = None,
    metrics: options.Metrics = None,
    preset: options.Preset = None,
    commit: options.Commit = None,
    design: options.Design = None,
    experiment: options.ExperimentName = None,
    objective: options.Objective = None,
    format: options.Format = None,
    columns: options.Columns = None,
    baseline: options.Baseline = None,
    gate: options.Gate = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what judging would take and cost.")] = False,
    as_json: AsJson = False,
) -> None:
    """Evaluate one agent version's traces, and compare them with the baseline."""
    from uaef_pipeline.api import runs

    baseline = pin_baseline(baseline)
    chosen = runs.RunOptions(
        metrics=options.split_names(metrics),
        preset=preset,
        commit=commit,
        design=design,
        experiment=experiment,
        objective=objective,
        format=format,
        columns=options.column_roles(columns),
        baseline=baseline,
    )
    if dry_run:
        with progress_bars():
            estimate = runs.estimate_run(*paths or [], agent_version=agent_version, dataset=dataset, **chosen)
        (print_json if as_json else print_estimate)(estimate)
        return
    if gate:
        check_gate(dataset=dataset, experiment=experiment, baseline=baseline)
    with progress_bars():
        published = runs.run(*paths or [], agent_version=agent_version, dataset=dataset, **chosen)
    finish_run(published, baseline=baseline, gate=gate, as_json=as_json)


def pin_baseline(reference: str | None) -> str | None:
    """Its id, since VERSION/DATASET may mean the new run once that is published."""
    from uaef_pipeline.api.runs import get_run

    return reference and get_run(reference).run_id


def check_gate(*, dataset: str | None, experiment: str | None, baseline: str | None) -> None:
    from uaef_pipeline.api.compare import require_gate
    from uaef_pipeline.stages.plan import name_dataset

    require_gate(experiment or name_dataset(dataset)[0], baseline)


def finish_run(published: "Run", *, baseline: str | None, gate: bool, as_json: bool) -> None:
    """Print a new run with its comparison, and exit with the code that it earns."""
    from uaef_pipeline.api.compare import gate_run
    from uaef_pipeline.api.runs import get_comparison

    comparison = get_comparison(published, baseline)
    outcome, reasons = gate_run(published, comparison, baseline=baseline) if gate else ("pass", [])
    if as_json:
        decision = {"gate": {"outcome": outcome, "reasons": reasons}} if gate else {}
        print_json({**dict(published.summary()), "comparison": comparison, **decision})
    else:
        print_run(published)
        print_aftermath(published, comparison)
        if gate:
            for reason in reasons if outcome == "inconclusive" and not comparison else []:
                say(reason)
            say(f"Gate: {outcome}", f"bold {OUTCOME_STYLES[outcome]}")
    raise typer.Exit(GATE_EXITS[outcome] or (0 if published.is_conclusive else NOT_CONCLUSIVE))
