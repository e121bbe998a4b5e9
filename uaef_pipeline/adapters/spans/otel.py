"""OpenTelemetry spans and log events as fragments: OTLP/JSON, Tempo, CloudWatch documents, flat and console dumps.

A fragment is what one record says about one span. All envelopes give the same fields, so that fragments can be
joined by their ids before anyone looks at what they mean.
"""

import base64
from collections.abc import Iterator
from typing import Any, TypedDict

from uaef_pipeline.adapters.values import Json, as_id, as_list, as_object, as_seconds, as_text, at, decoded, first

_BATCHES = ("resourceSpans", "resource_spans", "batches", "resourceLogs")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "scopeLogs")
_SESSION_KEYS = (
    "session.id",
    "langfuse.session.id",
    "session_id",
    "gen_ai.session.id",
    "ai.telemetry.metadata.sessionId",
)
_METADATA_PREFIXES = ("langfuse.observation.metadata.", "langfuse.trace.metadata.", "traceloop.association.properties.")


class Fragment(TypedDict, total=False):
    source: str
    trace: str
    id: str
    parent: str | None
    name: str | None
    start: float | None
    end: float | None
    error: str | None
    attributes: Json
    events: list[tuple[str, Any]]
    logged_at: float
    """Set for a log event, which adds text to a span and is none itself."""


def is_batch(record: Json) -> bool:
    batches = first(record, *_BATCHES)
    return isinstance(batches, list) and all(
        isinstance(one, dict) and first(one, *_SCOPES, "resource") for one in batches
    )


def is_span(record: Json) -> bool:
    if "body" in record and first(record, "timeUnixNano", "observedTimeUnixNano", "severityNumber", "severity_number"):
        return True
    return bool(_own(record, "traceId", "trace_id") and _own(record, "spanId", "span_id"))


def batch_fragments(record: Json) -> Iterator[Fragment]:
    for batch in first(record, *_BATCHES):
        for scope in first(batch, *_SCOPES) or []:
            for span in first(scope, "spans", "logRecords") or []:
                yield from span_fragments({"resource": batch.get("resource"), **span})


def span_fragments(record: Json) -> Iterator[Fragment]:
    trace, span = _hex(_own(record, "traceId", "trace_id")), _hex(_own(record, "spanId", "span_id"))
    if not trace or not span:
        return  # An application's log line outside any trace.
    attributes = _attributes(record.get("attributes"))
    if "body" in record and not first(record, "startTimeUnixNano", "start_time"):
        yield from _log_fragment(record, trace, span, attributes)
        return
    shared = _attributes(at(record, "resource", "attributes"))
    attributes = {key: shared[key] for key in (*_SESSION_KEYS, "case_id", "trial") if key in shared} | attributes
    events = [_event(event) for event in first(record, "events", "span_events") or []]
    start, end = (_time(record, edge) for edge in ("start", "end"))
    if end is None and start and isinstance(record.get("duration"), int | float):
        end = start + record["duration"] / 1e6  # JavaScript's console exporter counts microseconds.
    parent = first(record, "parentSpanId", "parent_span_id", "parent_id", "parentId")
    yield Fragment(
        source="otel",
        trace=trace,
        id=span,
        parent=_hex(parent or at(record, "parentSpanContext", "spanId")),
        name=as_text(record.get("name")),
        start=start,
        end=end,
        error=_error(record, events),
        attributes=attributes,
        events=events,
    )


def metadata_value(attributes: Json, name: str) -> Any:
    """An item of the metadata that an application or LangChain attached, wherever the tracer keeps that."""
    for prefix in _METADATA_PREFIXES:
        if prefix + name in attributes:
            return decoded(attributes[prefix + name])
    for holder in ("metadata", "langfuse.observation.metadata"):
        if isinstance(attributes.get(holder), str):
            attributes[holder] = as_object(attributes[holder])
        if (value := at(attributes, holder, name)) is not None:
            return value
    return None


def session_of(attributes: Json) -> tuple[int, str] | None:
    """The session's id after its rank, since a trace can carry several: the lowest is the conversation's."""
    stated = first(attributes, *_SESSION_KEYS)
    if stated is not None:
        return 0, as_id(stated) or ""
    candidates = [metadata_value(attributes, name) for name in ("session_id", "thread_id", "conversation_id")]
    candidates += [attributes.get("gcp.vertex.agent.session_id"), attributes.get("gen_ai.conversation.id")]
    return next(((rank, found) for rank, one in enumerate(candidates, 1) if (found := as_id(one))), None)


def _log_fragment(record: Json, trace: str, span: str, attributes: Json) -> Iterator[Fragment]:
    body = decoded(_value(record["body"]))
    name = str(first(record, "eventName", "event_name") or attributes.get("event.name") or "")
    if "gen_ai.input.messages" in attributes or "gen_ai.output.messages" in attributes:
        body = attributes
    if isinstance(body, dict) and (
        name.startswith("gen_ai.") or body.keys() & {"input", "output", "content", "message"}
    ):
        moment = as_seconds(first(record, "timeUnixNano", "observedTimeUnixNano", "timestamp")) or 0.0
        session = {key: attributes[key] for key in _SESSION_KEYS if key in attributes}
        yield Fragment(trace=trace, id=span, logged_at=moment, attributes=session, events=[(name, body)])


def _own(record: Json, *names: str) -> Any:
    context = first(record, "context", "spanContext")
    found = first(record, *names) or (first(context, *names) if isinstance(context, dict) else None)
    return found or (
        record.get("id") if "spanId" in names and "attributes" in record and "duration" in record else None
    )


def _hex(value: Any) -> str | None:
    """Protobuf's own JSON writes ids in base64, and the console exporter with `0x`."""
    text = as_id(value) or ""
    if len(text) in (12, 24) and text.endswith("="):
        text = base64.b64decode(text).hex()
    text = text.lower().removeprefix("0x")
    return text if text.strip("0") else None


def _time(record: Json, edge: str) -> float | None:
    names = (f"{edge}TimeUnixNano", f"{edge}_time_unix_nano", f"{edge}_time", f"{edge}Time")
    return as_seconds(first(record, *names) or (record.get("timestamp") if edge == "start" else None))


def _event(event: Json) -> tuple[str, Any]:
    name = first(event, "name", "event_name") or at(event, "attributes", "event.name") or ""
    return name, as_object(event.get("body")) or _attributes(event.get("attributes"))


def _error(record: Json, events: list[tuple[str, Any]]) -> str | None:
    status = record.get("status")
    code = first(status, "code", "status_code") if isinstance(status, dict) else status or record.get("status_code")
    if code != 2 and "ERROR" not in str(code).upper():
        return None
    raised = next((fields.get("exception.message") for name, fields in events if name == "exception"), None)
    return as_text(first(as_object(status), "message", "description") or raised) or "It ended in an error."


def _attributes(raw: Any) -> Json:
    if isinstance(raw, list):
        return {entry["key"]: _value(entry.get("value")) for entry in raw}
    attributes = as_object(raw)
    nested = [key for key in ("gen_ai", "llm", "openinference", "session") if isinstance(attributes.get(key), dict)]
    return _dotted(attributes) if nested else attributes


def _dotted(tree: Json, prefix: str = "") -> Json:
    """Some stores turn `a.b` into nested objects."""
    flat: Json = {}
    for key, value in tree.items():
        if isinstance(value, dict) and key != "metadata":
            flat |= _dotted(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def _value(typed: Any) -> Any:
    if not isinstance(typed, dict) or len(typed) != 1:
        return typed if typed != {} else None
    ((kind, value),) = typed.items()
    match kind:
        case "stringValue" | "string_value":
            return value
        case "intValue" | "int_value":
            return int(value)
        case "arrayValue" | "array_value":
            return [_value(item) for item in as_list(at(value, "values"))]
        case "kvlistValue" | "kvlist_value":
            return _attributes(as_list(at(value, "values")))
    return value if kind.endswith(("Value", "_value")) else typed
