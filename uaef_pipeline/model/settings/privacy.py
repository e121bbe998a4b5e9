"""What the scrubber looks for."""

from pydantic import Field

from uaef_pipeline.model.base import StrictModel


class PiiSettings(StrictModel):
    enabled: bool = Field(True, description="Replace personal data before anything is stored or judged.")
    names: bool = Field(True, description="Find people's names with the name model.")


class PrivacyKeys(StrictModel):
    pii: PiiSettings = Field(default_factory=PiiSettings)
