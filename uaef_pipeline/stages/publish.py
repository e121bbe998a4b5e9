"""experiment_records: commits the run, last of all, with one put-if-absent object."""

import platform
from datetime import UTC, datetime
from importlib.metadata import version

from uaef_pipeline.analysis.assessment import assess
from uaef_pipeline.model.hashing import content_hash
from uaef_pipeline.model.run import Run
from uaef_pipeline.project import Project
from uaef_pipeline.stages.manifests import ScoresManifest
from uaef_pipeline.stages.plan import load_plan
from uaef_pipeline.store.runs import RUN_ID_LENGTH

_RECORDED_PACKAGES = (
    "uaef-pipeline dagster great-expectations presidio-analyzer onnxruntime pyarrow pydantic numpy scipy "
    "jsonschema genai-prices"
)


def publish_run(project: Project, manifest: ScoresManifest) -> Run:
    project, plan = load_plan(project, manifest.plan)
    request, settings, traces = plan.request, plan.settings, manifest.traces
    identity = content_hash(
        (request.agent_version, request.dataset, plan.experiment),
        sorted(source.sha256 for source in traces.sources),
        manifest.cases and (manifest.cases.source.sha256, request.columns),
        (settings.config_hash, traces.scrub_policy),
        plan.agent,
        {name: scores.spec.fingerprint for name, scores in manifest.scores.items()},
        manifest.digest,
    )
    means = {name: (summary.dimension, summary.mean) for name, summary in manifest.summaries.items()}
    assessment = assess(means, settings.thresholds, errors=any(one.errors for one in manifest.summaries.values()))
    run = Run(
        run_id=identity[:RUN_ID_LENGTH],
        agent_version=request.agent_version,
        dataset=request.dataset,
        experiment=plan.experiment,
        created_at=datetime.now(UTC),
        git_commit=plan.agent.git_commit,
        project_commit=plan.project_commit,
        project_dirty=plan.project_dirty,
        config_hash=settings.config_hash,
        framework=plan.agent.framework or max(traces.adapters, key=traces.adapters.__getitem__),
        supersedes=request.from_run,
        **dict(assessment),
        counts=manifest.counts,
        rejections=traces.rejections,
        metrics=manifest.summaries,
        findings=traces.findings,
        judging=manifest.judging,
        config=settings.snapshot(),
        agent=plan.agent,
        packages={"python": platform.python_version()} | {name: version(name) for name in _RECORDED_PACKAGES.split()},
        traces=traces,
        cases=manifest.cases,
        scores=manifest.scores,
        has_case_ids=manifest.has_case_ids,
    )
    if request.objective:
        project.store.runs.set_objective(plan.experiment, request.objective)
    return project.store.runs.publish(run)
