"""Score a LangGraph agent from its state, and from LangChain's run tree, which adds timings.

Run: python examples/frameworks/langgraph_agent.py
"""

from typing import Any, Self

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from travel import QUESTION, SCRIPT, get_booking, get_flight_status, show


class ScriptedChat(BaseChatModel):
    """Put your own model in its place."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **options: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *arguments: Any, **options: Any) -> ChatResult:
        number = sum(message.type == "ai" for message in messages)
        reply = SCRIPT[number]
        calls = [{"id": f"call-{number}", "name": reply.tool, "args": reply.arguments}] if reply.tool else []
        usage = {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens}
        usage["total_tokens"] = sum(usage.values())
        message = AIMessage(reply.text, tool_calls=calls, usage_metadata=usage)
        return ChatResult(generations=[ChatGeneration(message=message)])


def build_agent(**options: Any) -> Any:
    return create_agent(ScriptedChat(), [get_booking, get_flight_status], **options)


if __name__ == "__main__":
    collector = RunCollectorCallbackHandler()
    state = build_agent().invoke({"messages": [("user", QUESTION)]}, {"callbacks": [collector]})
    show(state)
    show(collector.traced_runs)
