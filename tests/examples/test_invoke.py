import shutil
import sys
from pathlib import Path


def test_the_example_agent_gets_every_case_right(workspace, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    shutil.copytree(Path(__file__).parents[2] / "examples/invoke", workspace.root, dirs_exist_ok=True)
    run = workspace.json("invoke", "agent:answer", "--agent-version", "v1", "--dataset", "orders")
    sys.modules.pop("agent")
    assert run["counts"] == {"traces": 3, "cases": 3, "rejected": 0, "unmatched": 0, "missing": 0}
    assert [run["metrics"][name]["mean"] for name in ("parameter_quality", "reference_recall")] == [1, 1]
