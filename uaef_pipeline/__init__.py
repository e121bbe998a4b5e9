"""Did this change make the agent better or worse, and can we prove it?"""

from importlib import import_module
from typing import Any

# A name is imported on first use, so that no caller pays for parts it does not touch.
_PUBLIC = {
    "api.evaluate": "EvaluationResult evaluate",
    "api.export": "export_run",
    "api.runs": "get_comparison get_run list_runs run set_baseline",
    "metrics.definition": "metric",
    "model.case": "Case CaseTurn ExpectedCall",
    "model.errors": "UserError",
    "model.run": "Run",
    "model.score": "Score",
    "model.trace": "AgentTrace Handoff Message Reasoning Retrieval ToolCall Turn Usage",
    # The contract's remaining names
    "api.batch": "batch_evaluate",
    "api.compare": "compare_runs",
    "api.datasets": "read_dataset",
    "api.online": "OnlineEvaluator",
    "api.privacy": "PIIDetector",
    "api.traces": "get_adapter read_traces",
}
_MODULES = {name: module for module, names in _PUBLIC.items() for name in names.split()}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
