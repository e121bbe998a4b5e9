"""The assets as one job, and running that job in this process."""

from pathlib import Path

import dagster as dg

from uaef_pipeline.assets.evaluation import evaluation_assets, run_config
from uaef_pipeline.assets.layout import Layout
from uaef_pipeline.assets.results import result_assets
from uaef_pipeline.model.plan import RunRequest
from uaef_pipeline.model.run import Run
from uaef_pipeline.project import Project
from uaef_pipeline.resources.instance import open_instance
from uaef_pipeline.resources.project import ProjectResource

JOB = "evaluate"


def pipeline_definitions(folder: Path, layout: Layout) -> dg.Definitions:
    assets = [*evaluation_assets(layout), *result_assets(layout)]
    job = dg.define_asset_job(
        layout.name(JOB),
        selection=assets,
        description="Evaluates one agent version on one dataset.",
        executor_def=dg.in_process_executor,  # The stages bring their own workers.
    )
    return dg.Definitions(
        assets=assets, jobs=[job], resources={layout.resource_key: ProjectResource(folder=str(folder))}
    )


def materialize(project: Project, request: RunRequest) -> Run:
    """Run the real assets against the project's Dagster instance, so that the run shows in its UI."""
    layout = Layout()
    job = pipeline_definitions(project.root, layout).resolve_job_def(layout.name(JOB))
    quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
    with open_instance(project) as instance:
        partition = layout.add_partition(instance, request.agent_version, request.dataset)
        result = job.execute_in_process(run_config(layout, request) | quiet, instance, partition)
    (record,) = result.asset_materializations_for_node(layout.name("experiment_records"))
    return project.store.runs.get(str(record.metadata["run_id"].value))
