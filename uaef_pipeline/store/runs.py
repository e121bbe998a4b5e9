"""Publishing runs, finding them again, and their experiments."""

import re
from datetime import UTC, datetime

from uaef_pipeline.model.errors import UserError, did_you_mean
from uaef_pipeline.model.run import Experiment, Run, RunSummary
from uaef_pipeline.store.documents import Documents
from uaef_pipeline.store.index import IndexEntry, Recency, RunIndex
from uaef_pipeline.store.log import Log
from uaef_pipeline.store.objects import Objects

RUN_ID_LENGTH = 16
_RUN_ID = re.compile(rf"[0-9a-f]{{{RUN_ID_LENGTH}}}")
_SHORTEST_PREFIX = 4
_LISTED_REJECTIONS = 20


class Runs:
    def __init__(self, objects: Objects, index: RunIndex) -> None:
        self._objects, self._index = objects, index
        self._documents, self._log = Documents(objects), Log(objects)

    def publish(self, run: Run) -> Run:
        """Commit the run and make it current. A run that exists already is kept as it first was."""
        created = self._documents.put_if_absent(f"runs/{run.run_id}.json", run)
        stored = run if created else self.get(run.run_id)
        now = datetime.now(UTC)
        traces_at = now
        if run.supersedes:
            # Evaluating older traces again never displaces newer ones.
            traces_at = self._recency(self.get(run.supersedes)).traces_at
            traces_at = traces_at if created else max(traces_at, self._recency(stored).traces_at)
        self._documents.put(f"recency/{run.run_id}.json", Recency(traces_at=traces_at, evaluated_at=now))
        self._index.put(self._entry(stored))
        self._log.append(
            "reevaluate" if run.supersedes else "evaluate",
            run.run_id,
            run=run.label,
            new=created,
            project_commit=run.project_commit,
            supersedes=run.supersedes,
        )
        return stored

    def get(self, reference: str) -> Run:
        """By id, a unique start of one, or `AGENT_VERSION/DATASET` for that pair's current run."""
        run = self._documents.get(f"runs/{reference}.json", Run) if _RUN_ID.fullmatch(reference) else None
        run = run or self._documents.get(f"runs/{self._resolve(reference)}.json", Run)
        if run is None:
            raise UserError(f"The run {reference} is no longer in the store.")
        return run

    def summaries(self) -> list[RunSummary]:
        """Every run, the most current first."""
        return [entry.run for entry in self.entries()]

    def entries(self) -> list[IndexEntry]:
        """The index, first brought in line with the objects: a writer may have died between the two."""
        entries = {entry.run.run_id: entry for entry in self._index.entries()}
        committed = {key.removeprefix("runs/").removesuffix(".json") for key in self._objects.keys("runs/")}
        for run_id in entries.keys() - committed:
            self._index.remove(run_id)
            del entries[run_id]
        for run_id in committed - entries.keys():
            if run := self._documents.get(f"runs/{run_id}.json", Run):
                entries[run_id] = self._entry(run)
                self._index.put(entries[run_id])
        return sorted(entries.values(), key=lambda one: (one.recency.traces_at, one.recency.evaluated_at), reverse=True)

    def current(self, agent_version: str, dataset: str) -> Run | None:
        found = (run for run in self.summaries() if (run.agent_version, run.dataset) == (agent_version, dataset))
        return next((self.get(run.run_id) for run in found), None)

    def experiment(self, name: str, runs: list[RunSummary] | None = None) -> Experiment:
        """With its baseline settled: the chosen run, else its first. Pass `runs` to save listing them again."""
        experiment = self._chosen(name)
        members = [run for run in (self.summaries() if runs is None else runs) if run.experiment == name]
        if experiment.baseline not in {run.run_id for run in members}:
            experiment.baseline = min(members, key=lambda run: run.created_at).run_id if members else None
        return experiment

    def set_baseline(self, run: RunSummary) -> Experiment:
        previous = self.experiment(run.experiment)
        experiment = previous.model_copy(update={"baseline": run.run_id})
        self._documents.put(f"experiments/{run.experiment}.json", experiment)
        self._log.append("baseline", run.run_id, experiment=run.experiment, previous=previous.baseline)
        return experiment

    def set_objective(self, name: str, objective: str) -> None:
        self._documents.put(f"experiments/{name}.json", self._chosen(name).model_copy(update={"objective": objective}))

    def _chosen(self, name: str) -> Experiment:
        return self._documents.get(f"experiments/{name}.json", Experiment) or Experiment(name=name)

    def _resolve(self, reference: str) -> str:
        runs = self.summaries()
        for run in runs:
            if run.label == reference:
                return run.run_id
        starting = [run.run_id for run in runs if run.run_id.startswith(reference)]
        if len(reference) >= _SHORTEST_PREFIX and len(starting) == 1:
            return starting[0]
        hint = did_you_mean(reference, [run.label for run in runs])
        raise UserError(
            f"No run is called {reference!r}.{hint} Give a run id or AGENT_VERSION/DATASET; `uaef list` shows them."
        )

    def _recency(self, run: Run) -> Recency:
        stored = self._documents.get(f"recency/{run.run_id}.json", Recency)
        return stored or Recency(traces_at=run.created_at, evaluated_at=run.created_at)

    def _entry(self, run: Run) -> IndexEntry:
        summary = run.summary()
        summary.rejections = summary.rejections[:_LISTED_REJECTIONS]
        return IndexEntry(run=summary, recency=self._recency(run))
