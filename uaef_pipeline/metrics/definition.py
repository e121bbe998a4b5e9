"""The `@metric` decorator, which turns a function into a metric."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, get_type_hints

from pydantic import JsonValue, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from uaef_pipeline.metrics.units import Unit, combine_turns, units_of
from uaef_pipeline.model.base import first_problem
from uaef_pipeline.model.case import Case
from uaef_pipeline.model.errors import UserError, did_you_mean
from uaef_pipeline.model.score import MetricSpec, Score
from uaef_pipeline.model.trace import AgentTrace

MetricFunction = Callable[..., Score | float]
INPUTS = ("turn", "expected", "trace", "case")
EXPECTATIONS = ("expected_output", "context", "expected_tool_calls")


@dataclass(frozen=True)
class FunctionMetric:
    spec: MetricSpec
    function: MetricFunction
    inputs: tuple[str, ...]
    expects: tuple[str, ...]
    """The dataset fields that the score depends on. Cases where they changed are left out of a comparison."""

    def configured(self, options: Mapping[str, JsonValue]) -> Self:
        """The metric with some of its options replaced, each checked against its annotation."""
        if not options:
            return self
        hints = get_type_hints(self.function, include_extras=True)
        checked = dict(self.spec.options)
        for name, value in options.items():
            place = f"metric_options.{self.spec.name}.{name}"
            if name not in checked:
                raise UserError(f"{place}: no such option.{did_you_mean(name, checked)} Its options: {list(checked)}.")
            try:
                checked[name] = to_jsonable_python(TypeAdapter(hints.get(name, Any)).validate_python(value))
            except ValidationError as error:
                raise UserError(f"{place}: {first_problem(error)}.") from None
        return replace(self, spec=self.spec.model_copy(update={"options": checked}))

    def __call__(self, trace: AgentTrace, case: Case | None = None) -> Score:
        units = units_of(trace, case, per_turn="turn" in self.inputs, labelled="expected" in self.inputs)
        if len(units) == 1 and units[0].number is None:
            return self._score(units[0], trace, case)
        return combine_turns(units, [self._score(unit, trace, case) for unit in units], self.spec.dimension)

    def _score(self, unit: Unit, trace: AgentTrace, case: Case | None) -> Score:
        available = {"turn": unit.turn, "expected": unit.expected, "trace": trace, "case": case}
        try:
            result = self.function(*[available[name] for name in self.inputs], **self.spec.options)
            score = result if isinstance(result, Score) else Score(float(result))
        except Exception as error:  # One metric's fault costs only its own score.
            return Score.failed(f"{self.spec.name} raised {type(error).__name__}: {error}")
        if score.status == "scored" and (score.score is None or not 0 <= score.score <= 1):
            return Score.failed(f"{self.spec.name} gave {score.score}, which is not between 0 and 1")
        return score


def metric(
    *, dimension: str, version: int | str = 1, kind: str = "deterministic", expects: tuple[str, ...] | None = None
) -> Callable[[MetricFunction], FunctionMetric]:
    """Make a metric of a function that returns a `Score` or a number from 0 to 1.

    Its positional parameters say what it is given. With `turn` it scores every turn. With `expected` too it scores what
    each dataset row speaks of: one turn, or the conversation merged into one. With neither it scores the conversation.
    `trace` and `case` are always on offer. Keyword-only parameters are its options.
    """

    def define(function: MetricFunction) -> FunctionMetric:
        parameters = inspect.signature(function).parameters.values()
        inputs = tuple(one.name for one in parameters if one.kind is not one.KEYWORD_ONLY)
        if unknown := [name for name in inputs if name not in INPUTS]:
            raise UserError(
                f"The metric {function.__name__} takes {unknown[0]!r}. Name its parameters from {', '.join(INPUTS)}, "
                "and put its options after a `*`."
            )
        spec = MetricSpec(
            name=function.__name__,
            dimension=dimension,
            kind=kind,
            version=str(version),
            description=" ".join((inspect.getdoc(function) or "").split("\n\n")[0].split()),
            options=to_jsonable_python(function.__kwdefaults__ or {}),
        )
        reads_dataset = "expected" in inputs or "case" in inputs
        return FunctionMetric(spec, function, inputs, expects or (EXPECTATIONS if reads_dataset else ()))

    return define
