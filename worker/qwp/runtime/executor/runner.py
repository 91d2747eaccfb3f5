"""Calling handlers: in the executor's own thread at concurrency 1, else in threads or on a loop."""

import asyncio
import contextlib
import inspect
import os
import threading
from collections.abc import Awaitable, Callable
from functools import cached_property
from time import monotonic

import msgspec

from qwp.handlers import Handler
from qwp.job import Job
from qwp.runtime.executor.thread_pool import ThreadPool
from qwp.runtime.ipc.slots import Slots
from qwp.telemetry.logs import current_job


class Run(msgspec.Struct):
    token: str
    job: Job
    handler: Handler
    slot: int
    wait: float | None
    duration: float = 0.0
    error: BaseException | None = None


class Runner:
    """`done` is called with each run that has ended, from whichever thread ran it."""

    def __init__(
        self, slots: Slots, concurrency: int, timeout: float, done: Callable[[Run], None]
    ) -> None:
        self._slots, self._timeout, self._done = slots, timeout, done
        self._inline = concurrency == 1
        self._forked = False
        os.register_at_fork(after_in_child=self._disown)
        self._threads = ThreadPool(concurrency, self._call)
        self._tasks: dict[int, asyncio.Task[None]] = {}  # a loop keeps only weak references
        self._starting_loop = threading.Lock()

    def start(self, runs: list[Run]) -> None:
        if self._inline:
            for run in runs:
                self._call(run)
            return
        if coroutines := [run for run in runs if run.handler.is_async]:
            self._slots.expect(coroutines[0].slot, monotonic(), self._timeout)
            self._shared_loop().call_soon_threadsafe(self._create_tasks, coroutines)
        if len(coroutines) < len(runs):
            self._threads.submit([run for run in runs if not run.handler.is_async])

    def _begin(self, run: Run) -> float:
        current_job.set(run.job)
        started = monotonic()
        self._slots.begin(run.slot, run.token, started, run.handler.timeout or self._timeout)
        return started

    def _disown(self) -> None:
        self._forked = True

    def _end(self, run: Run, started: float) -> None:
        if self._forked:  # a handler's child has left the handler; the job is its parent's
            os._exit(_exit_status(run.error))
        now = monotonic()
        run.duration = now - started
        self._slots.finish(run.slot, now)
        current_job.set(None)
        self._done(run)

    def _call(self, run: Run) -> None:
        started = self._begin(run)
        try:
            returned = run.handler.call(run.job)
            # Also a plain function that wraps an `async def`, which has done nothing until awaited.
            if returned is not None and inspect.isawaitable(returned):
                run.error = self._wait_for(returned)
        except BaseException as error:  # sys.exit() in a handler fails its job, no more
            run.error = error
        self._end(run, started)

    def _wait_for(self, awaitable: Awaitable[object]) -> BaseException | None:
        if not self._inline:
            loop = self._shared_loop()
            return asyncio.run_coroutine_threadsafe(_error_of(awaitable), loop).result()
        # Stopping from inside the task takes one turn of the loop; run_until_complete takes two.
        task = self._loop.create_task(_error_of(awaitable, then=self._loop.stop))
        _run_until(self._loop, task.done)
        return task.result()

    async def _call_async(self, run: Run) -> None:
        started = self._begin(run)
        try:
            await run.handler.call(run.job)
        except BaseException as error:
            run.error = error
        self._end(run, started)

    def _create_tasks(self, runs: list[Run]) -> None:
        for run in runs:
            self._tasks[run.slot] = self._loop.create_task(self._call_async(run))

    def _shared_loop(self) -> asyncio.AbstractEventLoop:
        with self._starting_loop:
            return self._loop

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        """One loop for the executor's life, so that handlers can keep connections between jobs."""
        loop = asyncio.new_event_loop()
        if not self._inline:
            threading.Thread(
                target=_run_until, args=[loop, lambda: False], name="qwp-loop", daemon=True
            ).start()
        return loop


def _exit_status(error: BaseException | None) -> int:
    code = error.code if isinstance(error, SystemExit) else error
    return code if isinstance(code, int) else int(code is not None)


def _run_until(loop: asyncio.AbstractEventLoop, finished: Callable[[], bool]) -> None:
    """sys.exit() in a task that a handler made, or loop.stop(), would stall every later job."""
    while not finished():
        with contextlib.suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


async def _error_of(
    awaitable: Awaitable[object], then: Callable[[], None] = lambda: None
) -> BaseException | None:
    try:
        await awaitable
    except BaseException as error:  # SystemExit would otherwise stop the loop
        return error
    finally:
        then()
    return None
