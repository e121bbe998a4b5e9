"""All of a store's runs at once."""

from collections.abc import Sequence

from uaef_pipeline.model.run import Run, RunSummary
from uaef_pipeline.store.objects import concurrently
from uaef_pipeline.store.store import Store


def all_runs(store: Store) -> list[Run]:
    """In full, the most current first."""
    return [run for run in concurrently(store.runs.find, [row.run_id for row in store.runs.rows()]) if run]


def baselines_among(store: Store, runs: Sequence[RunSummary]) -> set[str]:
    """The id of each experiment's baseline. Live traffic has none: a day is compared with the days before."""
    names = {run.experiment for run in runs if not run.day}
    return {baseline for name in names if (baseline := store.runs.experiment(name, [*runs]).baseline)}
