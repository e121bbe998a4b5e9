"""The models that judge."""

from pydantic import Field

from uaef_pipeline.model.base import StrictModel


class JudgeSettings(StrictModel):
    model: str = Field(description="`openai:NAME`, `bedrock:ID` or `anthropic:ID`.")


class JudgeKeys(StrictModel):
    judge: JudgeSettings | None = None
