"""Blocking clients, called through a judging session's cache, budget, rate limit and retries."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from threading import Lock
from typing import TYPE_CHECKING, Any

from pydantic import JsonValue

from uaef_pipeline.judges.errors import FaultKind, JudgingStopped, ServiceFault
from uaef_pipeline.judges.keys import without_key
from uaef_pipeline.model.settings.integrations import AgentCoreEvaluationSettings, EmbeddingSettings
from uaef_pipeline.model.settings.judges import ServiceSettings

if TYPE_CHECKING:
    from uaef_pipeline.judges.session import JudgingSession

_KINDS: dict[int, FaultKind] = {401: "credentials", 403: "credentials", 404: "not_found", 408: "timeout", 429: "busy"}
# Threads start on demand and the gate bounds them; in a small pool, a request's wait would count as its time-out.
_threads = ThreadPoolExecutor(1024, thread_name_prefix="service")
_making_client = Lock()


async def ask_service(
    session: "JudgingSession", service: str, settings: ServiceSettings, request: object, call: Callable[[], JsonValue]
) -> JsonValue:
    """`request` is all that the answer depends on. `call` raises `ServiceFault`, and runs only if none is cached."""
    attempt = partial(asyncio.get_running_loop().run_in_executor, _threads, call)
    return await session.cached(request, lambda: session.gate(service, settings).send(attempt), service=service)


def http_fault(status: int, message: str, key: str | None = None) -> ServiceFault:
    kind = _KINDS.get(status, "server" if status >= 500 else "rejected")
    return ServiceFault(kind, without_key(f"HTTP {status}, {message}", key))


def call_aws(
    service: str, operation: str, settings: EmbeddingSettings | AgentCoreEvaluationSettings, **arguments: object
) -> Any:
    from botocore import exceptions

    environment = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
    try:
        with _making_client:
            limits = (settings.timeout_s, settings.concurrency)
            client = _aws_client(service, settings.region, settings.base_url, *limits, environment)
        return getattr(client, operation)(**arguments)
    except exceptions.ClientError as error:
        status, problem = error.response["ResponseMetadata"]["HTTPStatusCode"], error.response["Error"]
        raise http_fault(status, f"{problem.get('Code')}: {problem.get('Message')}") from None
    except exceptions.ReadTimeoutError:
        raise ServiceFault("timeout", f"timed out after {settings.timeout_s:g} s") from None
    except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
        raise ServiceFault("unreachable", str(error)) from None
    except exceptions.ParamValidationError:  # Its message can quote the conversation.
        raise ServiceFault("rejected", "the request does not fit the service's limits") from None
    except exceptions.BotoCoreError as error:
        raise JudgingStopped(f"{service} cannot be used: {error}. Check your AWS credentials and Region.") from None


@lru_cache(maxsize=8)
def _aws_client(
    service: Any, region: str | None, url: str | None, timeout_s: float, connections: int, environment: object
) -> Any:
    import boto3
    from botocore.config import Config

    config = Config(read_timeout=timeout_s, retries={"total_max_attempts": 1}, max_pool_connections=connections)
    session = boto3.Session(region_name=region or os.environ.get("AWS_REGION"))
    return session.client(service, endpoint_url=url, config=config)
