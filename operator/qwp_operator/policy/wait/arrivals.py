"""When a queue's waiting jobs arrived, and how fast more come.

Producers count nothing, and their clocks may be wrong. So arrivals are the growth of all that a
queue holds or has ended, and since a queue is served in order, the waiting jobs are the latest.
"""

import math
from typing import NamedTuple

from qwp.protocol import QueueView


class Cohort(NamedTuple):
    """Jobs that arrived at about the same time."""

    since: float
    jobs: float


class QueueHistory(NamedTuple):
    entered: int = 0
    """Every job that has ever been pending, as far as the queue's counts show."""
    waiting: int = 0
    arrivals: tuple[Cohort, ...] = ()
    """Oldest first. They reach back as far as `rate` and the waiting jobs need."""
    waiting_cohorts: tuple[Cohort, ...] = ()
    """The latest of those, as many as are waiting. Oldest first."""

    def rate(self, now: float, window: float) -> float:
        """Jobs a second: the median of three windows, so that one burst is not taken for a rate."""
        sums = [0.0, 0.0, 0.0]
        for since, jobs in self.arrivals:
            if (index := int((now - since) / window)) < 3:
                sums[index] += jobs
        return sorted(sums)[1] / window

    def arrived_since(self, time: float) -> float:
        return sum(jobs for since, jobs in self.arrivals if since >= time)


class Starts(NamedTuple):
    on_time: float = 0
    late: float = 0

    def plus(self, other: "Starts") -> "Starts":
        return Starts(self.on_time + other.on_time, self.late + other.late)

    def faded(self, exponent: float) -> "Starts":
        return Starts(self.on_time * math.exp(-exponent), self.late * math.exp(-exponent))


_NO_STARTS = Starts()


def first_look(view: QueueView, since: float) -> QueueHistory:
    waiting = _waiting(view)
    cohorts = (Cohort(since, waiting),) if waiting else ()
    return QueueHistory(_entered(view), waiting, cohorts, cohorts)


def advance(
    history: QueueHistory, view: QueueView, since: float, now: float, window: float
) -> QueueHistory:
    """`since` is the earliest at which the new jobs can have arrived."""
    entered, waiting = _entered(view), _waiting(view)
    arrived = max(entered - history.entered, waiting - history.waiting, 0)
    if not (arrived or history.arrivals):
        return QueueHistory(entered, waiting)
    recent = [cohort for cohort in history.arrivals if now - cohort.since < 3 * window]
    if arrived:
        recent.append(Cohort(since, arrived))
    older = waiting - sum([cohort.jobs for cohort in recent])
    if older > 0:  # all are overdue, so one cohort will do for them
        recent.insert(0, Cohort(history.waiting_cohorts[0].since, older))
    thinned = _thinned(recent, now)
    return QueueHistory(entered, waiting, thinned, _latest(thinned, waiting))


def starts(before: QueueHistory, after: QueueHistory, deadline: float) -> Starts:
    """The jobs that have stopped waiting. Those that arrived before `deadline` were late."""
    arrived = max(after.entered - before.entered, after.waiting - before.waiting, 0)
    left = before.waiting + arrived - after.waiting
    if not left:
        return _NO_STARTS
    overdue = sum(jobs for since, jobs in before.waiting_cohorts if since < deadline)
    return Starts(max(left - overdue, 0), min(left, overdue))


def _entered(view: QueueView) -> int:
    ran = view.processed_total + view.failed_total + view.moved_on
    return view.pending + view.processing + ran + view.trimmed_total + view.cancelled_total


def _waiting(view: QueueView) -> int:
    return view.pending + view.orphaned


def _latest(arrivals: tuple[Cohort, ...], jobs: float) -> tuple[Cohort, ...]:
    first = len(arrivals)
    while first and jobs > 0:
        first -= 1
        jobs -= arrivals[first].jobs
    if jobs >= 0:
        return arrivals[first:]
    partly_started = arrivals[first]
    return Cohort(partly_started.since, partly_started.jobs + jobs), *arrivals[first + 1 :]


def _thinned(cohorts: list[Cohort], now: float) -> tuple[Cohort, ...]:
    """Neighbours are merged once the time between them is small beside their age."""
    kept: list[Cohort] = []
    previous = -math.inf
    for cohort in cohorts:
        since = cohort.since
        if since - previous < (now - since) / 20:
            kept[-1] = Cohort(previous, kept[-1].jobs + cohort.jobs)
        else:
            kept.append(cohort)
            previous = since
    return tuple(kept)
