"""Plays the workflow's `uaef` commands job by job. Only what it caches passes from one job to the next."""

import shlex
import shutil
from pathlib import Path
from string import Template

import yaml

from tests.support.refunds import refund_dataset, refund_traces
from tests.support.workspace import Workspace

WORKFLOW = Path(__file__).parents[2] / "examples/github-actions/evaluate-agent.yml"
CONDITIONS = {"push": "github.ref == 'refs/heads/main'", "pull_request": "github.event_name == 'pull_request'"}


def play(folder, event, commit, wrong, gate=0):
    job, cache = Workspace(folder / commit), folder / "cache"
    refund_dataset(job)
    job.traces("temp/traces.jsonl", refund_traces(wrong=wrong))
    variables = {"GITHUB_SHA": commit * 40, "VERSION": commit, "DATASET": "refunds", "RUNNER_TEMP": job.root / "temp"}
    for step in yaml.safe_load(WORKFLOW.read_text())["jobs"]["evaluate"]["steps"]:
        if step.get("if") not in (None, CONDITIONS[event]):
            continue
        if "cache/restore" in step.get("uses", "") and cache.exists():
            shutil.copytree(cache, job.root / step["with"]["path"])
        if "cache/save" in step.get("uses", ""):
            shutil.copytree(job.root / step["with"]["path"], cache, dirs_exist_ok=True)
        for line in step.get("run", "").splitlines():
            if line.startswith("uaef "):
                job.cli(*shlex.split(Template(line).substitute(variables))[1:], code=gate if "--gate" in line else 0)
    return job.root / "results"


def test_a_pull_request_is_gated_against_the_last_merge(tmp_path, monkeypatch):
    monkeypatch.setenv("UAEF_SCRUB_KEY", "ab" * 32)
    play(tmp_path, "push", "a", wrong=range(8))
    play(tmp_path, "push", "b", wrong=())
    results = play(tmp_path, "pull_request", "c", wrong=range(8), gate=1)
    assert "against `b/refunds`" in (results / "summary.md").read_text(encoding="utf-8")
    assert sorted(path.name for path in results.iterdir()) == ["comparison.html", "junit.xml", "summary.md"]
