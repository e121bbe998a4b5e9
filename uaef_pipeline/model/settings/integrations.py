"""Services that other evaluators need."""

from pydantic import Field, field_validator

from uaef_pipeline.model.base import StrictModel
from uaef_pipeline.model.settings.judges import ServiceSettings


class EmbeddingSettings(ServiceSettings):
    model: str = Field(description="`openai:NAME` for any compatible server, or `bedrock:ID` of a Titan model.")
    region: str | None = Field(None, description="The AWS Region of a Bedrock model; by default that of your profile.")

    @field_validator("model")
    @classmethod
    def _is_supported(cls, model: str) -> str:
        if not model.startswith(("openai:", "bedrock:amazon.titan-embed")):
            raise ValueError("write openai:NAME, or a Titan model such as bedrock:amazon.titan-embed-text-v2:0")
        return model


class AgentCoreEvaluationSettings(ServiceSettings):
    region: str | None = Field(None, description="By default that of your AWS profile.")
    requests_per_minute: float | None = Field(100, gt=0, description="Keep it within your account's quota.")
    timeout_s: float = Field(120, gt=0, description="How long to wait for one reply.")


class IntegrationKeys(StrictModel):
    embeddings: EmbeddingSettings | None = Field(
        None, description="The embedding model of `ragas_answer_relevancy` and `ragas_answer_correctness`."
    )
    agentcore_evaluations: AgentCoreEvaluationSettings = Field(
        default_factory=AgentCoreEvaluationSettings, description="How the `agentcore:` metrics reach the service."
    )


# Left out of a run's settings hash, in the form that `model_dump` takes as `exclude`.
OPERATIONAL_INTEGRATION_KEYS = {"embeddings": {*ServiceSettings.model_fields, "region"}, "agentcore_evaluations": True}
