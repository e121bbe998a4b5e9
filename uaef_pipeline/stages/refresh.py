"""Stores again the reports and comparisons that went with the runs which an erasure replaced."""

from uaef_pipeline.model.comparison import Comparison
from uaef_pipeline.project import Project
from uaef_pipeline.stages.compare import compare_and_store
from uaef_pipeline.stages.report import store_run_report
from uaef_pipeline.store.attachments import results_naming
from uaef_pipeline.store.store import Store


def comparisons_naming(store: Store, run_ids: set[str]) -> list[Comparison]:
    keys = [key for key in results_naming(store, run_ids) if key.startswith("comparisons/")] if run_ids else []
    return [comparison for key in keys if (comparison := store.documents.get(key, Comparison))]


def store_results_again(project: Project, successors: dict[str, str | None], comparisons: list[Comparison]) -> None:
    runs = project.store.runs
    for run_id in filter(None, successors.values()):
        store_run_report(project, runs.get(run_id))
    for old in comparisons:
        candidate, baseline, *pooled = (
            runs.find(successors.get(run_id, run_id) or "")
            for run_id in (old.candidate, old.baseline, *getattr(old, "pooled", []))
        )
        if candidate and baseline:
            compare_and_store(project, baseline, candidate, [run for run in pooled if run])
