import pytest

from tests.support.traces import rewarded
from uaef_pipeline.model.errors import UserError
from uaef_pipeline.model.plan import RunRequest
from uaef_pipeline.stages.plan import make_plan


def plan_of(workspace, *paths):
    return make_plan(workspace.project, RunRequest(agent_version="v1", paths=[str(path) for path in paths]))


@pytest.mark.parametrize("commit", ["1234567890" * 4, "0123456701" * 4, "0" * 40])
def test_run_yaml_beside_a_named_file_is_read_as_typed(workspace, commit):
    workspace.write("out/run.yaml", f"git_commit: {commit}\nmodel: 4.10\nframework:\n")
    agent = plan_of(workspace, workspace.traces("out/a.jsonl", rewarded([1]))).agent
    assert (agent.git_commit, agent.model, agent.framework) == (commit, "4.10", None)


def test_a_shells_star_does_not_make_traces_of_run_yaml_and_the_marker(workspace):
    files = [workspace.write("out/run.yaml", "model: small"), workspace.write("out/_SUCCESS", "")]
    plan = plan_of(workspace, *files, workspace.traces("out/a.jsonl", rewarded([1])))
    assert ([source.path for source in plan.sources], plan.agent.model) == (["out/a.jsonl"], "small")


def test_two_descriptions_of_one_agent_must_agree(workspace):
    for name in ("a", "b"):
        workspace.write(f"{name}/run.yaml", f"model: {name}")
        workspace.traces(f"{name}/in.jsonl", rewarded([1]))
    with pytest.raises(UserError, match="choose one with --design"):
        plan_of(workspace, workspace.root / "a", workspace.root / "b")


def test_a_stored_plan_leaves_out_how_agents_are_reached(workspace):
    workspace.settings(agents={"support": {"target": "http://127.0.0.1:9/chat?token=hunter2"}})
    assert "hunter2" not in plan_of(workspace, workspace.traces("a.jsonl", rewarded([1]))).model_dump_json()


def test_a_missing_judge_is_noticed_before_any_file_is_read(workspace):
    workspace.settings(metrics=["answer_relevance"])
    with pytest.raises(UserError, match="needs a judge"):
        plan_of(workspace, "absent.jsonl")


def test_an_address_in_a_models_name_is_scrubbed(workspace):
    workspace.write("in/run.yaml", "framework: Claude Agent SDK\nmodel: tuned-by ann@example.com\n")
    agent = workspace.publish("v1", rewarded([1])).agent
    assert (agent.framework, "ann@" in agent.model) == ("Claude Agent SDK", False)


@pytest.mark.parametrize("name", ["run.yml", "Run.YAML"])
def test_a_misnamed_description_is_not_passed_over(workspace, name):
    path = workspace.write(f"in/{name}", "model: small")
    if path.with_name("run.yaml").exists():
        pytest.skip("This file system ignores letter case.")
    with pytest.raises(UserError, match=f"{name} would not be read. Rename it run.yaml"):
        workspace.publish("v1", rewarded([1]))
