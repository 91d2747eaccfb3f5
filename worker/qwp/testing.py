"""For users' tests: see what code pushes, and run a handler, without Redis."""

import asyncio
import inspect
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest import mock

from qwp import job as jobs
from qwp.client import Client
from qwp.execution import Execution, run_job_blocking
from qwp.handlers import describe

__all__ = ["Push", "capture_pushes", "run_handler"]


@dataclass(frozen=True)
class Push:
    """One pushed job. Its payload is what a handler would get: it has been through JSON."""

    queue: str
    job: str
    payload: Any
    max_attempts: int = jobs.DEFAULT_MAX_ATTEMPTS
    delay_seconds: float = 0
    unique_key: str | None = None


@contextmanager
def capture_pushes() -> Iterator[list[Push]]:
    """Collect the pushes of every client in this process, in order, in place of sending them.

    A push that the real client would refuse is still refused.
    """
    pushes: list[Push] = []

    def record(_: Client, queue: str, batch: list[bytes], delay: float, key: str | None) -> str:
        for data in batch:
            job = jobs.decode(data, queue)
            pushes.append(Push(queue, job.job, job.payload, job.max_attempts, delay, key))
        return ""

    with mock.patch.object(Client, "_send", record):
        yield pushes


def run_handler(
    handler: Callable[..., Any],
    payload: Any = None,
    *,
    queue: str = "test",
    job: str = "test",
    attempts: int = 0,
    max_attempts: int = jobs.DEFAULT_MAX_ATTEMPTS,
) -> Any:
    """Call a handler, `def` or `async def`, once, as a worker would. What it raises is raised."""
    _, data = jobs.new(queue, job, payload, max_attempts)
    decoded = jobs.decode(jobs.rewrite(data, attempts=attempts), queue)
    execution = Execution(decoded, describe(job, handler))

    def run_on_new_loop(execution: Execution, coroutine: Coroutine[Any, Any, None]) -> None:
        if execution.value is not None and not inspect.iscoroutine(execution.value):
            coroutine.close()  # a returned Task or Future is for the test to await, on its own loop
            return
        # In a thread, because the test may be running an event loop of its own.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, coroutine).result()

    run_job_blocking(execution, run_on_new_loop)
    if execution.error is not None:
        raise execution.error
    return execution.value
