"""`uaef dev`."""

from typing import Annotated

import typer

from uaef_pipeline.cli.console import say


def dev(port: Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 3000) -> None:
    """Serve Dagster's UI, with the sensors and the schedule on."""
    from uaef_pipeline.api import dev as api

    def announce(address: str) -> None:
        say(f"Dagster is at {address}", "bold")
        say("Traces that land in traces/AGENT_VERSION/DATASET/ are evaluated and compared. Ctrl-C stops it.")

    say("Starting Dagster...", "dim")
    api.dev(port=port, on_ready=announce)
