"""Renders the reports."""

from collections.abc import Sequence
from html import escape

from uaef_pipeline.model.comparison import Comparison
from uaef_pipeline.model.run import Run
from uaef_pipeline.store.store import Store


def run_page(store: Store, run: Run) -> str:
    return f"<!doctype html><h1>{escape(run.label)}</h1>"


def comparison_page(store: Store, comparisons: Sequence[Comparison]) -> str:
    return "<!doctype html>" + "".join(f"<h1>{escape(one.headline)}</h1>" for one in comparisons)
