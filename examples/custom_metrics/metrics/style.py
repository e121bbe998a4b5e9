"""Two metrics that need no judge. In the folder above: `uaef run traces.jsonl --agent-version v1`."""

from uaef_pipeline import AgentTrace, Score, Turn, metric


@metric(dimension="style")
def brevity(turn: Turn, *, most_words: int = 80) -> Score:
    """1 within the word limit, then falling in proportion."""
    if turn.output is None:
        return Score.skipped("the agent gave no answer")
    return Score.against_budget(len(turn.output.split()), most_words, unit="words")


@metric(dimension="tool_calling")
def looks_before_refunding(trace: AgentTrace) -> Score:
    """Whether the order was looked up before it was refunded."""
    names = [call.name for call in trace.tool_calls]
    if "refund" not in names:
        return Score.skipped("nothing was refunded")
    if "lookup" in names[: names.index("refund")]:
        return Score(1.0, "lookup came before refund")
    return Score(0.0, "refund was called without a lookup")
