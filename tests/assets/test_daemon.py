"""`uaef dev` as users run it: Dagster's real daemon and web server, on loopback."""

import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import psutil

from tests.support.dagster import land
from tests.support.traces import rewarded


def wait_for(condition, process):
    deadline = time.monotonic() + 600
    while not (found := condition()):
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(1)
    return found


def is_alive(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def test_landed_traces_are_evaluated_and_compared_and_sigterm_leaves_no_process(workspace):
    def comparison():
        published = [run for run in workspace.json("list") if run["agent_version"] == "v2"]
        return published and workspace.json("show", "v2/tasks")["comparison"]

    workspace.publish("v1", rewarded([1] * 20), dataset="tasks")
    land(workspace, "v2/tasks", rewarded([0] * 20))
    workspace.write("dagster.py", "raise SystemExit('A file of the project hid a library.')")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "Choose another with --port" in workspace.cli("dev", "--port", port, code=2).stderr

    with subprocess.Popen([Path(sys.executable).with_name("uaef"), "dev", "--port", str(port)]) as dev:
        try:
            assert wait_for(comparison, dev)["outcome"] == "fail"
            query = {"query": "{ runsOrError { ... on Runs { results { jobName } } } }"}
            shown = httpx.post(f"http://127.0.0.1:{port}/graphql", json=query, trust_env=False, timeout=60).json()
            assert shown["data"]["runsOrError"]["results"] == [{"jobName": "uaef_evaluate"}]
            assert "already running" in workspace.cli("dev", "--port", port + 1, code=2).stderr
            family = psutil.Process(dev.pid).children(recursive=True)
            listening = {
                one.laddr.ip
                for one in psutil.net_connections()
                if one.status == "LISTEN" and one.pid in {child.pid for child in family}
            }
        finally:
            dev.terminate()
    assert (dev.returncode, listening) == (0, {"127.0.0.1"})
    assert not any(map(is_alive, family))
