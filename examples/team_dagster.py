"""The pipeline inside a team's own Dagster definitions.

In a project folder: dagster dev -f path/to/team_dagster.py
"""

import dagster as dg

from uaef_pipeline import list_runs
from uaef_pipeline.definitions import build_definitions


@dg.asset(deps=[["evals", "experiment_records"]])
def releasable_versions() -> dg.MaterializeResult[None]:
    """The agent versions whose current runs all passed."""
    current = {run.label: run for run in reversed(list_runs())}.values()
    versions = {run.agent_version for run in current} - {run.agent_version for run in current if not run.passed}
    return dg.MaterializeResult(metadata={"versions": sorted(versions)})


defs = dg.Definitions.merge(dg.Definitions(assets=[releasable_versions]), build_definitions(key_prefix="evals"))
