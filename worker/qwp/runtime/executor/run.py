"""One run of a job in an executor, and what its ending means for the job."""

import asyncio
from typing import Any, Literal

from qwp import retry
from qwp.execution import Execution, without_our_frames
from qwp.job import FollowedJob
from qwp.runtime import results
from qwp.runtime.results import JobResult
from qwp.store.exchange import Settlement
from qwp.telemetry.logs import current_job

# Why a run is overdue: by its own doing, or perhaps because something else held it up.
Blame = Literal["own", "unclear"]


class Run(Execution):
    """An execution in a worker, with its reservation and its timings."""

    token: str = ""
    slot: int = 0
    timeout: float = 0.0
    wait: float | None = None  # seconds in the queue, if known
    started: float = 0.0  # stays 0 if no thread could be had for it
    duration: float = 0.0
    held_up_before: tuple[float, float] = 0.0, 0.0  # the totals of Stalls when it started
    blocked_the_loop: float = 0.0  # seconds for which its own task was seen blocking it
    waited_for_a_thread: float = 0.0  # seconds for which other jobs had every `to_thread` thread
    task: asyncio.Task[None] | None = None
    needs_the_loop: bool = False  # a `def` that has waited for the loop, to run an async hook, say
    overdue: Blame | None = None
    cancelled: bool = False  # by us, at its timeout or because somebody has cancelled the job
    disturbed: bool = False  # its task was cancelled, and not by its own code
    returned: tuple[str, ...] = ()  # for its record: "result" and its JSON, or "error" and why

    @property
    def lacked_a_thread(self) -> bool:
        """If so, the process can start no more threads, which any job of it may have caused."""
        return not self.started or (self.error is not None and retry.is_from_no_thread(self.error))


class RunTask(asyncio.Task[None]):
    """Tells who cancels it. `cancelling()` also counts the job's own TaskGroups and timeouts."""

    run: Run

    def cancel(self, msg: Any = None) -> bool:
        if current_job.get() is not self.run.job:
            self.run.disturbed = True
        return super().cancel(msg)


def result_of(run: Run, single_slot: bool, retry_delays: dict[str, float], now: float) -> JobResult:
    """In an executor with a single slot, no other job can be to blame."""
    job, token = run.job, run.token
    if run.error is None and run.started and run.overdue != "own" and not run.cancelled:
        done = Settlement(job.queue, token, "done")
        return JobResult(done, job, "success", run.duration, run.wait, run.slot)
    retry_delay = retry_delays[job.job]
    if not run.started:
        result = results.released(job.queue, token, job, started=False)
    elif run.overdue == "own":
        harmed_others = not single_slot and (run.blocked_the_loop > 0 or not run.cancelled)
        result = results.timed_out(token, job, run.timeout, harmed_others, retry_delay, now)
        result.cancellation = run.error
    elif run.cancelled or run.error is None:
        result = results.suspected(token, job, "it reached its timeout while it was held up")
    elif run.disturbed and not single_slot:
        result = results.suspected(token, job, "its task was cancelled, perhaps by another job")
    elif run.lacked_a_thread and retry.RUN_ALONE not in job.raw:
        result = results.suspected(token, job, "its process could start no more threads")
    else:
        error = without_our_frames(run.error)
        verdict = retry.after_error(job, error, retry_delay, now)
        cancelled = isinstance(error, asyncio.CancelledError)
        result = results.from_verdict(token, job, verdict, "cancelled" if cancelled else "raised")
        result.exception = error
    result.duration, result.wait, result.slot = run.duration, run.wait, run.slot
    return result


def followed_result_of(
    run: Run, single_slot: bool, retry_delays: dict[str, float], now: float
) -> JobResult:
    """`result_of`, with what is left to tell the job's record, if it has one."""
    job = run.job
    if type(job) is not FollowedJob:
        return result_of(run, single_slot, retry_delays, now)
    if job.tracker.noticed:
        result = results.cancelled(run.token, job)
        result.duration, result.wait, result.slot = run.duration, run.wait, run.slot
    else:
        result = result_of(run, single_slot, retry_delays, now)
    report = [job.id, *job.tracker.as_fields()]
    if result.outcome == "success":
        cleared = ("error", "") if "last_error" in job.raw else ()
        report += "progress", "1", *cleared, *run.returned
    result.settlement.report, result.report_bytes = report, sum(map(len, report))
    return result
