"""A scripted stand-in for an agent. In this folder, run:

uaef invoke agent:answer --agent-version v1 --dataset orders
"""

import re

STATUS = {"8": "shipped", "9": "packed"}
last_order: dict[str, str] = {}


def answer(query: str, session_id: str) -> dict[str, object]:
    if named := re.search(r"order (\d+)", query):
        last_order[session_id] = named[1]
    order = last_order.get(session_id)
    if order is None:
        return {"output": "Which order do you mean?"}
    tool, outcome = ("cancel", "cancelled") if "cancel" in query.lower() else ("lookup", STATUS.get(order, "unknown"))
    return {"output": f"Order {order} is {outcome}.", "tool_calls": [{"name": tool, "arguments": {"id": order}}]}
