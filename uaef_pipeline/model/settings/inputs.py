"""How trace files are read."""

from pydantic import Field

from uaef_pipeline.model.base import StrictModel


class InputKeys(StrictModel):
    format: str | None = Field(None, description="Read every trace file with this adapter instead of recognising it.")
