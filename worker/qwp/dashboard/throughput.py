"""The last hour of Redis's counters, and the plot that is drawn from them."""

import itertools
import math
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from qwp.protocol import Snapshot

SAMPLE_EVERY = 2.0
SPANS = {"5m": 300, "1h": 3600}
COLUMNS = 75


class ThroughputSample(NamedTuple):
    end: float
    seconds: float
    jobs: dict[str, tuple[int, int]]  # queue -> (processed, failed), unless both are 0


class Rate(NamedTuple):
    """Jobs a second."""

    processed: float
    failed: float


class ThroughputHistory:
    """Written by one thread, read by any."""

    def __init__(self) -> None:
        self._samples: deque[ThroughputSample] = deque(
            maxlen=int(max(SPANS.values()) / SAMPLE_EVERY)
        )
        self._before: Snapshot | None = None

    def record(self, snapshot: Snapshot) -> None:
        before, self._before = self._before, snapshot
        if not before or snapshot.now <= before.now:
            return
        jobs = {}
        for queue, view in snapshot.queues.items():
            # A counter that is new to us, or has been reset, says nothing of these seconds.
            if (earlier := before.queues.get(queue)) and not earlier.error:
                processed = max(view.processed_total - earlier.processed_total, 0)
                failed = max(view.failed_total - earlier.failed_total, 0)
                if processed or failed:
                    jobs[queue] = processed, failed
        self._samples.append(ThroughputSample(snapshot.now, snapshot.now - before.now, jobs))

    def since(self, start: float) -> list[ThroughputSample]:
        return [sample for sample in list(self._samples) if sample.end > start]


def rate(samples: Iterable[ThroughputSample], queue: str | None = None) -> Rate:
    """The mean over these samples, for one queue or all."""
    seconds = processed = failed = 0.0
    for sample in samples:
        seconds += sample.seconds
        for counts in sample.jobs.values() if queue is None else [sample.jobs.get(queue, (0, 0))]:
            processed, failed = processed + counts[0], failed + counts[1]
    return Rate(processed / seconds, failed / seconds) if seconds else Rate(0, 0)


class PlotColumn(NamedTuple):
    x: int  # from 0 to COLUMNS, which is now
    time: float
    rate: Rate


class Plot(NamedTuple):
    top: float  # of the y axis
    stretches: list[list[PlotColumn]]  # a gap between two is time without samples


def plot(samples: list[ThroughputSample], now: float, span: float, queue: str | None) -> Plot:
    # Columns are fixed to the clock, so that the line slides along and keeps its shape.
    width = span / COLUMNS
    first = int(max([now, *(sample.end for sample in samples[-1:])]) // width) - COLUMNS
    stretches: list[list[PlotColumn]] = []
    for number, group in itertools.groupby(samples, lambda sample: int(sample.end // width)):
        if (x := number - first) >= 0:
            if not stretches or x - stretches[-1][-1].x > 2:
                stretches.append([])
            stretches[-1].append(PlotColumn(x, number * width, rate(group, queue)))
    peak = max([1.0, *(max(column.rate) for stretch in stretches for column in stretch)])
    unit = 10.0 ** math.floor(math.log10(peak))
    return Plot(next(n * unit for n in (1, 2, 3, 4, 6, 8, 10) if n * unit >= peak), stretches)
