"""Notices within seconds that jobs have become longer or shorter than the remembered ones."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

from qwp.protocol import WorkerView
from qwp_operator.policy.durations import Durations
from qwp_operator.policy.usage import Progress, UsageHistory


class RecentRuns(NamedTuple):
    """Those that have ended in about the last `span` seconds."""

    runs: Mapping[str, float] = {}
    """By queue."""
    seconds: float = 0.0
    span: float = 1.0


def mean_age(worker: WorkerView) -> float:
    """How long the worker's running jobs have run so far, on average."""
    return worker.usage.running_seconds / worker.held if worker.usage and worker.held else 0.0


def recent_runs(before: RecentRuns, progress: Progress, elapsed: float, span: float) -> RecentRuns:
    fade, new = math.exp(-elapsed / span), progress.runs
    runs = {queue: number * fade for queue, number in before.runs.items() if number >= 0.01}
    for queue, durations in new.items():
        runs[queue] = runs.get(queue, 0) + durations.runs
    seconds = before.seconds * fade + sum(durations.seconds for durations in new.values())
    return RecentRuns(runs, seconds, span)


def pace(
    recent: RecentRuns, workers: Collection[WorkerView], usage: UsageHistory, usual: Durations
) -> float:
    """The ratio of recent durations to remembered ones; 1 unless the evidence rules that out.

    The first jobs of a burst to end are its shortest, so the running ones must count too.
    """
    # The length of the job in a slot that is picked at random: long jobs are found more often.
    typical = usual.mean_square() / usual.mean()
    expected = sum(runs * usage.durations_in(queue).mean() for queue, runs in recent.runs.items())
    # An old job is weighed against all that ended in its time, or one would seem to slow them all.
    spans = max(max(map(mean_age, workers), default=0) / recent.span, 1)
    expected, ended = expected * spans, recent.seconds * spans
    running = sum(mean_age(worker) * worker.held for worker in workers)
    overdue = max(running - typical * sum(worker.held for worker in workers), 0)
    prior = 2 * typical  # as if two more runs had been as usual, so that one proves little
    chance = 2 * math.sqrt((expected + prior) * max(typical - usual.mean(), 0))
    if ended + overdue > expected + chance:
        return (ended + overdue + prior) / (expected + prior)
    if ended + running < expected - chance:
        return (ended + running + prior) / (expected + prior)
    return 1.0
