"""A Strands agent's messages and metrics, and the results of a Swarm or a Graph."""

import re
from typing import Any

from uaef_pipeline.adapters.chat import stated_fields
from uaef_pipeline.adapters.conversation import Conversation
from uaef_pipeline.adapters.format import Format
from uaef_pipeline.adapters.messages import Said, read_message
from uaef_pipeline.adapters.payloads import bare_question
from uaef_pipeline.adapters.usage import read_usage
from uaef_pipeline.adapters.values import BadRecord, Json, as_number, as_object, at
from uaef_pipeline.model.trace import AgentTrace

_EARLIER_AGENTS = re.compile(r"\nPrevious agents who worked on this: (.*)")
_ONLY_ANSWERS = "a Strands result holds only final answers; save the agents' `messages` beside it"


def _outcome(record: Json) -> Json:
    return as_object(record.get("result")) or record


def _is_strands(record: Any) -> bool:
    if not isinstance(record, dict):
        return False
    if "metrics" in record and at(record, "metrics", "accumulated_usage"):
        return True
    kind = _outcome(record).get("type")
    return kind == "multiagent_result" or (kind == "agent_result" and "messages" not in record)


def _read(record: Json) -> AgentTrace:
    outcome = _outcome(record)
    if outcome.get("type") == "multiagent_result":
        return _read_team(record, outcome)
    metrics, conversation = as_object(record.get("metrics")), Conversation()
    conversation.read(record.get("messages") or _last_invocation(metrics))
    fields = stated_fields(record)
    # The metrics add up over the life of the agent object, so they fit only if it lived for just these turns.
    lengths = [len(one.get("cycles") or []) for one in metrics.get("agent_invocations") or []]
    cycles = list(metrics.get("traces") or [])
    if sum(lengths) == len(cycles) and len(lengths) >= len(conversation.turns):
        for turn, length in zip(reversed(conversation.turns), reversed(lengths), strict=False):
            own = [cycles.pop() for _ in range(length)]
            if own and own[0].get("end_time"):
                turn.latency_ms = round((own[0]["end_time"] - own[-1]["start_time"]) * 1000, 3)
    if not any(turn.usage for turn in conversation.turns):
        fields.setdefault("total_usage", read_usage(metrics.get("accumulated_usage")))
    return conversation.trace("strands", **fields)


def _last_invocation(metrics: Json) -> list[Json]:
    """Without `messages`, the cycles in the metrics still hold all but the user's."""
    invocations = metrics.get("agent_invocations") or [{}]
    cycles = (metrics.get("traces") or [])[-len(invocations[-1].get("cycles") or []) :]
    messages = [step["message"] for cycle in cycles for step in cycle.get("children") or [] if step.get("message")]
    if not messages:
        raise BadRecord(_ONLY_ANSWERS)
    return messages


def _read_team(record: Json, outcome: Json) -> AgentTrace:
    saved, results = as_object(record.get("messages")), as_object(outcome.get("results"))
    said = {
        agent: [
            read_message(one) for one in saved.get(agent) or _last_invocation(as_object(at(node, "result", "metrics")))
        ]
        for agent, node in results.items()
        if node.get("status") != "failed" or saved.get(agent)
    }
    conversation = Conversation()
    prompt = next((one.text for messages in said.values() for one in messages if one.role == "user"), None)
    turn = conversation.begin_turn(prompt and bare_question(prompt))
    for agent in sorted(said, key=lambda name: _visit(said[name])):
        conversation.agent = agent
        for one in said[agent]:
            if one.role != "user":
                conversation.add(one)
    turn.latency_ms = as_number(outcome.get("execution_time"))
    if outcome.get("status") == "failed":
        turn.error = "The agents' run failed."
    fields = stated_fields(record)
    if total := read_usage(outcome.get("accumulated_usage"), fields.get("model")):
        turn.usage = [total]  # A Swarm forgets the messages of an agent's earlier visits, but not their tokens.
    return conversation.trace("strands", **fields)


def _visit(messages: list[Said]) -> int:
    """A Swarm keeps an agent's last visit, and says only in its prompt how many came before."""
    listed = _EARLIER_AGENTS.search(next((said.text for said in messages if said.role == "user"), ""))
    return listed[1].count("→") + 1 if listed else 0


STRANDS = Format("strands", _is_strands, lambda records: _read(records[0]))
