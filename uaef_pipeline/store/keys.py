"""The keys that make up a run."""

from uaef_pipeline.model.run import Run, Shard


def run_key(run_id: str) -> str:
    return f"runs/{run_id}.json"


def recency_key(run_id: str) -> str:
    return f"recency/{run_id}.json"


def shard_key(shard: Shard | str) -> str:
    digest = shard if isinstance(shard, str) else shard.sha256
    return f"shards/{digest[:2]}/{digest}.parquet"


def name_in(key: str) -> str:
    """The hash or id that an object is named after."""
    return key.rpartition("/")[2].partition(".")[0]


def shards_of(run: Run) -> list[Shard]:
    scores = [shard for metric in run.scores.values() for shard in (*metric.shards, metric.results)]
    return [*run.traces.shards, *([run.cases.shard] if run.cases else []), *scores]
