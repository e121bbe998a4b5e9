import pyarrow as pa
import pytest

from tests.support.traces import rewarded
from uaef_pipeline.stages.checks import check_scores, check_traces
from uaef_pipeline.stages.manifests import ScoresManifest, TracesManifest


@pytest.fixture
def run(workspace):
    return workspace.publish("v1", rewarded([1, 0]), metrics=["reward"])


def test_trace_checks_notice_each_fault(workspace, run):
    def failed(leftovers=0, **changes):
        manifest = TracesManifest(plan="", traces=run.traces.model_copy(update=changes), leftovers=leftovers)
        return check_traces(workspace.project, manifest).failed

    assert failed() == []
    assert failed(shards=run.traces.shards * 2, records=4) == ["unique_ids"]
    assert failed(records=3) == ["records_accounted_for"]
    assert failed(leftovers=1) == ["no_personal_data"]


@pytest.mark.parametrize(
    ("columns", "failed"),
    [
        ({}, []),
        ({"score": [1.5, 0.0]}, ["scores_in_range"]),
        ({"score": [float("nan"), 0.0]}, ["scores_in_range"]),
        ({"score": [None, None]}, ["scores_in_range"]),
        ({"score": [None, 0.0], "status": ["skipped", "scored"], "reason": ["", ""]}, ["missing_scores_have_reasons"]),
    ],
)
def test_score_checks_notice_each_fault(workspace, run, columns, failed):
    shards, scores = workspace.project.store.shards, run.scores["reward"]
    table = shards.read(scores.shards[0])
    scores.shards = [shards.write(pa.table(table.to_pydict() | columns, schema=table.schema))]
    assert check_scores(workspace.project, manifest_of(run)).failed == failed


def test_a_trace_without_a_score_row_is_noticed(workspace, run):
    run.scores["reward"].results.rows -= 1
    assert check_scores(workspace.project, manifest_of(run)).failed == ["every_trace_scored"]


def manifest_of(run):
    kept = {name: getattr(run, name) for name in ("traces", "cases", "scores", "counts", "has_case_ids")}
    return ScoresManifest(plan="", summaries=run.metrics, digest="", **kept)
