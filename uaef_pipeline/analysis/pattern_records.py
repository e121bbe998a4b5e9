"""Failure patterns kept in the store. They depend on the two runs alone, and are most of a comparison page's cost."""

from uaef_pipeline.analysis.patterns import FailurePattern, failure_patterns, patterns_between
from uaef_pipeline.analysis.run_reader import RunReader
from uaef_pipeline.model.base import Model
from uaef_pipeline.model.run import Run
from uaef_pipeline.store.store import Store


class _Record(Model):
    patterns: list[FailurePattern]


def store_patterns(store: Store, baseline: Run, candidate: Run) -> None:
    store.documents.put(_key(baseline, candidate), _Record(patterns=failure_patterns(store, baseline, candidate)))


def known_patterns(baseline: RunReader, candidate: RunReader) -> list[FailurePattern]:
    """As stored, else found now. Nothing is written."""
    record = candidate.store.documents.get(_key(baseline.run, candidate.run), _Record)
    return record.patterns if record else patterns_between(baseline, candidate)


def _key(baseline: Run, candidate: Run) -> str:
    return f"reports/{candidate.run_id}/patterns-against-{baseline.run_id}.json"
