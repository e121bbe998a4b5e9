"""comparisons: a run against its baseline, stored with its report."""

from collections.abc import Sequence

from uaef_pipeline.model.comparison import Comparison
from uaef_pipeline.model.run import Run, RunSummary
from uaef_pipeline.project import Project


def baseline_for(project: Project, run: RunSummary) -> Run | None:
    """The baseline of the run's experiment, unless that is the run itself."""
    baseline = project.store.runs.experiment(run.experiment).baseline
    return project.store.runs.get(baseline) if baseline and baseline != run.run_id else None


def compare_pair(project: Project, baseline: Run, candidate: Run, pooled: Sequence[Run] = ()) -> Comparison:
    """Under the project's settings of today. `pooled` are further baseline runs, for live traffic."""
    from uaef_pipeline.analysis.compare import compare
    from uaef_pipeline.store.contents import RunContents

    store = project.store
    baselines = [RunContents(store, run) for run in (baseline, *pooled)]
    return compare(baselines, RunContents(store, candidate), project.settings, _calibrated(project, candidate))


def _calibrated(project: Project, run: Run) -> set[str]:
    from uaef_pipeline.analysis.calibration_records import calibration_for

    specs = (scores.spec for scores in run.scores.values() if scores.spec.kind == "decision")
    return {spec.name for spec in specs if (found := calibration_for(project.store, spec)) and found.is_current}


def compare_and_store(project: Project, baseline: Run, candidate: Run, pooled: Sequence[Run] = ()) -> Comparison:
    from uaef_pipeline.stages.report import store_comparison_report

    comparison = compare_pair(project, baseline, candidate, pooled)
    store_comparison_report(project, comparison)
    project.store.documents.put(_key(candidate.run_id, baseline.run_id), comparison)
    return comparison


def stored_comparison(project: Project, run: RunSummary, baseline_id: str | None = None) -> Comparison | None:
    """With the named run, else with the baseline of the run's experiment."""
    baseline_id = baseline_id or project.store.runs.experiment(run.experiment).baseline
    return project.store.documents.get(_key(run.run_id, baseline_id), Comparison) if baseline_id else None


def _key(candidate_id: str, baseline_id: str) -> str:
    return f"comparisons/{candidate_id}/{baseline_id}.json"
