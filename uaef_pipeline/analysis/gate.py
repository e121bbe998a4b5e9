"""Whether a candidate may be released, and the sentences that say why."""

from collections.abc import Iterable

from uaef_pipeline.analysis.assessment import assess
from uaef_pipeline.model.comparison import Comparison, MetricComparison, Outcome
from uaef_pipeline.model.run import MissedFloor, RunSummary
from uaef_pipeline.model.settings.scoring import ScoringKeys

_WORST_LAST: tuple[Outcome, ...] = ("pass", "inconclusive", "fail")
_NAMED = 5


def worst_outcome(outcomes: Iterable[Outcome]) -> Outcome:
    return max(outcomes, key=_WORST_LAST.index, default="pass")


def missed_user_floors(run: RunSummary, settings: ScoringKeys) -> list[MissedFloor]:
    means = {name: (metric.dimension, metric.mean) for name, metric in run.metrics.items()}
    return [missed for missed in assess(means, settings, errors=False).missed_floors if missed.set_by_user]


def floors_outcome(missed: Iterable[MissedFloor]) -> Outcome:
    """A floor on something that was not scored is neither cleared nor missed."""
    return worst_outcome("inconclusive" if one.mean is None else "fail" for one in missed)


def describe_floor(missed: MissedFloor) -> str:
    whose = "your" if missed.set_by_user else "the default"
    if missed.mean is None:
        return f"{missed.name} was not scored, so {whose} floor of {missed.floor:g} cannot be checked."
    return f"{missed.name} is {missed.mean:.3f}, under {whose} floor of {missed.floor:g}."


def decide(comparison: Comparison) -> Comparison:
    """Fill in the outcome, its reasons, the warnings and the headline."""
    metrics = comparison.metrics
    regressed = [name for name, change in metrics.items() if change.verdict == "regression" and change.gating]
    regressed.sort(key=lambda name: -abs(metrics[name].percent or 0))
    reasons = [_describe_change(name, metrics[name]) for name in regressed]
    reasons += [describe_floor(missed) for missed in comparison.missed_floors]
    doubts = [_describe_change(name, one) for name, one in metrics.items() if one.blocks and name not in regressed]
    if comparison.lost_cases:
        doubts.append(f"{_cases(comparison.lost_cases)} scored in the baseline, but absent or errored here.")
    if not any(change.gating and change.verdict != "not_comparable" for change in metrics.values()):
        doubts.append("There is no gating metric that both runs scored on the same cases.")
    comparison.reasons = reasons + doubts
    comparison.warnings += _warnings(comparison)
    comparison.outcome = worst_outcome(
        ["fail" if regressed else "inconclusive" if doubts else "pass", floors_outcome(comparison.missed_floors)]
    )
    comparison.headline = _headline(comparison, regressed)
    return comparison


def _warnings(comparison: Comparison) -> list[str]:
    warnings = [
        _describe_change(name, change)
        for name, change in comparison.metrics.items()
        if not change.blocks and change.verdict != "unchanged" and (change.is_drop or change.delta is None)
    ]
    if comparison.changed_cases:
        warnings.append(f"{_cases(comparison.changed_cases)} left out where the expectations changed.")
    if comparison.newly_skipped_cases:
        warnings.append(f"{_cases(comparison.newly_skipped_cases)} left out of a metric that now skips them.")
    if not comparison.paired:
        warnings.append("The runs have different conversations, so they were compared unpaired.")
    return warnings


def _headline(comparison: Comparison, regressed: list[str]) -> str:
    candidate, baseline, metrics = comparison.candidate_label, comparison.baseline_label, comparison.metrics
    if candidate == baseline:
        candidate, baseline = f"{candidate} ({comparison.candidate[:8]})", f"{baseline} ({comparison.baseline[:8]})"
    if regressed:
        worst = _movement(regressed[0], metrics[regressed[0]])
        return f"{candidate} is worse than {baseline}: {worst}{_others(regressed)}."
    if comparison.outcome == "fail":
        return f"{candidate} fails: {describe_floor(next(m for m in comparison.missed_floors if m.mean is not None))}"
    if comparison.outcome == "inconclusive":
        doubt = comparison.reasons[0].split(". ")[0].rstrip(".")
        return f"It is not clear that {candidate} is as good as {baseline}: {doubt}."
    improved = [name for name, change in metrics.items() if change.verdict == "improvement" and change.gating]
    improved.sort(key=lambda name: -abs(metrics[name].percent or 0))
    aside = [name for name, change in metrics.items() if change.verdict == "regression"]
    but = f"; outside the gate, {_movement(aside[0], metrics[aside[0]])}" if aside else ""
    if improved:
        best = _movement(improved[0], metrics[improved[0]])
        return f"{candidate} is better than {baseline}: {best}{_others(improved)}{but}."
    return f"{candidate} passes against {baseline}: no gating metric shows a regression{but}."


def _others(names: list[str]) -> str:
    others = len(names) - 1
    return f", and {others} more {'metric' if others == 1 else 'metrics'} did likewise" if others else ""


def _movement(name: str, change: MetricComparison) -> str:
    direction = "rose" if (change.delta or 0) > 0 else "fell"
    by = f" {abs(change.percent):.3g}%" if change.percent is not None and abs(change.percent) < 999 else ""
    return f"{name} {direction}{by}, from {change.shown(change.baseline)} to {change.shown(change.candidate)}"


def _describe_change(name: str, change: MetricComparison) -> str:
    if change.verdict == "not_comparable":
        return f"{name} is not comparable. {change.note}"
    if change.verdict == "regression":
        aside = "" if change.gating else ", outside the gate"
        return f"{_movement(name, change)}: a {change.severity} regression{aside}."
    moved = f" Worse: {_listed(change.worse_cases, change.worse)}." if change.worse else ""
    settle = f" About {change.more_trials} more trials of each case would settle it." if change.more_trials else ""
    return f"{_movement(name, change)}, which noise could explain.{moved}{settle}"


def _listed(cases: list[str], total: int) -> str:
    return ", ".join(cases[:_NAMED]) + (f" and {total - _NAMED:,} more" if total > _NAMED else "")


def _cases(cases: list[str]) -> str:
    count = "1 case" if len(cases) == 1 else f"{len(cases):,} cases"
    return f"{count} ({_listed(cases, len(cases))}) {'was' if len(cases) == 1 else 'were'}"
