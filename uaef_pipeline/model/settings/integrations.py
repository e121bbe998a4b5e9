"""Services that other evaluators need."""

from pydantic import Field

from uaef_pipeline.model.base import StrictModel


class EmbeddingSettings(StrictModel):
    model: str = Field(pattern=r"^(openai|bedrock):.+", description="`openai:NAME` or `bedrock:ID`.")
    base_url: str | None = Field(None, description="A server of your own; it is not taken from `judge`.")


class AgentCoreEvaluationSettings(StrictModel):
    region: str | None = Field(None, description="By default the AWS configuration's.")
    requests_per_minute: float = Field(100, gt=0, description="Keep it within your account's quota of evaluations.")
    concurrency: int = Field(8, ge=1, description="Requests in flight at once.")
    timeout_s: float = Field(120, gt=0, description="How long one request may take.")


class IntegrationKeys(StrictModel):
    embeddings: EmbeddingSettings | None = Field(
        None, description="The embedding model of `ragas_answer_relevancy` and `ragas_answer_correctness`."
    )
    agentcore_evaluations: AgentCoreEvaluationSettings = Field(
        default_factory=AgentCoreEvaluationSettings, description="How the `agentcore:` metrics reach the service."
    )
