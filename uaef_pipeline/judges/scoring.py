"""Scores traces on judged metrics: one at a time, or a stream of them with the judge kept busy."""

import asyncio
import os
import secrets
from collections.abc import AsyncIterable, Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, TypeVar

from pydantic_core import to_json

from uaef_pipeline.judges.errors import JudgeError, JudgingStopped
from uaef_pipeline.judges.session import JudgingSession
from uaef_pipeline.judges.verdict_cache import keeping_ledger
from uaef_pipeline.metrics.definition import JudgedMetric, checked_score
from uaef_pipeline.metrics.facts import FactFinder
from uaef_pipeline.model.case import Case
from uaef_pipeline.model.errors import UserError
from uaef_pipeline.model.score import Score
from uaef_pipeline.model.settings import Settings
from uaef_pipeline.model.trace import AgentTrace
from uaef_pipeline.privacy import Scrubber, prepare_scrubbing

Item = TypeVar("Item")
Result = TypeVar("Result")

# One thread: scrubbing must not hold up replies in the loop, and the scrubber's models are not shared.
_scrubbing = ThreadPoolExecutor(1, thread_name_prefix="scrubbing")
_THROW_AWAY_KEY = secrets.token_bytes(32)


async def judge_scrubbed(
    session: JudgingSession, metrics: Sequence[JudgedMetric], trace: AgentTrace, case: Case | None
) -> dict[str, Score]:
    """For a pair that is scrubbed and aligned. A metric that raises costs only its own score."""
    scores = await asyncio.gather(*(_score(session, one, trace, case) for one in metrics))
    return {one.spec.name: score for one, score in zip(metrics, scores, strict=True)}


async def judge_unscrubbed(
    session: JudgingSession, metrics: Sequence[JudgedMetric], trace: AgentTrace, case: Case | None
) -> dict[str, Score]:
    """Scrubs a copy first. The caller's trace and case are not changed."""
    try:
        pair = await asyncio.get_running_loop().run_in_executor(_scrubbing, _scrubbed, session, trace, case)
    except JudgeError as error:
        return {one.spec.name: Score.failed(str(error)) for one in metrics}
    return await judge_scrubbed(session, metrics, *pair)


def _scrubbed(session: JudgingSession, trace: AgentTrace, case: Case | None) -> tuple[AgentTrace, Case | None]:
    project = session.project
    key = project.scrub_key if session.uses_store else _key_without_store()
    prepare_scrubbing(project)
    facts, scrubber = FactFinder(key), Scrubber(project, key)
    trace = trace.model_copy(deep=True)
    facts.add_to_trace(trace)
    if case is not None:
        case = case.model_copy(deep=True)
        facts.add_to_case(case)
        case = scrubber.case(case)
    trace = scrubber.trace(trace)
    if any(scrubber.leftovers(to_json(part, exclude_none=True)) for part in (trace, case) if part):
        raise JudgeError("personal data was left after scrubbing, so nothing was sent to the judge")
    return scrubber.align(trace, case)


def _key_without_store() -> bytes:
    try:
        return bytes.fromhex(os.environ.get("UAEF_SCRUB_KEY", "")) or _THROW_AWAY_KEY
    except ValueError:
        raise UserError("UAEF_SCRUB_KEY must hold 64 hex digits, such as `openssl rand -hex 32` prints.") from None


async def _score(session: JudgingSession, metric: JudgedMetric, trace: AgentTrace, case: Case | None) -> Score:
    with keeping_ledger(trace.trace_id) as ledger:
        try:
            score = checked_score(await metric.score(session, trace, case))
        except JudgingStopped:
            raise
        except JudgeError as error:
            score = Score.failed(str(error))
        except Exception as error:
            score = Score.failed(f"{type(error).__name__}: {error}"[:500])
    if ledger.stop:
        raise ledger.stop
    if ledger.digests:
        score.details = (score.details or {}) | {"verdicts": [*sorted(ledger.digests)]}
    return score


async def for_each(settings: Settings, items: AsyncIterable[Item], work: Callable[[Item], Awaitable[None]]) -> None:
    """Works on enough items at once to fill every request slot, and reads no further ahead."""
    slots = [service.concurrency for service in (settings.judge, settings.decision_model) if service]
    window = asyncio.Semaphore(3 * max(slots, default=8))
    try:
        async with asyncio.TaskGroup() as group:
            async for item in items:
                await window.acquire()
                group.create_task(_awaited(work, item)).add_done_callback(lambda _: window.release())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def _awaited(work: Callable[[Item], Awaitable[None]], item: Item) -> None:
    await work(item)


def run_blocking(coroutine: Coroutine[Any, Any, Result]) -> Result:
    """Like `asyncio.run`, and it also works where a loop is running already, as in a notebook."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _run_in_thread(coroutine)
    return asyncio.run(coroutine)


def _run_in_thread(coroutine: Coroutine[Any, Any, Result]) -> Result:
    started: list[asyncio.Task[Any]] = []

    async def noted() -> Result:
        started.extend(asyncio.all_tasks())
        return await coroutine

    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(copy_context().run, lambda: asyncio.run(noted()))
        try:
            return outcome.result()
        except KeyboardInterrupt:
            # An interrupted notebook cell must stop paying.
            for task in started:
                task.get_loop().call_soon_threadsafe(task.cancel)
            raise
