"""`uaef run --dry-run`: what judging a run would take."""

from uaef_pipeline.judges.rubric_metric import RubricMetric
from uaef_pipeline.metrics.catalog import choose_metrics, split_metrics
from uaef_pipeline.model.errors import UserError
from uaef_pipeline.model.judging import Estimate
from uaef_pipeline.model.plan import RunRequest
from uaef_pipeline.project import Project
from uaef_pipeline.stages.dataset import ingest_dataset
from uaef_pipeline.stages.ingest import ingest_traces
from uaef_pipeline.stages.judge_shards import judge_shards
from uaef_pipeline.stages.plan import load_plan, make_plan
from uaef_pipeline.stages.score import stored_scores


def estimate(project: Project, request: RunRequest) -> Estimate:
    """Calls no judge and publishes nothing. The traces are read and scrubbed, and the real run reuses that work."""
    plan = project.store.documents.put_manifest(make_plan(project, request))
    scrubbed, dataset = ingest_traces(project, plan), ingest_dataset(project, plan)
    if scrubbed.leftovers or dataset.leftovers:
        raise UserError("Personal data is left after scrubbing, so the run would stop before it judged anything.")
    project, traces = load_plan(project, plan)[0], scrubbed.traces
    _, judged = split_metrics(choose_metrics(project, traces.recorded_scores))
    session = judge_shards(project, stored_scores(project, traces, dataset.cases, [*judged]), judged, dry_run=True)
    sure, possible = session.usage(), session.possible.usage()
    budget = project.settings.budget
    too_many = budget.max_calls is not None and sure.calls > budget.max_calls
    too_dear = budget.max_cost_usd is not None and (sure.cost_usd or 0) > budget.max_cost_usd
    return Estimate(
        traces=traces.traces,
        judged_metrics=[one.spec.name for one in judged],
        calls=sure.calls,
        most_calls=sure.calls + possible.calls,
        cache_hits=sure.cache_hits,
        input_tokens=sure.input_tokens,
        cost_usd=sure.cost_usd,
        most_cost_usd=None if sure.cost_usd is None or possible.cost_usd is None else sure.cost_usd + possible.cost_usd,
        services=sure.services,
        open_ended=[one.spec.name for one in judged if sure.calls and not isinstance(one, RubricMetric)],
        within_budget=not (too_many or too_dear),
    )
