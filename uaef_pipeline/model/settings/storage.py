"""Where results are kept and where shards are computed."""

from pydantic import Field

from uaef_pipeline.model.base import StrictModel


class WorkerSettings(StrictModel):
    processes: int | None = Field(None, ge=1, description="Worker processes for large runs; by default one a core.")


class StorageKeys(StrictModel):
    workers: WorkerSettings = Field(default_factory=WorkerSettings)
