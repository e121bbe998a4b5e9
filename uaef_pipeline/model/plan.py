"""What a user asks for, and the frozen plan that a run then follows."""

from pydantic import Field

from uaef_pipeline.model.base import Model
from uaef_pipeline.model.run import AgentDescription, SourceFile
from uaef_pipeline.model.settings import Settings


class RunRequest(Model):
    """The options of `uaef run`. It travels as Dagster run config, so it holds names and paths only."""

    agent_version: str
    dataset: str = "default"
    dataset_path: str | None = None
    paths: list[str] = Field(default_factory=list)
    """Empty for the partition's folder in the landing zone."""
    from_run: str | None = None
    """Evaluate this run's stored traces instead of files."""
    metrics: list[str] | None = None
    preset: str | None = None
    commit: str | None = None
    design: str | None = None
    experiment: str | None = None
    objective: str | None = None
    format: str | None = None
    columns: dict[str, str] = Field(default_factory=dict)
    baseline: str | None = None


class Plan(Model):
    request: RunRequest
    experiment: str
    settings: Settings
    """The project's settings with the request's choices laid over them."""
    sources: list[SourceFile]
    dataset: SourceFile | None
    agent: AgentDescription
    """Already scrubbed."""
    project_commit: str | None
    project_dirty: bool | None
