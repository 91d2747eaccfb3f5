"""For users' tests: see what code pushes, and run a handler with its hooks, without Redis."""

import asyncio
import threading
import time
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from unittest import mock

from msgspec.structs import astuple

from qwp import hooks, retry
from qwp import job as jobs
from qwp.client import Client
from qwp.execution import Execution, lifecycle, run_job_blocking
from qwp.execution.handover import adopt
from qwp.handlers import describe

__all__ = ["Push", "capture_pushes", "run_handler", "started"]


@dataclass(frozen=True)
class Push:
    """One pushed job. Its payload is what a handler would get: it has been through JSON."""

    queue: str
    job: str
    payload: Any
    max_attempts: int = jobs.DEFAULT_MAX_ATTEMPTS
    delay_seconds: float = 0
    unique_key: str | None = None
    headers: dict[str, str] = field(default_factory=dict, hash=False)


@contextmanager
def capture_pushes() -> Iterator[list[Push]]:
    """Collect the pushes of every client in this process, in order, in place of sending them.

    A push that the real client would refuse is still refused.
    """
    pushes: list[Push] = []

    def record(
        _: Client, queue: str, batch: list[bytes], delay: float, key: str | None, *__: object
    ) -> str:
        for data in batch:
            job = jobs.decode(data, queue)
            options = job.max_attempts, delay, key, job.headers
            pushes.append(Push(queue, job.job, job.payload, *options))
        return ""

    with mock.patch.object(Client, "_send", record):
        yield pushes


class _StoppingJob(jobs.Job, frozen=True):
    @property
    def stopping(self) -> bool:
        return True


class _Loop:
    """An event loop in a thread, because the test may be running a loop of its own."""

    def __init__(self) -> None:
        self._loop, self._closing = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._turn, daemon=True)
        self._thread.start()

    def _turn(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._closing.wait())

    def run(self, coroutine: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def run_for(self, execution: Execution, coroutine: Coroutine[Any, Any, None]) -> None:
        returned = execution.value
        if asyncio.isfuture(returned) and returned.get_loop() is not self._loop:
            coroutine.close()  # it is for the test to await, on its own loop
        else:
            self.run(coroutine)

    def is_this_thread(self) -> bool:
        return threading.current_thread() is self._thread

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()


class _Application(NamedTuple):
    """One that has started."""

    loop: _Loop
    set_at_startup: dict[ContextVar[Any], Any]

    def run(self, execution: Execution) -> BaseException | None:
        context = copy_context()
        context.run(adopt, {**self.set_at_startup, _enclosing: self})
        with ExitStack() as stack:
            loop = self.loop
            if loop.is_this_thread():  # an async handler has called run_handler, and is waiting
                loop = stack.enter_context(closing(_Loop()))
            context.run(run_job_blocking, execution, loop.run_for)
        return execution.error


_shared: list[_Application] = []  # by `started`, for every thread
_enclosing: ContextVar[_Application | None] = ContextVar("enclosing_application", default=None)


@contextmanager
def _application() -> Iterator[_Application]:
    if running := _enclosing.get() or next(iter(_shared), None):
        yield running
        return
    with ExitStack() as stack:
        loop = stack.enter_context(closing(_Loop()))
        before, context = copy_context(), copy_context()
        for hook in lifecycle.startup_hooks():
            context.run(lifecycle.call_hook, hook, loop.run)
        for hook in reversed(lifecycle.shutdown_hooks()):
            stack.callback(context.run, lifecycle.call_hook, hook, loop.run)
        changed = {key: new for key, new in context.items() if before.get(key, before) is not new}
        yield _Application(loop, changed)


@contextmanager
def started() -> Iterator[None]:
    """Run the on_startup hooks now and the on_shutdown hooks at the end, as one executor does.

    Each `run_handler` in the block then shares them and their event loop.
    """
    with _application() as application:
        _shared.append(application)
        try:
            yield
        finally:
            _shared.pop()


def run_handler(
    handler: Callable[..., Any],
    payload: Any = None,
    *,
    queue: str = "test",
    job: str = "test",
    attempts: int = 0,
    max_attempts: int = jobs.DEFAULT_MAX_ATTEMPTS,
    headers: Mapping[str, str] | None = None,
    stopping: bool = False,
) -> Any:
    """Call a handler once, with the hooks, as a worker would. What it raises is raised."""
    _, data = jobs.new(queue, job, payload, max_attempts, None, headers)
    decoded = jobs.decode(jobs.rewrite(data, attempts=attempts), queue)
    if stopping:
        decoded = _StoppingJob(*astuple(decoded))
    described = describe(job, handler)
    with _application() as application:
        execution = Execution(decoded, lifecycle.with_hooks(described))
        if (error := application.run(execution)) is None:
            return execution.value
        if hooks.declared.failure:
            _run_failure_hooks(application, decoded, error)
        raise error


def _run_failure_hooks(application: _Application, job: jobs.Job, error: BaseException) -> None:
    verdict = retry.after_error(job, error, 0, time.time())
    if verdict.action != "fail":
        return
    failed = jobs.decode(verdict.body, job.queue)
    for hook in hooks.declared.failure:
        # A worker would only log this, but a test should see it.
        if hook_error := application.run(
            Execution(job, lifecycle.failure_handler(hook, failed, error))
        ):
            raise hook_error
