"""Runs one shard function over many tasks: inline for small work, else on worker processes."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, as_completed
from typing import TypeVar

from uaef_pipeline.progress import report_progress
from uaef_pipeline.project import Project

Task = TypeVar("Task")
Result = TypeVar("Result")

# Starting the workers takes about this long.
_INLINE_SECONDS = 3.0


def run_tasks(
    project: Project, work: Callable[[Project, Task], Result], tasks: Sequence[Task], *, activity: str, seconds: float
) -> list[Result]:
    """The results in the tasks' order. `seconds` estimates the whole on one core. `work` must be safe to repeat."""
    if not tasks:
        return []
    report_progress(activity, 0, len(tasks))
    executor = _executor(project) if len(tasks) > 1 and seconds > _INLINE_SECONDS else None
    if executor is None:
        results = []
        for task in tasks:
            results.append(work(project, task))
            report_progress(activity, len(results), len(tasks))
        return results
    futures = [executor.submit(work, project, task) for task in tasks]
    try:
        for done, future in enumerate(as_completed(futures), 1):
            future.result()
            report_progress(activity, done, len(tasks))
    finally:
        for future in futures:
            future.cancel()
    return [future.result() for future in futures]


def _executor(project: Project) -> Executor | None:
    # Unlike multiprocessing's, loky's workers do not run the user's script again, and they outlast one stage.
    import loky

    processes = project.settings.workers.processes or loky.cpu_count()
    pool: Executor | None = loky.get_reusable_executor(processes) if processes > 1 else None
    return pool
