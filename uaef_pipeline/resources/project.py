"""The project folder as a Dagster resource."""

import dagster as dg

from uaef_pipeline.project import Project


class ProjectResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """Gives the assets their settings, store and workers."""

    folder: str

    def open(self) -> Project:
        """Settings are read afresh, so an edit to `uaef.yaml` needs no reload."""
        return Project.open(self.folder)
