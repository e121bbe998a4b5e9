"""What the agents in this folder share: two tools, and a script that stands in for a model, so no key is needed."""

from typing import Any, NamedTuple

QUESTION = "Is the flight on booking QX7L2M on time?"
EXPECTED = {
    "expected_output": "Flight LH441 is 35 minutes late.",
    "expected_tool_calls": [
        {"name": "get_booking", "arguments": {"reference": "QX7L2M"}},
        {"name": "get_flight_status", "arguments": {"flight": "LH441"}},
    ],
}


class Reply(NamedTuple):
    input_tokens: int
    output_tokens: int
    text: str = ""
    tool: str | None = None
    arguments: dict[str, Any] | None = None


# The model gets the flight number wrong once, so that there is something to find.
SCRIPT = [
    Reply(400, 20, tool="get_booking", arguments={"reference": "QX7L2M"}),
    Reply(450, 20, tool="get_flight_status", arguments={"flight": "LH414"}),
    Reply(500, 20, tool="get_flight_status", arguments={"flight": "LH441"}),
    Reply(550, 40, text="Flight LH441 is 35 minutes late."),
]


def get_booking(reference: str) -> str:
    """Look up the flight of a booking."""
    return "LH441"


def get_flight_status(flight: str) -> str:
    """Say whether a flight is on time."""
    return "35 minutes late" if flight == "LH441" else "no such flight"


def show(trace: Any) -> None:
    from uaef_pipeline import evaluate

    metrics = ["tool_selection_accuracy", "parameter_quality", "reference_recall", "token_efficiency"]
    for name, score in evaluate(trace, EXPECTED, metrics).scores.items():
        print(f"{name}: {score.status if score.score is None else f'{score.score:.2f}'} ({score.reason})")
