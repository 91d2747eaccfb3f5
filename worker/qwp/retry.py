"""Where a job goes when it has not succeeded. Pure: the caller passes in the time."""

import traceback
from typing import Literal, NamedTuple

from qwp.errors import InvalidJobError, PermanentError, Retry
from qwp.job import Job, as_int, decode, rewrite

MAX_DELAY = 7 * 86400.0
_MAX_ERROR = 2000
_MAX_TRACEBACK = 8000
# Fields that we add to a job whose process or worker died while it ran.
_CRASH_MARKS = ("run_alone", "recoveries")


class Verdict(NamedTuple):
    action: Literal["retry", "fail", "release"]
    body: bytes
    delay: float = 0
    error: str | None = None  # set when the attempt was spent


def backoff(base: float, doublings: int) -> float:
    return min(base * 2.0 ** min(max(doublings, 0), 64), max(base, MAX_DELAY))


def after_error(job: Job, error: BaseException, retry_delay: float, now: float) -> Verdict:
    """The handler raised."""
    if isinstance(error, Retry):
        return Verdict("retry", rewrite(job.data, drop=_CRASH_MARKS), error.after)
    described = traceback.TracebackException.from_exception(error)
    summary = f"{type(error).__name__}: {described}".removesuffix(": ")
    return spend_attempt(
        job,
        summary,
        retry_delay,
        now,
        trace="".join(described.format()),
        permanent=isinstance(error, PermanentError),
    )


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
    reason = _clip(reason, _MAX_ERROR)
    changes: dict[str, object] = {"attempts": job.attempts + 1, "last_error": reason}
    drop = ("traceback", *(() if keep_crash_marks else _CRASH_MARKS))
    if not permanent and job.attempts + 1 < job.max_attempts:
        body = rewrite(job.data, drop, **changes)
        return Verdict("retry", body, backoff(retry_delay, job.attempts), reason)
    if trace:
        changes["traceback"] = _clip(trace, _MAX_TRACEBACK)
    body = rewrite(job.data, (*drop, *_CRASH_MARKS), **changes, failed_at=int(now))
    return Verdict("fail", body, error=reason)


def after_crash(job: Job, reason: str, alone: bool, retry_delay: float, now: float) -> Verdict:
    """The job's process died, and any of the jobs in it may be the cause.

    So each is marked to run alone next time. Only if it then crashes does it spend an attempt.
    """
    if alone and runs_alone(job):
        return spend_attempt(job, reason, retry_delay, now, keep_crash_marks=True)
    return Verdict("release", rewrite(job.data, run_alone=True))


def after_lost_worker(job: Job, alone: bool, retry_delay: float, now: float) -> Verdict:
    """The job's whole worker vanished.

    The first time, we blame the machine and put the job back. After that, we treat it as a crash.
    """
    if job.raw.get("recoveries") or runs_alone(job):
        reason = "its worker died while it ran, as when the container runs out of memory"
        return after_crash(job, reason, alone, retry_delay, now)
    return Verdict("release", rewrite(job.data, recoveries=1))


def runs_alone(job: Job) -> bool:
    return "run_alone" in job.raw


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


def _clip(text: str, length: int) -> str:
    """Shorten text by cutting out its middle, and escape what JSON cannot carry."""
    if len(text) > length:
        text = f"{text[: length // 2]} [...] {text[-length // 2 :]}"
    return text.encode(errors="backslashreplace").decode()
