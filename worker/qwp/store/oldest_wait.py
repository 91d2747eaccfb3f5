"""How long a queue's oldest pending job has waited, from the few jobs that a snapshot reads."""

import math
from collections.abc import Sequence

import msgspec

from qwp.job import as_timestamp

EARLIEST = 10**9  # the year 2001: anything before it is a placeholder, or not Unix seconds
_CLOCK_SLACK = 5.0  # a producer's clock may be so far ahead of Redis's
# A wait between two bounds is given as the lower one, if they are as close as either of these.
_CLOSE_SECONDS, _CLOSE_SHARE = 10.0, 0.25


class FrontJob(msgspec.Struct):
    """A pending job that may be the oldest, as store/lua/lib/front.lua found it."""

    since: float | None = None  # Unix ms at which one of our workers or commands queued it
    created_at: str | None = None
    put_back: bool = False  # a worker took it, and gave it back unfinished
    retried: bool = False


def oldest_wait(front: Sequence[FrontJob], now: float) -> float | None:
    """In seconds, or None if these jobs do not tell."""
    if not front:
        return None
    bounds = [_bounds(job, now) for job in front]
    least, most = max(low for low, _ in bounds), max(high for _, high in bounds)
    return least if most - least <= max(_CLOSE_SECONDS, _CLOSE_SHARE * least) else None


def _bounds(job: FrontJob, now: float) -> tuple[float, float]:
    """The least and the most that a job can have waited."""
    age = _seconds_since(as_timestamp(job.created_at), now)
    if job.since is None:
        # PHP retries a job with its first created_at, and leaves no record of when.
        wait = None if job.retried else age
    else:
        wait = _seconds_since(job.since / 1000, now)
    if wait is None:
        return 0.0, math.inf
    if job.put_back:
        # It also waited before it was taken, but its age includes any delay and the time it ran.
        return wait, math.inf if age is None else max(age, wait)
    return wait, wait


def _seconds_since(time: float | None, now: float) -> float | None:
    if time is None or not EARLIEST <= time <= now + _CLOCK_SLACK:
        return None
    return max(now - time, 0.0)
