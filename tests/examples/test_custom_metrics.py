import shutil
from pathlib import Path

import yaml

from tests.support.judges import ScriptedJudges, verdict

EXAMPLE = Path(__file__).parents[2] / "examples" / "custom_metrics"


def test_the_example_runs_without_a_judge_and_gains_its_rubric_with_one(workspace):
    shutil.copytree(EXAMPLE, workspace.root, dirs_exist_ok=True)
    found = workspace.publish("v1", workspace.root / "traces.jsonl").metrics
    assert (found["brevity"].mean, found["looks_before_refunding"].mean, "next_step" in found) == (1, 0.5, False)
    with ScriptedJudges() as judges:
        judges.judge = lambda text: verdict(
            2, "I have refunded order 8" if "order 8" in text else "Order 9 is refunded."
        )
        workspace.settings(**yaml.safe_load((EXAMPLE / "uaef.yaml").read_text()), judge=judges.judge_settings)
        assert workspace.publish("v1", workspace.root / "traces.jsonl").metrics["next_step"].mean == 0.5
