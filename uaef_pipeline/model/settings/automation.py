"""What happens unattended."""

from pydantic import Field

from uaef_pipeline.model.base import StrictModel


class LandingSettings(StrictModel):
    keep_raw: bool = Field(False, description="Keep fetched and recorded traces after their run is published.")


class AutomationKeys(StrictModel):
    landing: LandingSettings = Field(default_factory=LandingSettings)
