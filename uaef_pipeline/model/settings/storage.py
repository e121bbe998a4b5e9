"""Where results are kept and where shards are computed."""

import re

from pydantic import Field, field_validator

from uaef_pipeline.model.base import StrictModel


class StoreSettings(StrictModel):
    s3_bucket: str | None = Field(
        None, description="Keep results in this bucket, not in the project folder. `UAEF_S3_BUCKET` overrides it."
    )
    s3_prefix: str = Field("", description="A folder inside the bucket. `UAEF_S3_PREFIX` overrides it.")
    dynamodb_table: str | None = Field(
        None, description="The table that lists the bucket's runs. `UAEF_DYNAMODB_TABLE` overrides it."
    )

    @field_validator("s3_bucket", "dynamodb_table")
    @classmethod
    def _plain_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[\w.-]{3,255}", name, re.ASCII):
            raise ValueError("give the name alone, such as my-results; a folder in the bucket goes in s3_prefix")
        return name

    @field_validator("s3_prefix")
    @classmethod
    def _folder(cls, prefix: str) -> str:
        return "".join(f"{part}/" for part in prefix.split("/") if part)


class WorkerSettings(StrictModel):
    processes: int | None = Field(None, ge=1, description="Worker processes for large runs; by default one a core.")
    dask_address: str | None = Field(
        None, description="Compute shards on this Dask scheduler, such as `tcp://127.0.0.1:8786`."
    )
    wait_s: float = Field(60, gt=0, description="How long to wait while the Dask cluster has no worker.")
    timeout_s: float = Field(1800, gt=0, description="How long to wait while the Dask cluster finishes no shard.")


class StorageKeys(StrictModel):
    store: StoreSettings = Field(default_factory=StoreSettings, description="Where results are kept.")
    workers: WorkerSettings = Field(default_factory=WorkerSettings, description="Where shards are computed.")
