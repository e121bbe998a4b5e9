"""The reports as self-contained HTML files, the same bytes for the same runs."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache

from markupsafe import Markup

from uaef_pipeline.model.comparison import Comparison
from uaef_pipeline.model.run import Run
from uaef_pipeline.reports.comparison_view import comparison_view
from uaef_pipeline.reports.run_view import run_view
from uaef_pipeline.reports.templating import make_environment, stylesheet
from uaef_pipeline.store.store import Store

_environment = cache(make_environment)


def run_page(store: Store, run: Run) -> str:
    view = run_view(store, run)
    return _document(f"{run.label}: run report", _macro("run.html", "body", view, view.anchor))


def comparison_page(store: Store, comparisons: Sequence[Comparison]) -> str:
    """One baseline's comparisons, one after another."""
    views = [comparison_view(store, comparison) for comparison in comparisons]
    overview = [_macro("comparison.html", "overview", views)] if len(views) > 1 else []
    bodies = [_macro("comparison.html", "body", view, view.anchor) for view in views]
    candidates = ", ".join(comparison.candidate_label for comparison in comparisons)
    return _document(f"{candidates} against {comparisons[0].baseline_label}", Markup().join(overview + bodies))


def _macro(template: str, name: str, *arguments: object) -> Markup:
    rendered: Markup = getattr(_environment().get_template(template).module, name)(*arguments)
    return rendered


def _document(title: str, body: Markup) -> str:
    style_hash = base64.b64encode(hashlib.sha256(stylesheet().encode()).digest()).decode()
    template = _environment().get_template("document.html")
    return template.render(title=title, body=body, style=Markup(stylesheet()), style_hash=style_hash)
