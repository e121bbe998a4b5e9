"""Score a Strands agent by passing the agent itself.

Run: python examples/frameworks/strands_agent.py
"""

import json
from collections.abc import AsyncIterator
from typing import Any

from strands import Agent, tool
from strands.models import Model
from travel import QUESTION, SCRIPT, get_booking, get_flight_status, show


class ScriptedModel(Model):
    """Put your own model in its place."""

    def get_config(self) -> dict[str, str]:
        return {"model_id": "scripted"}

    def update_config(self, **config: Any) -> None:
        raise NotImplementedError

    def structured_output(self, *arguments: Any, **options: Any) -> Any:
        raise NotImplementedError

    async def stream(self, messages: Any, *arguments: Any, **options: Any) -> AsyncIterator[Any]:
        number = sum(message["role"] == "assistant" for message in messages)
        reply = SCRIPT[number]
        yield {"messageStart": {"role": "assistant"}}
        if reply.tool:
            yield {"contentBlockStart": {"start": {"toolUse": {"toolUseId": f"call-{number}", "name": reply.tool}}}}
            yield {"contentBlockDelta": {"delta": {"toolUse": {"input": json.dumps(reply.arguments)}}}}
        else:
            yield {"contentBlockDelta": {"delta": {"text": reply.text}}}
        yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "tool_use" if reply.tool else "end_turn"}}
        usage = {"inputTokens": reply.input_tokens, "outputTokens": reply.output_tokens}
        yield {"metadata": {"usage": {**usage, "totalTokens": sum(usage.values())}, "metrics": {"latencyMs": 1}}}


def build_agent() -> Agent:
    return Agent(ScriptedModel(), tools=[tool(get_booking), tool(get_flight_status)], callback_handler=None)


if __name__ == "__main__":
    agent = build_agent()
    agent(QUESTION)
    show(agent)
