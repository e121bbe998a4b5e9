"""The Strands agent as an AgentCore app. Replying with its messages lets `uaef invoke` see tool calls and tokens.

Run: python examples/frameworks/agentcore_app.py
Then: uaef invoke http://127.0.0.1:8080/invocations --agent-version v1 --dataset examples/frameworks/travel.csv
"""

from typing import Any

from bedrock_agentcore import BedrockAgentCoreApp
from strands_agent import build_agent

app = BedrockAgentCoreApp()


@app.entrypoint
def answer(payload: dict[str, str]) -> dict[str, Any]:
    agent = build_agent()
    result = agent(payload["query"])
    return {"messages": agent.messages, "metrics": result.metrics.get_summary()}


if __name__ == "__main__":
    app.run(host="127.0.0.1")
