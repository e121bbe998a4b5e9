import signal

from tests.support.traces import rewarded
from uaef_pipeline.assets import evaluation


def test_ctrl_c_ends_a_run_quietly_and_publishes_nothing(workspace, monkeypatch):
    monkeypatch.setattr(evaluation, "score_traces", lambda *_: signal.raise_signal(signal.SIGINT))
    path = workspace.traces("in.jsonl", rewarded([1]))
    assert workspace.cli("run", path, "--agent-version", "v1", code=130).stderr.strip() == ""
    assert workspace.json("list") == []
