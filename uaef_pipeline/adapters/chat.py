"""OpenAI chat messages, also as tau-bench saves them."""

from typing import Any

from pydantic_core import from_json

from uaef_pipeline.model.case import Case, CaseTurn, ExpectedCall
from uaef_pipeline.model.trace import AgentTrace, Message, ToolCall, Turn, Usage


def read_chat(record: dict[str, Any]) -> AgentTrace:
    if "traj" in record:
        trace = _conversation([one for one in record["traj"] if "###STOP###" not in (one["content"] or "")])
        calls = [ExpectedCall(name=one["name"], arguments=one["kwargs"]) for one in record["info"]["task"]["actions"]]
        trace.case_id, trace.trial, trace.scores = str(record["task_id"]), record["trial"], {"reward": record["reward"]}
        trace.case = Case(case_id=trace.case_id, turns=[CaseTurn(expected_tool_calls=calls)])
        return trace
    trace = _conversation(record["messages"])
    trace.case_id, trace.trial, trace.error = record.get("case_id"), record.get("trial"), record.get("error")
    trace.scores = {name: float(value) for name, value in (record.get("scores") or {}).items()}
    trace.total_usage = Usage(**record.get("usage") or {}, cost_usd=record.get("cost_usd"))
    trace.total_latency_ms = record.get("latency_ms")
    return trace


def _conversation(messages: list[dict[str, Any]]) -> AgentTrace:
    trace = AgentTrace(turns=[], adapter="chat")
    waiting: dict[str, ToolCall] = {}
    for message in messages:
        if message["role"] == "system":
            trace.system_prompt = message["content"]
        elif message["role"] == "user":
            trace.turns.append(Turn(input=message["content"]))
        elif message["role"] == "tool":
            waiting.pop(message["tool_call_id"]).result = message["content"]
        else:
            if message.get("content"):
                trace.turns[-1].steps.append(Message(text=message["content"]))
            for index, one in enumerate(message.get("tool_calls") or []):
                name, arguments = one["function"]["name"], from_json(one["function"]["arguments"])
                waiting[one["id"]] = ToolCall(name=name, arguments=arguments, with_previous=index > 0)
                trace.turns[-1].steps.append(waiting[one["id"]])
    return trace
