"""What becomes of the jobs that a dead executor or a lost worker held."""

from collections.abc import Callable

from qwp import retry
from qwp.errors import InvalidJobError
from qwp.job import Job, decode
from qwp.runtime import results
from qwp.runtime.results import JobResult
from qwp.runtime.supervisor.executor_process import ExecutorProcess
from qwp.store.workers import Owned


def after_executor_ended(executor: ExecutorProcess, owned: Owned, now: float) -> JobResult:
    def decide(job: Job) -> JobResult:
        retry_delay = executor.retry_delays.get(job.job, 0.0)
        if overdue := next(
            (slot for slot in executor.timed_out if slot.token == owned.token), None
        ):
            reason = f"timed out after {round(overdue.deadline - overdue.started, 3):g} s"
            verdict = retry.spend_attempt(job, reason, retry_delay, now)
            result = results.from_verdict(owned.token, job, verdict)
            result.duration, result.event = executor.ended_at - overdue.started, "timeout"
        elif executor.crashed:
            reason = f"crashed: its process {executor.cause_of_death}"
            verdict = retry.after_crash(job, reason, owned.alone, retry_delay, now)
            result = results.from_verdict(owned.token, job, verdict)
            result.error, result.event = reason, "crash"
        else:
            result = results.released(owned.token, job)
        return result

    return _decode_and_decide(owned, now, decide)


def after_worker_lost(owned: Owned, retry_delay: float, now: float) -> JobResult:
    def decide(job: Job) -> JobResult:
        verdict = retry.after_lost_worker(job, owned.alone, retry_delay, now)
        result = results.from_verdict(owned.token, job, verdict)
        result.error = result.error or "its worker's lease lapsed"
        return result

    return _decode_and_decide(owned, now, decide)


def _decode_and_decide(owned: Owned, now: float, decide: Callable[[Job], JobResult]) -> JobResult:
    try:
        job = decode(owned.data, owned.queue)
    except InvalidJobError as error:
        return results.unreadable(owned.queue, owned.token, owned.data, str(error), now)
    return decide(job)
