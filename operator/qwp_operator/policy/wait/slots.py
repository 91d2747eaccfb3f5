"""How many pods it takes to start a number of jobs within a time."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from qwp_operator.policy.durations import Durations

_DEVIATIONS = 1.645  # a normal variable stays below this 95% of the time
_MOST_PODS = 100_000


class JobLength(NamedTuple):
    durations: Durations
    pace: float = 1.0
    """How much longer than those the jobs are just now."""

    @property
    def mean(self) -> float:
        return self.durations.mean() * self.pace

    def within(self, seconds: float) -> float:
        """What a job takes of a slot in that time. A longer job takes the slot, and no more."""
        return min(self.durations.mean(seconds) * max(self.pace, 1), self.mean, seconds)

    def spread(self, seconds: float) -> float:
        """The variance of the number of jobs that a slot starts in that time, over its mean."""
        return self.durations.mean_square(seconds) / self.durations.mean(seconds) ** 2


class PodSlots(NamedTuple):
    free: float
    free_in: float = 0.0
    """Seconds until those can be used."""
    busy: float = 0.0


class Deadline(NamedTuple):
    seconds: float
    jobs: float
    """All that must have started by then."""
    length: JobLength
    yet_to_arrive: float = 0.0
    """How many of those are only expected."""


def pods_for(
    deadlines: Iterable[Deadline],
    present: Sequence[PodSlots],
    new: PodSlots,
    busy_elsewhere: float = 0,
) -> int:
    """The fewest pods, taken from `present` and then like `new`, that meet every deadline."""
    pods = 0
    for deadline in deadlines:
        is_enough = _is_enough_for(deadline, present, new, busy_elsewhere)
        if not is_enough(pods):
            pods = bisect_left(range(_MOST_PODS), True, lo=pods, key=is_enough)
    return pods


def _is_enough_for(
    deadline: Deadline,
    present: Sequence[PodSlots],
    new: PodSlots,
    busy_elsewhere: float,
) -> Callable[[int], bool]:
    """Whether so many pods are 95% sure to meet the deadline.

    A free slot is sure to start one job. All other starts wait for jobs to end, which is chance.
    """
    horizon, length = deadline.seconds, deadline.length
    jobs = deadline.jobs + _DEVIATIONS * math.sqrt(deadline.yet_to_arrive)
    spread, per_busy_slot = length.spread(horizon), horizon / length.mean
    after_the_first = {
        wait: (horizon - wait) / length.within(horizon - wait) - 1
        for wait in {pod.free_in for pod in (*present, new) if pod.free}
        if wait < horizon
    }

    def is_enough(pods: int) -> bool:
        sure, likely = 0.0, busy_elsewhere * per_busy_slot
        added = new._replace(free=new.free * max(pods - len(present), 0))
        for free, free_in, busy in (*present[:pods], added):
            likely += busy * per_busy_slot
            if free and free_in < horizon:
                sure, likely = sure + free, likely + free * after_the_first[free_in]
        return sure + _at_least(likely, spread) >= jobs

    return is_enough


def _at_least(mean: float, spread: float) -> float:
    """What a count reaches 95% of the time: the Wilson-Hilferty quantile of a gamma distribution.

    A normal one would go below zero where a few jobs are far longer than the rest.
    """
    variation = spread / mean if mean else math.inf
    return mean * max(1 - variation / 9 - _DEVIATIONS * math.sqrt(variation) / 3, 0) ** 3
