"""Where a job goes when it has not succeeded. Pure: the caller passes in the time."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import msgspec

from qwp import reasons
from qwp.errors import InvalidJobError, PermanentError, RedisFullError, Retry, summarize
from qwp.job import Job, as_int, decode, rewrite, with_payload

MAX_DELAY = 7 * 86400.0
# Fields that we add to a suspect: a job whose process or worker died, or froze, while it ran.
RUN_ALONE = "run_alone"
_CRASH_MARKS = (RUN_ALONE, "recoveries")
_WHOLE_WORKER = "worker"  # as `run_alone`; any other value asks only for a process
_DELAY_AFTER_DEATH = 5.0  # doubled for each further one, so that a job cannot keep a pool down
# While Redis is too full for a handler's push: 1 s, 2 s and so on, for about an hour in all.
_MAX_DEFERRALS, _LONGEST_DEFERRAL = 20, 300.0


class Verdict(NamedTuple):
    action: Literal["retry", "fail", "release"]
    body: bytes
    delay: float = 0
    error: str | None = None  # set when the attempt was spent


def backoff(base: float, doublings: int) -> float:
    base = float(base)  # a handler's own may be an int too large for MessagePack
    return min(base * 2.0 ** min(max(doublings, 0), 64), max(base, MAX_DELAY))


def after_error(job: Job, error: BaseException, retry_delay: float, now: float) -> Verdict:
    """The handler raised."""
    if isinstance(error, Retry):
        body = rewrite(job.data, (*_CRASH_MARKS, "deferrals"))
        try:
            if error.payload is not None:
                body = with_payload(body, error.payload)
            return Verdict("retry", body, error.after)
        except InvalidJobError as invalid:
            error = invalid
    deferrals = as_int(job.raw.get("deferrals"), 0)
    if deferrals < _MAX_DEFERRALS and _is_from_full_redis(error):
        body = rewrite(job.data, _CRASH_MARKS, deferrals=deferrals + 1)
        return Verdict("retry", body, min(backoff(1, deferrals), _LONGEST_DEFERRAL))
    return spend_attempt(
        job,
        summarize(error),
        retry_delay,
        now,
        trace=reasons.traceback_of(error),
        permanent=isinstance(error, PermanentError),
    )


def _is_from_full_redis(error: BaseException) -> bool:
    return _stems_from(error, lambda cause: isinstance(cause, RedisFullError))


def is_from_no_thread(error: BaseException) -> bool:
    refusal = ("can't start new thread",)  # Python has no class for it
    return _stems_from(error, lambda cause: type(cause) is RuntimeError and cause.args == refusal)


def _stems_from(
    error: BaseException, is_cause: Callable[[BaseException], bool], depth: int = 10
) -> bool:
    """Also if the handler raised another error from it, but not if that is a PermanentError."""
    if is_cause(error):
        return True
    if isinstance(error, PermanentError) or not depth:
        return False
    if isinstance(error, BaseExceptionGroup):
        return all(_stems_from(each, is_cause, depth - 1) for each in error.exceptions)
    return error.__cause__ is not None and _stems_from(error.__cause__, is_cause, depth - 1)


def spend_attempt(
    job: Job,
    reason: str,
    retry_delay: float,
    now: float,
    *,
    trace: str = "",
    permanent: bool = False,
    keep_crash_marks: bool = False,
) -> Verdict:
    reason = reasons.clipped(reason)
    changes: dict[str, object] = {"attempts": job.attempts + 1, "last_error": reason}
    drop = ("traceback", *(() if keep_crash_marks else _CRASH_MARKS))
    if not permanent and job.attempts + 1 < job.max_attempts:
        body = rewrite(job.data, drop, **changes)
        return Verdict("retry", body, backoff(retry_delay, job.attempts), reason)
    if trace:
        changes["traceback"] = trace
    body = rewrite(job.data, (*drop, *_CRASH_MARKS, "deferrals"), **changes, failed_at=int(now))
    return Verdict("fail", body, error=reason)


def after_timeout(
    job: Job, timeout: float, harmed_others: bool, retry_delay: float, now: float
) -> Verdict:
    """If the job cost its neighbours time, its other attempts run alone."""
    if harmed_others:
        job = msgspec.structs.replace(job, data=as_suspect(job).body)
    reason = reasons.timed_out(timeout)
    return spend_attempt(job, reason, retry_delay, now, keep_crash_marks=True)


def as_suspect(job: Job) -> Verdict:
    """Something went wrong in the job's process, and any of the jobs in it may be the cause.

    So each is marked to run alone next time. Only there does it spend an attempt.
    """
    return Verdict("release", rewrite(job.data, run_alone=job.raw.get(RUN_ALONE, True)))


def after_lost_worker(
    job: Job, exclusive: bool, reason: str, retry_delay: float, now: float
) -> Verdict:
    """The job's whole worker vanished. `exclusive` says that the job had the worker to itself.

    The first time, we blame the machine and put the job back. After that it gets a worker to
    itself. If that one dies too, the job was the cause, and each of the deaths is an attempt.
    A known `reason` changes none of that: a job that fills a disk has its pod evicted every time.
    """
    deaths = max(as_int(job.raw.get("recoveries"), 0), 0) + 1
    if exclusive:
        attempts = max(min(job.attempts + deaths, job.max_attempts) - 1, job.attempts)
        data = rewrite(job.data, drop=["recoveries"])
        return spend_attempt(
            msgspec.structs.replace(job, attempts=attempts, data=data),
            reason or reasons.WORKER_VANISHED,
            max(retry_delay, _DELAY_AFTER_DEATH),
            now,
            keep_crash_marks=True,
        )
    marks: dict[str, Any] = {"recoveries": deaths} | ({"last_error": reason} if reason else {})
    if deaths == 1:
        return Verdict("release", rewrite(job.data, **marks))
    body = rewrite(job.data, **marks, run_alone=_WHOLE_WORKER)
    return Verdict("retry", body, backoff(_DELAY_AFTER_DEATH, min(deaths - 2, 6)))


def needs_whole_worker(job: Job) -> bool:
    return job.raw.get(RUN_ALONE) == _WHOLE_WORKER


def requeued(entry: bytes, base_delay: float, max_requeues: int) -> tuple[bytes, float] | None:
    """A failed entry and its delay for automatic retry, or None if it is exhausted."""
    job = _retryable(entry)
    requeues = as_int(job.raw.get("failed_requeues"), 0) if job else 0
    if job is None or requeues >= max_requeues:
        return None
    body = rewrite(entry, ("failed_at", "traceback"), attempts=0, failed_requeues=requeues + 1)
    return body, backoff(base_delay, requeues)


def reset_attempts(entry: bytes) -> bytes | None:
    """A failed entry with all its attempts and requeues back, or None if it is unreadable."""
    if _retryable(entry) is None:
        return None
    drop = "failed_at", "traceback", "failed_requeues", *_CRASH_MARKS
    return rewrite(entry, drop, attempts=0)


def _retryable(entry: bytes) -> Job | None:
    try:
        job = decode(entry, "")
    except InvalidJobError:
        return None
    return None if job.raw.get("unreadable") is True else job
