"""Notices when more pods only make each job slower, as when the jobs' database is saturated.

Jobs may also have become longer just as the pool grew. Only shrinking tells the two apart, so the
ceiling comes down by halves. If fewer pods then finish fewer jobs, it was wrong, and is lifted.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

from qwp_operator.policy.usage import Progress

_TALLY_FADES = 10.0  # seconds
_ENOUGH_SECONDS = 6.0
_TRY_AGAIN_AFTER = 600.0
_HEADROOM = 1.25  # over the slots that do help, so that a recovery shows
_NEARLY_AS_MANY = 0.8


class Tally(NamedTuple):
    """What the pool did at one size while jobs were waiting. Older seconds fade."""

    at: float = 0.0
    seconds: float = 0.0
    busy_seconds: float = 0.0
    runs: float = 0.0
    run_seconds: float = 0.0

    @property
    def throughput(self) -> float:
        return self.runs / self.seconds


class Evidence(NamedTuple):
    """The measurements which show that a size was too large."""

    pods: int
    throughput: float
    slowdown: float

    @property
    def useful_pods(self) -> int:
        return math.ceil(_HEADROOM * self.pods / max(self.slowdown, 1))


class Ceiling(NamedTuple):
    pods: int
    since: float
    evidence: Evidence
    best_throughput: float
    pods_before: int
    """The size that it has come down from; 0 once this one has proved to do as well."""


class Saturation(NamedTuple):
    tallies: Mapping[int, Tally] = {}
    """By the number of working pods."""
    ceiling: Ceiling | None = None


class BacklogSample(NamedTuple):
    """What one look at a pool with a backlog has found."""

    working_pods: int
    progress: Progress
    elapsed: float
    spread: float
    """See `JobLength.spread`."""
    falling_behind: bool


def track(before: Saturation, sample: BacklogSample, now: float) -> Saturation:
    pods, ceiling = sample.working_pods, before.ceiling
    tally = _add(before.tallies.get(pods, Tally()), sample, now)
    tallies = {**before.tallies, pods: tally}
    if ceiling and now - ceiling.since > _TRY_AGAIN_AFTER:
        return Saturation(tallies)
    if tally.seconds < _ENOUGH_SECONDS or not pods:
        return Saturation(tallies, ceiling)
    if ceiling is None:
        return Saturation(tallies, _first_ceiling(tallies, sample, now))

    expected, chance = ceiling.best_throughput * tally.seconds, _chance(tally.runs, sample.spread)
    if tally.runs + chance < _NEARLY_AS_MANY * expected:
        return Saturation({pods: tally})  # the other sizes were measured on other jobs
    # A rise that comes with fewer pods is no recovery: the load itself had held the jobs up.
    if not ceiling.pods_before and tally.runs - chance > 1.1 * expected:
        return Saturation(tallies)
    return Saturation(tallies, _lowered(ceiling, tally, sample))


def _add(tally: Tally, sample: BacklogSample, now: float) -> Tally:
    fade, runs = math.exp(-(now - tally.at) / _TALLY_FADES), sample.progress.runs.values()
    return Tally(
        now,
        tally.seconds * fade + sample.elapsed,
        tally.busy_seconds * fade + sample.progress.busy_seconds,
        tally.runs * fade + sum(each.runs for each in runs),
        tally.run_seconds * fade + sum(each.seconds for each in runs),
    )


def _first_ceiling(
    tallies: Mapping[int, Tally], sample: BacklogSample, now: float
) -> Ceiling | None:
    tally = tallies[sample.working_pods]
    evidence = _evidence(tallies, sample) if sample.falling_behind else None
    if evidence and (pods := _step_down(evidence, tally, sample)):
        return Ceiling(pods, now, evidence, tally.throughput, sample.working_pods)
    return None


def _lowered(ceiling: Ceiling, tally: Tally, sample: BacklogSample) -> Ceiling:
    pods = sample.working_pods
    if pods > ceiling.pods:
        return ceiling
    if ceiling.pods_before:
        at_least = (tally.runs - _chance(tally.runs, sample.spread)) / tally.seconds
        if at_least <= ceiling.best_throughput * pods / ceiling.pods_before:
            return ceiling  # so far, the pods that have gone may have helped
        best = max(ceiling.best_throughput, tally.throughput)
        ceiling = ceiling._replace(best_throughput=best, pods_before=0)
    if lower := _step_down(ceiling.evidence, tally, sample):
        return ceiling._replace(pods=lower, pods_before=pods)
    return ceiling


def _step_down(evidence: Evidence, tally: Tally, sample: BacklogSample) -> int | None:
    """None if a wrong ceiling would not show: the step is too small, or too few jobs end."""
    pods = max(evidence.useful_pods, math.ceil(sample.working_pods / 2))
    if_wrong = tally.runs * pods / sample.working_pods
    shows = if_wrong + _chance(if_wrong, sample.spread) < _NEARLY_AS_MANY * tally.runs
    return pods if shows else None


def _evidence(tallies: Mapping[int, Tally], sample: BacklogSample) -> Evidence | None:
    pods, tally = sample.working_pods, tallies[sample.working_pods]
    smaller = [one for n, one in tallies.items() if n <= pods / 2 and one.busy_seconds >= 2]
    if not (smaller and tally.runs):
        return None
    # Both figures err towards there being no slowdown.
    fastest = max(
        (one.runs - _chance(one.runs, sample.spread)) / one.busy_seconds for one in smaller
    )
    return Evidence(pods, tally.throughput, tally.run_seconds / tally.runs * fastest)


def _chance(runs: float, spread: float) -> float:
    """Two standard deviations of a count of runs."""
    return 2 * math.sqrt(runs * spread)
