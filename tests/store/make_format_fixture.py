"""Writes a small store in today's format, for every later release to open: `python -m tests.store.make_format_fixture`.

Run it once for each new format. A fixture of a format that has been released is never written again.
"""

import os
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

from tests.support.judges import QUOTE, ScriptedJudges
from tests.support.traces import call, chat
from tests.support.workspace import Workspace
from uaef_pipeline.store.documents import FORMAT_VERSION

KEY = "f1" * 32
ROWS = [{"case_id": f"c{n}", "question": f"Where is parcel {n}?", "tools": [call("track", id=n)]} for n in range(4)]
# Caches and pages can be made again, and no release needs to read an older one's.
_LEFT_OUT = shutil.ignore_patterns(
    "manifests", "reports", "claims", "traces", "cases", "scores", "checks", "partitions"
)


def traces(right):
    """The first `right` cases are answered well. The last trace is of someone who is then erased."""
    answered = [
        chat(
            f"Where is parcel {n}?",
            f"Well, {QUOTE}.",
            [call("track", id=n if n < right else 99)],
            case_id=f"c{n}",
            scores={"reward": int(n < right)},
        )
        for n in range(4)
    ]
    return [*answered, chat("I am customer K-4471.", f"Well, {QUOTE}.", scores={"reward": 1})]


def fill(workspace):
    with ScriptedJudges() as judges:
        workspace.settings(judge=judges.judge_settings, metrics=["reward", "parameter_quality", "answer_relevance"])
        workspace.table("datasets/parcels.csv", ROWS)
        workspace.run("v1", traces(4), dataset="parcels", objective="Track parcels")
        workspace.cli("erase", "K-4471")
        workspace.run("v2", traces(1), dataset="parcels", commit="ab" * 20)
        workspace.run("v3", traces(0), dataset="parcels")
        workspace.cli("delete", "v3/parcels")
        workspace.cli("baseline", "v1/parcels")


if __name__ == "__main__":
    os.environ.update(UAEF_SCRUB_KEY=KEY, UAEF_ACTOR="fixture")
    target = Path(__file__).resolve().parent / f"format_{FORMAT_VERSION}"
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        fill(Workspace(folder))
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(Path(folder, ".uaef/store"), target, ignore=_LEFT_OUT)
