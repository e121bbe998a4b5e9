"""Dagster's UI, with the sensors and the schedule on."""

from collections.abc import Callable
from pathlib import Path

from uaef_pipeline.project import Project


def dev(*, port: int = 3000, on_ready: Callable[[str], None] = print, project_dir: str | Path | None = None) -> None:
    """Serve on 127.0.0.1 until interrupted. `on_ready` is given the UI's address."""
    project = Project.open(project_dir)
    from uaef_pipeline.assets.schedule import check_schedule
    from uaef_pipeline.resources.servers import serve_dagster

    check_schedule(project.settings.schedule)
    serve_dagster(project, port, on_ready)
