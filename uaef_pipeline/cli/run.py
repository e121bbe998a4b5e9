"""`uaef run`."""

from typing import TYPE_CHECKING, Annotated

import typer

from uaef_pipeline.cli import options
from uaef_pipeline.cli.console import NOT_CONCLUSIVE, AsJson, print_json, progress_bars
from uaef_pipeline.cli.run_view import print_run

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
    as_json: AsJson = False,
) -> None:
    """Evaluate one agent version's traces, and compare them with the baseline."""
    from uaef_pipeline.api import runs

    with progress_bars():
        published = runs.run(
            *paths or [],
            agent_version=agent_version,
            dataset=dataset,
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
    finish_run(published, baseline=baseline, gate=gate, as_json=as_json)


def finish_run(published: "Run", *, baseline: str | None, gate: bool, as_json: bool) -> None:
    """Print a new run, and exit with the code that it earns."""
    if as_json:
        print_json(published.summary())
    else:
        print_run(published)
    raise typer.Exit(0 if published.is_conclusive else NOT_CONCLUSIVE)
