"""The assets that follow a published run: its report, and its comparison with the baseline."""

import dagster as dg

from uaef_pipeline.assets.layout import Layout
from uaef_pipeline.assets.step import Events, Step, define_step
from uaef_pipeline.model.hashing import content_hash
from uaef_pipeline.stages.compare import baseline_for, compare_and_store
from uaef_pipeline.stages.plan import load_plan
from uaef_pipeline.stages.report import store_run_report


def _reports(step: Step) -> Events:
    run = step.project.store.runs.get(step.upstream("experiment_records"))
    yield step.result("reports", run.run_id, report=dg.MetadataValue.path(store_run_report(step.project, run)))


def _comparisons(step: Step) -> Events:
    runs = step.project.store.runs
    run = runs.get(step.upstream("experiment_records"))
    chosen = load_plan(step.project, step.upstream("raw_traces"))[1].request.baseline
    baseline = runs.get(chosen) if chosen else baseline_for(step.project, run)
    if baseline is None or baseline.run_id == run.run_id:
        yield step.result("comparisons", run.run_id, outcome="This run is the baseline.")
        return
    comparison = compare_and_store(step.project, baseline, run)
    yield step.result(
        "comparisons",
        content_hash(comparison),
        outcome=comparison.outcome,
        headline=comparison.headline,
        baseline=comparison.baseline,
        regressions=comparison.regressions,
    )


def result_assets(layout: Layout) -> list[dg.AssetsDefinition]:
    reports = layout.spec("reports", "The run's statistical report, as one HTML file.", ["experiment_records"])
    comparisons = layout.spec(
        "comparisons",
        "The run against its baseline: verdicts, the gate's outcome and a report.",
        ["experiment_records"],
    )
    return [define_step(layout, [reports], _reports), define_step(layout, [comparisons], _comparisons)]
