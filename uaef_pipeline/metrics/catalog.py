"""Every metric by name, and the choice of metrics that the settings make."""

from collections.abc import Iterable

from uaef_pipeline.metrics import multi_agent, multi_turn, performance, response_quality, responsible_ai, tool_calling
from uaef_pipeline.metrics.definition import FunctionMetric
from uaef_pipeline.metrics.recorded import recorded_metric
from uaef_pipeline.model.errors import UserError, did_you_mean
from uaef_pipeline.model.settings import Settings

DETERMINISTIC = {
    one.spec.name: one
    for module in (tool_calling, response_quality, responsible_ai, performance, multi_turn, multi_agent)
    for one in vars(module).values()
    if isinstance(one, FunctionMetric)
}
PRESETS = {
    "tool_agent": "tool_selection_accuracy tool_sequence_correctness parameter_quality mcp_compliance tool_call_recall",
}


def available_metrics(settings: Settings, recorded: Iterable[str] = ()) -> dict[str, FunctionMetric]:
    """A recorded score whose name is taken is offered as `recorded_NAME`."""
    available = dict(DETERMINISTIC)
    for field in recorded:
        name = f"recorded_{field}" if field in available else field
        available[name] = recorded_metric(name, field)
    return available


def choose_metrics(settings: Settings, recorded: Iterable[str] = ()) -> list[FunctionMetric]:
    """The metrics to run, with their options set. `recorded` names the scores found in the traces."""
    available = available_metrics(settings, recorded)
    names = [*_preset(settings.preset), *(settings.metrics or [])] or list(available)
    for name in [*names, *settings.metric_options]:
        if name not in available:
            raise UserError(f"There is no metric {name!r}.{did_you_mean(name, available)} `uaef metrics` lists them.")
    return [_configured(available[name], settings) for name in dict.fromkeys(names)]


def _preset(name: str | None) -> list[str]:
    if name is not None and name not in PRESETS:
        raise UserError(f"There is no preset {name!r}. Choose from {', '.join(PRESETS)}.")
    return PRESETS[name].split() if name else []


def _configured(chosen: FunctionMetric, settings: Settings) -> FunctionMetric:
    options = settings.metric_options.get(chosen.spec.name, {})
    if settings.ignore_tools and "ignore_tools" in chosen.spec.options:
        options = {"ignore_tools": [*sorted(settings.ignore_tools)], **options}
    return chosen.configured(options)
