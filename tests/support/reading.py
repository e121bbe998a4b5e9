"""Reading trace files in tests, and small spans."""

import gzip
import json
from pathlib import Path

from uaef_pipeline.api.traces import read_traces

RECORDED = Path(__file__).parent.parent / "adapters" / "recorded"


def read(*paths, **options):
    """The traces, and the rejections as (line, reason)."""
    rejected = []
    traces = list(read_traces(*paths, on_rejection=rejected.append, **options))
    return traces, [(one.line, one.reason) for one in rejected]


def saved(content, name="traces.jsonl"):
    """Bytes as they are; a list as JSON Lines."""
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else lines(content))
    return path


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def only(*records):
    """The one trace in a file of these records."""
    (trace,), rejected = read(saved(list(records)))
    assert rejected == []
    return trace


def recorded(name):
    """The JSON documents of a recorded file, one a line."""
    return [json.loads(line) for line in gzip.decompress((RECORDED / f"{name}.gz").read_bytes()).splitlines()]


def span(number, parent=None, *, trace="t1", start=None, end=None, error=None, name="span", **attributes):
    """A flat span. In an attribute's name `__` stands for a dot."""
    start = number if start is None else start
    return {
        "trace_id": trace,
        "span_id": f"s{number}",
        "parent_span_id": parent and f"s{parent}",
        "name": name,
        "start_time": 1_800_000_000 + start,
        "end_time": 1_800_000_000 + (start + 0.5 if end is None else end),
        "status": {"code": "ERROR", "message": error} if error else {},
        "attributes": {key.replace("__", "."): value for key, value in attributes.items()},
    }


def agent_span(number, parent, name, **fields):
    return span(number, parent, gen_ai__operation__name="invoke_agent", gen_ai__agent__name=name, **fields)


def model_span(number, parent, prompt, reply, tokens=(10, 1), **fields):
    """`prompt` is a question or a list of messages; `reply` is text, a list of (tool, arguments), or None."""
    prompt = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    parts = [{"type": "text", "content": reply}]
    if isinstance(reply, list):
        parts = [{"type": "tool_call", "name": name, "arguments": arguments} for name, arguments in reply]
    if reply is not None:
        fields["gen_ai__output__messages"] = json.dumps([{"role": "assistant", "parts": parts}])
    if tokens:
        fields |= {"gen_ai__usage__input_tokens": tokens[0], "gen_ai__usage__output_tokens": tokens[1]}
    return span(number, parent, gen_ai__operation__name="chat", gen_ai__input__messages=json.dumps(prompt), **fields)


def tool_span(number, parent, name, arguments, result="ok", **fields):
    called = {"gen_ai__tool__call__arguments": json.dumps(arguments), "gen_ai__tool__call__result": result}
    return span(number, parent, gen_ai__operation__name="execute_tool", gen_ai__tool__name=name, **called, **fields)
