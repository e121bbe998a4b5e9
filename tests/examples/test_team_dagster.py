import runpy
from pathlib import Path

import dagster as dg

from tests.support.traces import rewarded

EXAMPLE = Path(__file__).parents[2] / "examples" / "team_dagster.py"


def test_the_teams_asset_reads_the_pipelines_runs(workspace):
    workspace.settings(thresholds={"reward": 0.9})
    workspace.publish("v1", rewarded([1]))
    workspace.publish("v2", rewarded([0]))
    example = runpy.run_path(str(EXAMPLE))
    dg.Definitions.validate_loadable(example["defs"])
    (event,) = dg.materialize([example["releasable_versions"]]).get_asset_materialization_events()
    assert event.materialization.metadata["versions"].value == ["v1"]
