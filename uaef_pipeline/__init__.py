"""Did this change make the agent better or worse, and can we prove it?"""

from importlib import import_module
from typing import Any

# A name is imported on first use, so that no caller pays for parts it does not touch.
_PUBLIC = {
    "api.audit": "lineage lineage_differences read_log runs_using sql verify",
    "api.batch": "batch_evaluate",
    "api.calibration": "calibrate sample_for_labelling",
    "api.catalog": "list_metrics list_presets",
    "api.compare": "compare_runs",
    "api.datasets": "read_dataset",
    "api.evaluate": "evaluate",
    "api.export": "export_run",
    "api.insights": "generate_insights stored_insights",
    "api.inspect": "inspect",
    "api.online": "OnlineEvaluator",
    "api.privacy": "Finding PIIDetector scrub_file",
    "api.reevaluate": "reevaluate",
    "api.reports": "failure_patterns write_comparison_html write_junit write_markdown write_report",
    "api.results": "BatchResult EvaluationResult",
    "api.runs": "estimate_run get_comparison get_run list_runs run set_baseline",
    "api.sources": "invoke pull",
    "api.start": "init_project run_demo",
    "api.storage": "copy_runs delete_run erase rebuild_index",
    "api.traces": "get_adapter read_traces register_adapter",
    "metrics.definition": "metric",
    "model.case": "Case CaseTurn ExpectedCall",
    "model.errors": "UserError",
    "model.run": "Run",
    "model.score": "Score",
    "model.trace": "AgentTrace Handoff Message Reasoning Retrieval ToolCall Turn Usage",
}
_MODULES = {name: module for module, names in _PUBLIC.items() for name in names.split()}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
