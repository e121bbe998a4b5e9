"""The Dagster instance in which a project's runs appear."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
from filelock import FileLock

from uaef_pipeline.project import Project
from uaef_pipeline.store.objects import FolderObjects

# Captured output would swallow the progress bars, and would keep whatever a user's own code prints.
_DAGSTER_YAML = b"""\
telemetry:
  enabled: false
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
"""


def dagster_home(project: Project) -> Path:
    """`DAGSTER_HOME`, which is left as it is, else a folder of the project's with telemetry off."""
    if chosen := os.environ.get("DAGSTER_HOME"):
        return Path(chosen)
    home = project.create_state_folder() / "dagster"
    FolderObjects(home).put_if_absent("dagster.yaml", _DAGSTER_YAML)
    return home


def instance_lock(project: Project) -> FileLock:
    """Creating the instance's databases, or one partition key, from two processes at once fails."""
    return FileLock(project.create_state_folder() / "dagster.lock")


@contextmanager
def open_instance(project: Project) -> Iterator[dg.DagsterInstance]:
    with instance_lock(project):
        instance = dg.DagsterInstance.from_config(str(dagster_home(project)))
        # Each storage creates its tables on first use.
        _ = instance.run_storage, instance.event_log_storage, instance.schedule_storage
    with instance:
        yield instance
