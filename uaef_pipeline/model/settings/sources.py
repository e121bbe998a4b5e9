"""Traces that the product fetches or records itself."""

from pydantic import Field

from uaef_pipeline.model.base import StrictModel


class AgentSettings(StrictModel):
    target: str = Field(description="An HTTP endpoint, an AgentCore runtime ARN, a Bedrock agent or `module:function`.")


class SourceKeys(StrictModel):
    agents: dict[str, AgentSettings] = Field(default_factory=dict, description="Agents that can be called, by name.")
