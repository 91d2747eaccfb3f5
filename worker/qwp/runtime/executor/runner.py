"""Where a job runs: in the executor's own thread at concurrency 1, else in a pool or on a loop."""

import asyncio
import concurrent.futures
import os
from collections.abc import Callable, Coroutine
from contextvars import copy_context
from time import monotonic
from typing import Any

from qwp.errors import InvalidJobError
from qwp.execution import run_job, run_job_blocking
from qwp.job import FollowedJob, encode_result
from qwp.records import Tracker
from qwp.runtime.executor.event_loop import EventLoop
from qwp.runtime.executor.leftovers import has_child_younger_than
from qwp.runtime.executor.run import Run, RunTask
from qwp.runtime.executor.stalls import Stalls
from qwp.runtime.executor.thread_pool import ThreadPool
from qwp.runtime.ipc.slots import ON_LOOP, OUTPUT_BLOCKED, STARTED, Slots
from qwp.telemetry.logs import current_job

_CANCELLED = asyncio.CancelledError, concurrent.futures.CancelledError


class Runner:
    """`done` is called with each run that has ended, from whichever thread ran it."""

    def __init__(
        self, slots: Slots, concurrency: int, loop: EventLoop, done: Callable[[Run], None]
    ) -> None:
        self._slots, self.loop, self._done = slots, loop, done
        self._context = copy_context()  # each run starts from a copy, so none sees another's
        self._inline = concurrency == 1
        self._forked = False
        os.register_at_fork(after_in_child=self._mark_forked)
        self._threads = ThreadPool(concurrency, self._run_in_fresh_context, self._give_back)
        self.stalls, self._measured_at = Stalls(), monotonic()
        # Both by slot. They also keep tasks alive: a loop holds only weak references.
        self._runs: list[Run | None] = [None] * concurrency
        self._unstarted: dict[int, Run] = {}  # those whose task has yet to take its first step

    def start(self, runs: list[Run]) -> None:
        """Each run has a deadline from now on, even if its thread or the loop never starts it."""
        now, occupy, functions, coroutines = monotonic(), self._slots.occupy, [], []
        for run in runs:
            if run.handler.is_async:
                coroutines.append(run)
                occupy(run.slot, run.token, ON_LOOP, now, now + run.timeout)
            else:
                functions.append(run)
                occupy(run.slot, run.token, 0, now, now + run.timeout)
        if self._inline:
            if functions:
                self.loop.keep_turning()
            for run in runs:
                self._context.copy().run(self._run_in_this_thread, run)
            return
        if coroutines:
            self._submit_to_loop(coroutines)
        if functions:
            self._threads.submit(functions)

    def _submit_to_loop(self, runs: list[Run]) -> None:
        try:
            loop = self.loop.get()
        except RuntimeError:  # its thread cannot start
            for run in runs:
                self._give_back(run)
        else:
            loop.call_soon_threadsafe(self._create_tasks, loop, runs)

    def measure_stalls(self, now: float, tick: float) -> None:
        """For the watchdog, after each tick. A job is not excused by a stall that it causes."""
        loop = self.loop.shared
        # Stalls are measured by the clock, so this must be too. If we added only `tick` after a
        # late wake-up, the rest of the delay would look like another job's doing.
        elapsed, self._measured_at = now - self._measured_at, now
        if loop and self.stalls.probe_sent_at and (blocker := asyncio.current_task(loop)):
            for run in self._runs:
                if run and run.task is blocker:
                    run.blocked_the_loop += elapsed
        if loop and (starving := self.loop.offloads.starving()):
            for run in self._runs:
                if run and id(run.job) in starving:
                    run.waited_for_a_thread += tick
        self.stalls.on_wake_up(now, loop)

    def enforce_timeouts(self, now: float) -> None:
        """For the watchdog: judge the runs that are newly overdue, and cancel their tasks."""
        for slot in self._slots.overdue(now):
            run = self._runs[slot]
            if not run or run.overdue or not 0 < run.started <= now - run.timeout:
                continue
            if run.task or not run.handler.is_async:  # else the loop has yet to start it
                self._assign_blame(run, now)
                if task := run.task:
                    task.get_loop().call_soon_threadsafe(self._cancel, run, task)
        if self._unstarted:
            self.loop.get().call_soon_threadsafe(self._end_cancelled_unstarted)

    def interrupt(self, run: Run, tracker: Tracker) -> None:
        """Cancel the task of a job that has been cancelled, once. Safe from any thread."""

        def cancel(task: asyncio.Task[None]) -> None:
            if run.task is task and not run.cancelled and task.cancel():
                run.cancelled = tracker.noticed = True

        if (task := run.task) and not run.cancelled:
            task.get_loop().call_soon_threadsafe(cancel, task)

    def left_work_behind(self, run: Run) -> bool:
        """For a cancelled run: whether only the end of this process will stop all that it began."""
        return self.loop.offloads.is_working_for(run.job) or has_child_younger_than(run.duration)

    def _assign_blame(self, run: Run, now: float, succeeded: bool = False) -> None:
        """Decide whether an overdue run is to blame, or may have been held up by something else."""
        # At concurrency 1 no other job can have held it up. But the whole process may have been
        # paused, and we accept that excuse from a job that has succeeded.
        held_up = (succeeded or not self._inline) and self.stalls.held_up(run, now)
        if held_up or self._slots.shared[OUTPUT_BLOCKED]:
            run.overdue = "unclear"
        else:
            run.overdue = "own"
            self._slots.mark_at_fault(run.slot, run.started + run.timeout)

    def _cancel(self, run: Run, task: asyncio.Task[None]) -> None:
        if task.cancel():
            run.cancelled = True
            self._slots.mark_cancelled(run.slot, run.started + run.timeout)

    def _run_in_fresh_context(self, run: Run) -> None:
        self._context.copy().run(self._run_in_this_thread, run)

    def _run_in_this_thread(self, run: Run) -> None:
        self._begin(run, ON_LOOP if run.handler.is_async else STARTED)
        run_job_blocking(run, self._run_on_loop)
        self._end(run)

    def _run_on_loop(self, run: Run, coroutine: Coroutine[Any, Any, None]) -> None:
        if run.handler.is_async:
            self.loop.run(self._on_loop(run, coroutine))
            return
        self._slots.states[run.slot], run.needs_the_loop = STARTED | ON_LOOP, True
        self.loop.run(self._on_loop(run, coroutine))
        if run.handler.around:  # it goes on in this thread
            self._slots.states[run.slot], run.task = STARTED, None
            self.loop.keep_turning()

    async def _on_loop(self, run: Run, coroutine: Coroutine[Any, Any, None]) -> None:
        self._slots.states[run.slot] = STARTED | ON_LOOP
        if self._inline:  # it has no neighbour to cancel it, and a second task would slow it
            run.task = asyncio.current_task()
            await coroutine
        else:
            run.task = task = RunTask(coroutine, name=run.job.job)
            task.run = run
            await task

    def _create_tasks(self, loop: asyncio.AbstractEventLoop, runs: list[Run]) -> None:
        for run in runs:
            self._unstarted[run.slot] = run
            coroutine, context = self._run_as_task(run), self._context.copy()
            run.task = task = RunTask(coroutine, loop=loop, name=run.job.job, context=context)
            task.run = run

    async def _run_as_task(self, run: Run) -> None:
        del self._unstarted[run.slot]
        self._begin(run, STARTED | ON_LOOP)
        await run_job(run)
        self._end(run)

    def _end_cancelled_unstarted(self) -> None:
        """A task that is cancelled before its first step runs no code, so it cannot end its run."""
        for run in list(self._unstarted.values()):
            if run.task and run.task.done():
                del self._unstarted[run.slot]
                run.started, run.error = monotonic(), asyncio.CancelledError()
                self._end(run)

    def _begin(self, run: Run, state: int) -> None:
        current_job.set(run.job)
        run.held_up_before = self.stalls.totals
        run.started = started = monotonic()
        self._runs[run.slot] = run
        self._slots.start(run.slot, state, started, started + run.timeout)

    def _end(self, run: Run) -> None:
        # A handler forked, and the child returned from it too. Only the parent may settle the job.
        if self._forked:
            os._exit(_exit_status(run.error))
        now = monotonic()
        run.duration = duration = now - run.started
        if duration > run.timeout and not run.overdue:
            self._assign_blame(run, now, succeeded=run.error is None)
        if run.error is not None and isinstance(run.error, _CANCELLED):
            run.disturbed = True  # also when only something that it awaited was cancelled
        self._runs[run.slot] = run.task = None
        if run.value is not None:
            # The run is judged by now, so a result that is slow to write is no timeout. It keeps
            # its slot's deadline, since a model's own code may hang.
            if type(run.job) is FollowedJob:
                run.returned = _as_record_field(run.value)
            run.value = None  # it may be large, or slow to finalize
        self._slots.finish(run.slot, monotonic() if run.returned else now)
        self._done(run)

    def _give_back(self, run: Run) -> None:
        self._slots.finish(run.slot, monotonic())
        self._done(run)

    def _mark_forked(self) -> None:
        self._forked = True


def _as_record_field(value: object) -> tuple[str, str]:
    try:
        return "result", encode_result(value).decode()
    except InvalidJobError as error:
        return "error", str(error)


def _exit_status(error: BaseException | None) -> int:
    code = error.code if isinstance(error, SystemExit) else error
    return code if isinstance(code, int) else int(code is not None)
