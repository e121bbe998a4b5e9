"""Score a LangChain `AgentExecutor` from its result, and from its run tree, which adds tokens and timings.

Run: python examples/frameworks/langchain_agent.py
"""

from langchain_classic.agents import AgentExecutor, create_tool_calling_agent
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import tool
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph_agent import ScriptedChat
from travel import QUESTION, get_booking, get_flight_status, show


def build_executor() -> AgentExecutor:
    tools = [tool(get_booking), tool(get_flight_status)]
    prompt = ChatPromptTemplate([("human", "{input}"), ("placeholder", "{agent_scratchpad}")])
    agent = create_tool_calling_agent(ScriptedChat(), tools, prompt)
    return AgentExecutor(agent=agent, tools=tools, return_intermediate_steps=True)


if __name__ == "__main__":
    collector = RunCollectorCallbackHandler()
    show(build_executor().invoke({"input": QUESTION}, {"callbacks": [collector]}))
    show(collector.traced_runs)
