"""Lists of chat messages, with what the contract lets a record say beside them."""

from typing import Any

from uaef_pipeline.adapters.conversation import Conversation
from uaef_pipeline.adapters.messages import content_text
from uaef_pipeline.adapters.usage import read_tools, read_usage
from uaef_pipeline.adapters.values import BadRecord, Json, as_id, as_moment, as_number, as_text, at, decoded, first
from uaef_pipeline.model.trace import AgentTrace, Usage


def read_chat(record: Json, adapter: str = "chat") -> AgentTrace:
    messages = decoded(record["messages"])
    if not isinstance(messages, list):
        raise BadRecord("`messages` is not a list")
    conversation = Conversation()
    conversation.read(messages)
    return conversation.trace(adapter, **stated_fields(record))


def stated_fields(record: Json) -> Json:
    """What a record says about its conversation as a whole, as fields of a trace."""
    model = as_text(first(record, "model", "modelId"))
    fields: Json = {
        "trace_id": as_id(record.get("trace_id")),
        "case_id": as_id(record.get("case_id")),
        "session_id": as_id(first(record, "session_id", "thread_id", "conversation_id")),
        "trial": first(record, "trial"),
        "model": model,
        "total_latency_ms": _measure(record, "latency_ms"),
        "error": as_text(record.get("error") or None),
        "system_prompt": content_text(first(record, "system", "system_prompt", "instructions")),
    }
    if moment := first(record, "started_at", "timestamp"):
        fields["started_at"] = as_moment(moment)
    if record.get("usage") or "cost_usd" in record:
        fields["total_usage"] = _total_usage(record, model)
    if tools := first(record, "tools", "functions") or at(record, "toolConfig", "tools"):
        fields["tools"] = read_tools(tools)
    if scores := record.get("scores"):
        fields["scores"] = read_scores(scores)
    return {name: value for name, value in fields.items() if value is not None}


def read_scores(raw: Any) -> dict[str, float]:
    """A score that is null or not a number (NaN) was not measured, and is left out."""
    if not isinstance(raw, dict):
        raise BadRecord("`scores` is not an object of names and numbers")
    scores = {}
    for name, value in raw.items():
        if value is None or value == "" or value != value:
            continue
        number = as_number(value)
        if number is None:
            raise BadRecord("a value in `scores` is not a number")
        scores[name] = number
    return scores


def _total_usage(record: Json, model: str | None) -> Usage | None:
    return read_usage(record.get("usage"), model, _measure(record, "cost_usd"))


def _measure(record: Json, name: str) -> float | None:
    value = first(record, name)
    if value is None or value != value:
        return None
    number = as_number(value)
    if number is None or number < 0:
        raise BadRecord(f"`{name}` is not a number of 0 or more")
    return number
