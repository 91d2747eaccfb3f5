"""How a job's run ended: what to tell Redis, the log and the metrics."""

import contextlib
import logging
from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec

from qwp import retry
from qwp.errors import RedisError
from qwp.job import Job, rewrite, wrap_unreadable
from qwp.retry import Verdict
from qwp.runtime.ipc.messages import Cause, JobEvent, Report
from qwp.store import Store
from qwp.store.exchange import Reply, Settlement
from qwp.store.pages import BYTE_BUDGET, count_within_budget
from qwp.telemetry import logs
from qwp.telemetry.outcome import STATUSES, Outcome
from qwp.telemetry.success_log import success_log

log = logging.getLogger("qwp")

_QUICK_JOB_SECONDS = 1.0
_LEVELS = {
    "failed_terminal": logging.ERROR,
    "failed_retry": logging.WARNING,
    "recovered": logging.WARNING,
    "refused": logging.WARNING,
    "released": logging.DEBUG,
    "isolated": logging.DEBUG,
}


class JobResult(msgspec.Struct, gc=False):
    settlement: Settlement
    job: Job | None
    outcome: str  # a status, or cancelled, deferred, forwarded, isolated, recovered or released
    duration: float = 0.0
    wait: float | None = None
    slot: int | None = None
    error: str | None = None
    exception: BaseException | None = None
    event: JobEvent | None = None
    cause: Cause = "raised"  # if it spends an attempt
    cancellation: BaseException | None = None  # at a timeout: its traceback shows where the job was
    report_bytes: int = 0  # the size of its settlement's report
    logged: bool = False  # by log_quick_successes


def from_verdict(token: str, job: Job, verdict: Verdict, cause: Cause = "raised") -> JobResult:
    settlement = Settlement(job.queue, token, verdict.action, verdict.body.decode(), verdict.delay)
    settlement.reason = verdict.error or ""
    outcome = {
        "fail": "failed_terminal",
        "retry": "failed_retry" if verdict.error else "deferred",
        "release": "recovered",
    }[verdict.action]
    return JobResult(settlement, job, outcome, error=verdict.error, cause=cause)


def timed_out(
    token: str, job: Job, timeout: float, harmed_others: bool, retry_delay: float, now: float
) -> JobResult:
    verdict = retry.after_timeout(job, timeout, harmed_others, retry_delay, now)
    result = from_verdict(token, job, verdict, "timeout")
    result.event = "timeout"
    return result


def suspected(token: str, job: Job, reason: str) -> JobResult:
    result = from_verdict(token, job, retry.as_suspect(job))
    result.error = f"{reason}; it will run again alone"
    return result


def released(queue: str, token: str, job: Job | None = None, *, started: bool) -> JobResult:
    """Back to the front of the queue, unchanged."""
    return JobResult(
        Settlement(queue, token, "release" if started else "unreserve"), job, "released"
    )


def cancelled(token: str, job: Job) -> JobResult:
    return JobResult(Settlement(job.queue, token, "cancel"), job, "cancelled", event="cancelled")


def isolated(token: str, job: Job) -> JobResult:
    """To the supervisor, which starts a process for it."""
    if retry.needs_whole_worker(job):
        return JobResult(Settlement(job.queue, token, "isolate_worker"), job, "isolated")
    return JobResult(Settlement(job.queue, token, "isolate"), job, "isolated")


def forwarded(token: str, job: Job, target: str) -> JobResult:
    body = rewrite(job.data, queue=target).decode()
    settlement = Settlement(job.queue, token, "forward", body, target=target)
    return JobResult(settlement, job, "forwarded", event="forwarded")


def unreadable(queue: str, token: str, data: bytes, reason: str, now: float) -> JobResult:
    body = wrap_unreadable(data, queue, reason, now).decode()
    settlement = Settlement(queue, token, "fail", body, reason=reason)
    return JobResult(settlement, None, "failed_terminal", error=reason, cause="unreadable")


def split_batch(results: list[JobResult]) -> tuple[list[JobResult], list[JobResult]]:
    """The first results that one call may settle, which is at least one; and the rest."""
    if len(results) < 2:
        return results, []
    # A job that we have not read may be of any size.
    sizes = [len(r.job.data) + r.report_bytes if r.job else BYTE_BUDGET for r in results]
    count = count_within_budget(sizes)
    return results[:count], results[count:]


def log_quick_successes(results: Sequence[JobResult]) -> None:
    """Log the successes of quick jobs while the executor waits for Redis to settle them.

    A slower job may have outlasted its lease and been recovered, so its line waits for the reply.
    """
    quick = [
        result
        for result in results
        if result.outcome == "success" and result.duration < _QUICK_JOB_SECONDS
        if not result.logged  # its call may be sent again
    ]
    if quick and log.isEnabledFor(logging.INFO):
        for result in quick:
            result.logged = True
        success_log.write([_fields(result, "success", None) for result in quick])


def log_and_report(results: Sequence[JobResult], reply: Reply) -> Report:
    """For results that Redis has just settled: log them, and build a report."""
    outcomes: list[Outcome] = []
    events: list[tuple[JobEvent, str, int]] = []
    other_runs: list[tuple[str, float]] = []
    successes: list[dict[str, Any]] = []
    any_isolated, any_unsettled = False, bool(reply.stuck or reply.refused or reply.cancelled)
    now, verbose = reply.now / 1000, log.isEnabledFor(logging.INFO)
    if reply.dropped:
        events += [("cancelled", queue, count) for queue, count in Counter(reply.dropped).items()]
    if reply.oversized:
        results = [*results, *(unreadable(q, "", b"", why, now) for q, why in reply.oversized)]
    for result in results:
        settlement, job, outcome = result.settlement, result.job, result.outcome
        queue = settlement.queue
        if any_unsettled and settlement.token in reply.stuck:
            continue
        if any_unsettled and settlement.token in reply.refused:
            if outcome not in ("recovered", "released"):  # else another worker was quicker
                _log(result, "refused", "its lease had lapsed and it was recovered meanwhile")
            if result.duration:
                other_runs.append((queue, result.duration))
            continue
        if any_unsettled and settlement.token in reply.cancelled and outcome != "cancelled":
            outcome = "cancelled"
            events.append(("cancelled", queue, 1))
        if outcome in STATUSES:
            name, system_id = (job.job, job.system_id) if job else ("unreadable", None)
            attempt = job.attempts + 1 if job else 1
            if not 1 <= attempt <= 2**31:  # a producer can write any number as `attempts`
                attempt = min(max(attempt, 1), 2**31)
            outcomes.append(
                Outcome(queue, name, outcome, system_id, attempt, result.duration, result.wait, now)
            )
        elif result.duration or outcome == "forwarded":
            other_runs.append((queue, result.duration))
        if outcome == "success":
            if verbose and not result.logged:
                successes.append(_fields(result, outcome, result.error))
            continue
        _log(result, outcome, result.error)
        if result.event:
            events.append((result.event, queue, 1))
        if outcome == "recovered":
            events.append(("recovered", queue, 1))
        any_isolated = any_isolated or outcome == "isolated"
    if successes:
        success_log.write(successes)
    return Report(outcomes, events or (), other_runs or (), any_isolated=any_isolated)


def trim_after(results: Sequence[JobResult], reply: Reply, store: Store) -> Report | None:
    """Trim the queues that these results were written to. Returns a report if jobs were dropped."""
    written = Counter(queue for queue, _ in reply.oversized)
    unsettled = reply.not_as_asked()
    for result in results:
        settlement = result.settlement
        if settlement.action in ("retry", "fail", "forward") and settlement.token not in unsettled:
            written[settlement.target or settlement.queue] += 1
    events: list[tuple[JobEvent, str, int]] = []
    with contextlib.suppress(RedisError):  # the next write will trim instead
        for queue, writes in written.items():
            if dropped := store.queues.trim(queue, writes):
                events.append(("trimmed", queue, dropped))
    return Report(events=events) if events else None


def _fields(result: JobResult, outcome: str, error: str | None) -> dict[str, Any]:
    fields = logs.job_fields(result.job) if result.job else {"queue": result.settlement.queue}
    fields |= {"duration": round(result.duration, 4), "outcome": outcome}
    if result.wait is not None:
        fields["wait"] = round(result.wait, 4)
    if error:
        fields["error"] = error
    return fields


def _log(result: JobResult, outcome: str, error: str | None) -> None:
    fields = _fields(result, outcome, error)
    trace = result.exception if outcome in STATUSES else None
    # A traceback's frames refer to the previous result. If results kept their exceptions, failures
    # in a row would form a chain that is never freed.
    result.exception = result.cancellation = None
    log.log(_LEVELS.get(outcome, logging.INFO), "job %s", outcome, extra=fields, exc_info=trace)
