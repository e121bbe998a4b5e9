"""Finds the objects that hang on runs: reports, comparisons, manifests, cache entries and the like.

An object belongs to a run if its key or its JSON names the run's id, or one of the run's shards. So a new kind of
object is deleted and copied with its runs without being listed here.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

from uaef_pipeline.model.run import Run
from uaef_pipeline.store.keys import name_in
from uaef_pipeline.store.objects import concurrently
from uaef_pipeline.store.store import Store
from uaef_pipeline.store.usage import VERDICTS, Usage, content_of

_ID_OR_HASH = re.compile(r"(?<![0-9a-f])(?:[0-9a-f]{64}|[0-9a-f]{16})(?![0-9a-f])")
# These outlive the runs that they name, or are handled by name.
_NOT_RESULTS = (
    "store.json",
    "cache/",
    "calibrations/",
    "claims/",
    "deleting/",
    "experiments/",
    "landing/",
    "log/",
    "manifests/",
    "recency/",
    "runs/",
    "shards/",
    "tombstones/",
)


def results_naming(store: Store, run_ids: Collection[str]) -> dict[str, set[str]]:
    """The key of each report, comparison or other result about any of the runs, and every id that it names."""

    def named(key: str) -> set[str]:
        content = store.objects.get(key) if key.endswith(".json") else None
        return names_in(key.encode()) | names_in(content)

    keys = [key for key in store.objects.keys("") if not key.startswith(_NOT_RESULTS)]
    found = zip(keys, concurrently(named, keys), strict=True)
    return {key: names for key, names in found if not names.isdisjoint(run_ids)}


def cache_entries_naming(store: Store, hashes: set[str]) -> set[str]:
    cached = store.objects.keys("cache/") if hashes else []
    keys = [key for key in cached if key.endswith(".json") and not key.startswith(VERDICTS)]
    names_one = concurrently(lambda key: not hashes.isdisjoint(names_in(store.objects.get(key))), keys)
    return {key for key, found in zip(keys, names_one, strict=True) if found}


class _Manifest(NamedTuple):
    key: str
    plan: str
    """A plan's own digest, or that of the plan which a stage followed."""
    is_spent: bool


def spent_manifests(store: Store, shards: set[str], deleted: Usage, living: Usage) -> set[str]:
    """Every plan that led to one of the shards or planned only a deleted run, and all that followed those plans."""

    def look_at(key: str) -> _Manifest:
        document = store.objects.get(key)
        fields, names = content_of(document), names_in(document)
        if isinstance(request := fields.get("request"), dict):
            label = f"{request['agent_version']}/{request['dataset']}"
            files = names & (deleted.sources | living.sources)
            spent = _evaluates(deleted.runs, label, files) and not _evaluates(living.runs, label, files)
            return _Manifest(key, name_in(key), spent)
        return _Manifest(key, str(fields.get("plan", key)), not names.isdisjoint(shards))

    manifests = concurrently(look_at, store.objects.keys("manifests/"))
    plans = {manifest.plan for manifest in manifests if manifest.is_spent}
    return {manifest.key for manifest in manifests if manifest.plan in plans}


def _evaluates(runs: list[Run], label: str, files: set[str]) -> bool:
    return bool(files) and any(
        run.label == label and files <= {source.sha256 for source in run.traces.sources} for run in runs
    )


def names_in(content: bytes | None) -> set[str]:
    """Everything that looks like a run's id or a hash."""
    return set(_ID_OR_HASH.findall((content or b"").decode(errors="replace")))
