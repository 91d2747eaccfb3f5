"""What becomes of the jobs that a dead executor or a lost worker held."""

from collections.abc import Callable

from qwp import retry
from qwp.errors import InvalidJobError
from qwp.job import Job, decode
from qwp.runtime import results
from qwp.runtime.results import Result
from qwp.runtime.supervisor.executor_process import ExecutorProcess
from qwp.store.workers import Owned


def after_executor(child: ExecutorProcess, owned: Owned, now: float) -> Result:
    def judge(job: Job) -> Result:
        retry_delay = child.retry_delays.get(job.job, 0.0)
        if late := next((run for run in child.timed_out if run.token == owned.token), None):
            reason = f"timed out after {round(late.deadline - late.started, 3):g} s"
            verdict = retry.spend_attempt(job, reason, retry_delay, now)
            result = results.from_verdict(owned.token, job, verdict)
            result.duration, result.event = child.ended_at - late.started, "timeout"
        elif child.crashed:
            reason = f"crashed: its process {child.cause_of_death}"
            verdict = retry.after_crash(job, reason, owned.alone, retry_delay, now)
            result = results.from_verdict(owned.token, job, verdict)
            result.error, result.event = reason, "crash"
        else:
            result = results.released(owned.token, job)
        return result

    return _judged(owned, now, judge)


def after_worker(owned: Owned, retry_delay: float, now: float) -> Result:
    def judge(job: Job) -> Result:
        verdict = retry.after_lost_worker(job, owned.alone, retry_delay, now)
        result = results.from_verdict(owned.token, job, verdict)
        result.error = result.error or "its worker's lease lapsed"
        return result

    return _judged(owned, now, judge)


def _judged(owned: Owned, now: float, judge: Callable[[Job], Result]) -> Result:
    try:
        job = decode(owned.data, owned.queue)
    except InvalidJobError as error:
        return results.unreadable(owned.queue, owned.token, owned.data, str(error), now)
    return judge(job)
