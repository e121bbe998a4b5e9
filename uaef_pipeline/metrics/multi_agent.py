"""How work was spread over agents and passed between them."""

import math
from collections import Counter
from statistics import fmean, pstdev

from uaef_pipeline.metrics.definition import metric
from uaef_pipeline.model.score import Score
from uaef_pipeline.model.trace import Step, Turn


@metric(dimension="multi_agent")
def agent_utilization(turn: Turn) -> Score:
    """How evenly the agents shared the steps: exp(-coefficient of variation). A hand-off is its sender's step."""
    steps = Counter({handoff.to_agent: 0 for handoff in turn.handoffs})
    steps.update(agent for step in turn.steps if (agent := step.from_agent if step.kind == "handoff" else step.agent))
    if len(steps) < 2:
        return Score.skipped("fewer than two agents took part")
    variation = pstdev(steps.values()) / fmean(steps.values()) if steps.total() else 0.0
    counts = ", ".join(f"{agent} {count}" for agent, count in steps.most_common())
    return Score(math.exp(-variation), f"steps by agent: {counts}; they vary by {variation:.2f} of their mean")


@metric(dimension="multi_agent")
def coordination_efficiency(turn: Turn) -> Score:
    """The share of hand-offs after which the receiver did some work. A route counts once, and fails if it ever did."""
    routes: dict[tuple[str | None, str], bool] = {}
    for index, step in enumerate(turn.steps):
        if step.kind == "handoff":
            route = (step.from_agent, step.to_agent)
            routes[route] = routes.get(route, True) and _works(step.to_agent, turn.steps[index + 1 :])
    if not routes:
        return Score.skipped("there was no hand-off")
    idle = [receiver for (_, receiver), worked in routes.items() if not worked]
    useful = len(routes) - len(idle)
    reason = f"{useful} of {len(routes)} hand-offs led to work"
    return Score(useful / len(routes), reason + (f"; idle: {', '.join(idle)}" if idle else ""))


def _works(receiver: str, later_steps: list[Step]) -> bool:
    """Thinking, or passing the task straight on, is not work."""
    for step in later_steps:
        if step.kind == "handoff":
            return False
        if step.kind != "reasoning" and step.agent in (None, receiver):
            return True
    return False
