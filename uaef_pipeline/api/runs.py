"""Evaluating files, and browsing the runs that were stored."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from uaef_pipeline.model.plan import RunRequest
from uaef_pipeline.model.run import Experiment, Run, RunSummary
from uaef_pipeline.project import Project

Folder = str | Path | None


def run(
    *paths: str | Path,
    agent_version: str,
    dataset: str | Path | None = None,
    metrics: Sequence[str] | None = None,
    preset: str | None = None,
    commit: str | None = None,
    design: str | Path | None = None,
    experiment: str | None = None,
    objective: str | None = None,
    format: str | None = None,
    columns: Mapping[str, str] | None = None,
    baseline: str | None = None,
    project_dir: Folder = None,
) -> Run:
    """Evaluate files, folders or, with no path, the landing zone, and store the run. This is `uaef run`."""
    from uaef_pipeline.stages.plan import name_dataset

    project = Project.open(project_dir)
    dataset_name, dataset_path = name_dataset(dataset)
    request = RunRequest(
        agent_version=agent_version,
        dataset=dataset_name,
        dataset_path=dataset_path,
        paths=[str(path) if str(path).startswith("s3://") else str(Path(path).absolute()) for path in paths],
        metrics=list(metrics) if metrics else None,
        preset=preset,
        commit=commit,
        design=str(Path(design).absolute()) if design else None,
        experiment=experiment,
        objective=objective,
        format=format,
        columns=dict(columns or {}),
        baseline=baseline,
    )
    return run_request(project, request)


def run_request(project: Project, request: RunRequest) -> Run:
    from uaef_pipeline.stages.plan import check_request

    check_request(request)
    from uaef_pipeline.assets.pipeline import materialize

    return materialize(project, request)


def list_runs(
    *,
    experiment: str | None = None,
    agent_version: str | None = None,
    dataset: str | None = None,
    project_dir: Folder = None,
) -> list[RunSummary]:
    """The stored runs, the most current first."""
    return [
        one
        for one in Project.open(project_dir).store.runs.summaries()
        if experiment in (None, one.experiment)
        and agent_version in (None, one.agent_version)
        and dataset in (None, one.dataset)
    ]


def get_run(reference: str, *, project_dir: Folder = None) -> Run:
    """By id, or `AGENT_VERSION/DATASET` for that pair's current run."""
    return Project.open(project_dir).store.runs.get(reference)


def set_baseline(reference: str, *, project_dir: Folder = None) -> Experiment:
    """Make the run the one that the others of its experiment are compared with."""
    runs = Project.open(project_dir).store.runs
    return runs.set_baseline(runs.get(reference))
