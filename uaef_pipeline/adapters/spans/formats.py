"""Every envelope of spans as one format, since a conversation's spans may come in several."""

from collections.abc import Callable, Iterator
from typing import Any

from uaef_pipeline.adapters.format import Format, Part
from uaef_pipeline.adapters.spans import langfuse, langsmith, otel
from uaef_pipeline.adapters.spans.turns import read_spans
from uaef_pipeline.adapters.values import Json, first


def _is_runtime_log(record: Json) -> bool:
    """AgentCore's log group mixes the application's own lines with the events."""
    return "logger" in record and "level" in record and isinstance(record.get("message"), str)


_ENVELOPES: tuple[tuple[Callable[[Json], bool], Callable[[Json], Iterator[otel.Fragment]]], ...] = (
    (otel.is_batch, otel.batch_fragments),
    (langsmith.is_run, langsmith.run_fragments),
    (langfuse.is_observation, langfuse.observation_fragments),
    (langfuse.is_trace, langfuse.trace_fragments),
    (otel.is_span, otel.span_fragments),
    (_is_runtime_log, lambda record: iter(())),
)


def _holds_spans(record: Any) -> bool:
    if not isinstance(record, dict) or (first(record, "messages") and "run_type" not in record):
        return False
    return any(recognises(record) for recognises, _ in _ENVELOPES)


def _parts(record: Json) -> Iterator[Part]:
    fragments = next(fragments for recognises, fragments in _ENVELOPES if recognises(record))
    for fragment in fragments(record):
        session = fragment["session"] = otel.session_of(fragment.get("attributes", {}))
        yield Part(fragment, fragment["trace"], session)


SPANS = Format("spans", _holds_spans, read_spans, _parts, is_fragment=True)
