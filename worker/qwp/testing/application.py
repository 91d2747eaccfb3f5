"""The application's hooks and event loop, as an executor keeps them."""

import asyncio
import threading
from collections.abc import Coroutine, Iterator
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar, copy_context
from typing import Any, NamedTuple

from qwp.execution import Execution, lifecycle, run_job_blocking
from qwp.execution.handover import adopt
from qwp.testing.job import ScriptedJob, until_cancelled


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
        returned, job = execution.value, execution.job
        if asyncio.isfuture(returned) and returned.get_loop() is not self._loop:
            coroutine.close()  # it is for the test to await, on its own loop
        elif isinstance(job, ScriptedJob) and job.is_cancelled and execution.handler.is_async:
            self.run(until_cancelled(job, coroutine))
        else:
            self.run(coroutine)

    def is_this_thread(self) -> bool:
        return threading.current_thread() is self._thread

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()


class Application(NamedTuple):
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


_shared: list[Application] = []  # by `started`, for every thread
_enclosing: ContextVar[Application | None] = ContextVar("enclosing_application", default=None)


@contextmanager
def running_application() -> Iterator[Application]:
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
        yield Application(loop, changed)


@contextmanager
def started() -> Iterator[None]:
    """Run the on_startup hooks now and the on_shutdown hooks at the end, as one executor does.

    Each `run_handler` in the block then shares them and their event loop.
    """
    with running_application() as application:
        _shared.append(application)
        try:
            yield
        finally:
            _shared.pop()
