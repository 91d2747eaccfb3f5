"""Where a job runs: in the executor's own thread at concurrency 1, else in a pool or on a loop."""

import asyncio
import os
from collections.abc import Callable
from time import monotonic

from qwp.execution import Execution, run_job, run_job_blocking
from qwp.runtime.executor.event_loop import EventLoop
from qwp.runtime.executor.thread_pool import ThreadPool
from qwp.runtime.ipc.slots import Slots
from qwp.telemetry.logs import current_job


class Run(Execution, kw_only=True):
    """An execution in a worker, with its reservation and its timings."""

    token: str
    slot: int
    wait: float | None  # seconds in the queue, if known
    duration: float = 0.0


class Runner:
    """`done` is called with each run that has ended, from whichever thread ran it."""

    def __init__(
        self, slots: Slots, concurrency: int, timeout: float, done: Callable[[Run], None]
    ) -> None:
        self._slots, self._timeout, self._done = slots, timeout, done
        self._inline = concurrency == 1
        self._forked = False
        os.register_at_fork(after_in_child=self._mark_forked)
        self._threads = ThreadPool(concurrency, self._run_in_this_thread)
        self._loop = EventLoop(own_thread=not self._inline)
        self._tasks: dict[int, asyncio.Task[None]] = {}  # a loop keeps only weak references

    def start(self, runs: list[Run]) -> None:
        if self._inline:
            for run in runs:
                self._run_in_this_thread(run)
            return
        if coroutines := [run for run in runs if run.handler.is_async]:
            self._slots.set_start_deadline(coroutines[0].slot, monotonic(), self._timeout)
            loop = self._loop.get()
            loop.call_soon_threadsafe(self._create_tasks, loop, coroutines)
        if len(coroutines) < len(runs):
            self._threads.submit([run for run in runs if not run.handler.is_async])

    def _run_in_this_thread(self, run: Run) -> None:
        started = self._begin(run)
        run_job_blocking(run, self._loop.run)
        self._end(run, started)

    async def _run_as_task(self, run: Run) -> None:
        started = self._begin(run)
        await run_job(run)
        self._end(run, started)

    def _create_tasks(self, loop: asyncio.AbstractEventLoop, runs: list[Run]) -> None:
        for run in runs:
            self._tasks[run.slot] = loop.create_task(self._run_as_task(run))

    def _begin(self, run: Run) -> float:
        current_job.set(run.job)
        started = monotonic()
        self._slots.begin(run.slot, run.token, started, run.handler.timeout or self._timeout)
        return started

    def _end(self, run: Run, started: float) -> None:
        # A handler forked, and the child returned from it too. Only the parent may settle the job.
        if self._forked:
            os._exit(_exit_status(run.error))
        run.value = None  # only qwp.testing wants it, and it may be large or slow to finalize
        now = monotonic()
        run.duration = now - started
        self._slots.finish(run.slot, now)
        current_job.set(None)
        self._done(run)

    def _mark_forked(self) -> None:
        self._forked = True


def _exit_status(error: BaseException | None) -> int:
    code = error.code if isinstance(error, SystemExit) else error
    return code if isinstance(code, int) else int(code is not None)
