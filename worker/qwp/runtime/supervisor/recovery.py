"""What becomes of the jobs that a dead executor or a lost worker held. Pure."""

from collections.abc import Callable
from typing import NamedTuple

from qwp import reasons, retry
from qwp.errors import InvalidJobError
from qwp.job import Job, decode
from qwp.runtime import results
from qwp.runtime.ipc.slots import BusySlot
from qwp.runtime.results import JobResult
from qwp.runtime.supervisor.health import HealthFinding
from qwp.store.exchange import Held

Decide = Callable[[Held, Job], JobResult]


class Ending(NamedTuple):
    """How an executor ended."""

    at: float
    running: dict[str, BusySlot]  # by token
    retry_delays: dict[str, float]
    isolated: bool  # it was started for one job
    concurrency: int
    crash: str = ""  # what happened to the process, unless we killed it or it exited in order
    killed_for: HealthFinding | None = None


def after_executor_ended(ending: Ending, held: Held, job: Job, now: float) -> JobResult:
    token, slot, finding = held.token, ending.running.get(held.token), ending.killed_for
    retry_delay = ending.retry_delays.get(job.job, 0.0)

    def blame(reason: str) -> JobResult:
        if not ending.isolated:
            return results.suspected(token, job, reason)
        verdict = retry.spend_attempt(job, reason, retry_delay, now, keep_crash_marks=True)
        return results.from_verdict(token, job, verdict, "crash")

    if ending.crash:
        result = blame(reasons.crashed(ending.crash))
        result.event = "crash"
        return result
    if finding and not finding.overdue:
        return blame(reasons.killed(finding.problem))
    if not (finding and slot and (slot.started or ending.isolated)):
        return results.released(held.queue, token, job, started=not slot or slot.started)
    overdue = any(each.token == token for each in finding.overdue)
    if not (overdue and (slot.at_fault or ending.concurrency == 1)):
        return blame(reasons.KILLED_WHILE_HELD_UP)
    timeout, harmed_others = slot.deadline - slot.since, ending.concurrency > 1
    result = results.timed_out(token, job, timeout, harmed_others, retry_delay, now)
    result.duration = ending.at - slot.since
    return result


def after_worker_lost(
    held: Held, job: Job, cause: str, retry_delay: float, now: float
) -> JobResult:
    """`cause` is a DeathCause, perhaps of a later release."""
    reason = reasons.worker_died(cause) if cause else ""
    verdict = retry.after_lost_worker(job, held.owner.exclusive, reason, retry_delay, now)
    result = results.from_verdict(held.token, job, verdict, "crash")
    if not verdict.error:
        result.outcome, result.error = "recovered", reason or "its worker's lease lapsed"
    return result


def decode_and_decide(held: Held, data: bytes, now: float, decide: Decide) -> JobResult:
    try:
        job = decode(data, held.queue)
    except InvalidJobError as error:
        return results.unreadable(held.queue, held.token, data, str(error), now)
    if held.owner.awaits_isolation:  # so it was not running
        return results.released(held.queue, held.token, job, started=False)
    return decide(held, job)
