"""Tells hand-offs from tool calls, once it is known who acted next."""

import re
from collections.abc import Iterable

from uaef_pipeline.adapters.values import as_object, as_text, first
from uaef_pipeline.model.trace import DeclaredTool, Handoff, Step, ToolCall

TRANSFER = re.compile(r"(?:transfer|transfer_back|handoff|hand_off|delegate)_to_(.+)", re.IGNORECASE)


def announced_agent(call: ToolCall) -> str | None:
    """OpenAI's Agents SDK answers a hand-off with `{"assistant": name}`, the only place where its items name one."""
    answer = as_object(call.result) if TRANSFER.match(call.name) else {}
    return as_text(answer["assistant"]) if answer.keys() == {"assistant"} else None


def with_handoffs(steps: list[Step]) -> list[Step]:
    """Each change of agent becomes a hand-off, in place of the call that asked for it if there is one."""
    settled: list[Step] = []
    agent: str | None = None
    request: ToolCall | None = None
    for step in steps:
        if step.kind == "handoff":
            agent, request = step.to_agent, None
        elif step.agent and step.agent != agent:
            if request:
                _replace(request, step.agent, settled)
            elif agent:
                settled.append(Handoff(from_agent=agent, to_agent=step.agent))
            agent, request = step.agent, None
        if step.kind == "tool_call" and TRANSFER.match(step.name) and not step.error:
            request = request if request and announced_agent(request) else step
        settled.append(step)
    if request and (receiver := announced_agent(request)):
        _replace(request, receiver, settled)
    return settled


def without_transfers(tools: Iterable[DeclaredTool], calls: Iterable[ToolCall]) -> list[DeclaredTool]:
    """Some frameworks declare hand-offs as tools and some do not, so they count only where one was really a tool."""
    called = {call.name for call in calls}
    return [tool for tool in tools if tool.name in called or not TRANSFER.match(tool.name)]


def _replace(request: ToolCall, receiver: str, steps: list[Step]) -> None:
    index = next(index for index in reversed(range(len(steps))) if steps[index] is request)
    told = first(as_object(request.arguments), "message", "task", "task_description", "reason", "input")
    steps[index] = Handoff(from_agent=request.agent, to_agent=receiver, text=as_text(told))
    following = steps[index + 1] if index + 1 < len(steps) else None
    if isinstance(following, ToolCall) and not request.with_previous:
        following.with_previous = False
