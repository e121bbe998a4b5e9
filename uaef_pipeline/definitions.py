"""Dagster's entry point."""

from collections.abc import Sequence
from pathlib import Path

import dagster as dg

from uaef_pipeline.assets.layout import Layout
from uaef_pipeline.assets.pipeline import pipeline_definitions
from uaef_pipeline.project import project_root


def build_definitions(project_dir: str | Path | None = None, key_prefix: str | Sequence[str] = ()) -> dg.Definitions:
    """The pipeline for one project folder. With a key prefix it can be merged into a team's own `Definitions`."""
    layout = Layout((key_prefix,) if isinstance(key_prefix, str) else tuple(key_prefix))
    definitions = pipeline_definitions(project_root(project_dir), layout)
    if layout.key_prefix:
        return definitions
    # Backfills ignore a job's executor.
    return dg.Definitions.merge(definitions, dg.Definitions(executor=dg.in_process_executor))


defs = build_definitions()
