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

# After a longer silence, such as an outage, the counters do not say when their jobs ran.
_LONGEST_SAMPLE = 10.0
# A queue that appears with more jobs done than this is taken to be an old one, newly found.
_MOST_JOBS_OF_A_NEW_QUEUE = 1000


class Counts(NamedTuple):
    processed: int = 0
    failed: int = 0


class ThroughputSample(NamedTuple):
    start: float
    end: float
    total: Counts | None  # it leaves out broken queues; None if unknown
    queues: dict[str, Counts | None]  # None if unknown; a queue that did nothing is left out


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
        self._found_at: dict[str, float] = {}  # old queues, which ran unseen until then

    def record(self, snapshot: Snapshot) -> None:
        before, self._before = self._before, snapshot
        if not before:
            return
        sampled = 0 < snapshot.now - before.now <= _LONGEST_SAMPLE
        counts = {queue: _jobs_done(queue, before, snapshot) for queue in snapshot.queues}
        found = counts.keys() - before.queues.keys()
        found_old = [queue for queue in found if counts[queue] is None or not sampled]
        self._found_at.update(dict.fromkeys(found_old, snapshot.now))
        if not sampled:
            return
        known = [each for each in counts.values() if each is not None]
        total = Counts(sum(each.processed for each in known), sum(each.failed for each in known))
        # Any number of an old queue's jobs may have run in these very seconds.
        in_doubt = any(_worker_was_busy(queue, before, snapshot) for queue in found_old)
        queues = {queue: each for queue, each in counts.items() if each != Counts()}
        self._samples.append(
            ThroughputSample(before.now, snapshot.now, None if in_doubt else total, queues)
        )

    def since(self, start: float, queue: str | None = None) -> list[ThroughputSample]:
        """The samples that end after `start`, and know what this queue did."""
        if queue is not None:
            start = max(start, self._found_at.get(queue, start))
        newest_first = reversed(list(self._samples))
        samples = list(itertools.takewhile(lambda sample: sample.end > start, newest_first))
        return [sample for sample in reversed(samples) if _counts(sample, queue) is not None]


def _jobs_done(queue: str, before: Snapshot, after: Snapshot) -> Counts | None:
    """What the queue did between two snapshots, if they tell."""
    earlier, view = before.queues.get(queue), after.queues[queue]
    if view.error or (earlier and earlier.error):
        return None
    if earlier is None:
        # Redis does not record when a counter began, and a queue that only PHP has used may be
        # years old when it is found. So its jobs count only if they could all be this sample's.
        totals = Counts(view.processed_total, view.failed_total)
        is_new = sum(totals) <= _MOST_JOBS_OF_A_NEW_QUEUE and _worker_was_busy(queue, before, after)
        return totals if is_new or not any(totals) else None
    done = Counts(
        view.processed_total - earlier.processed_total, view.failed_total - earlier.failed_total
    )
    return done if min(done) >= 0 else None  # a counter has been reset


def _worker_was_busy(queue: str, before: Snapshot, after: Snapshot) -> bool:
    return any(
        worker.active_at >= before.now and worker.serves(queue) for worker in after.workers.values()
    )


def _counts(sample: ThroughputSample, queue: str | None) -> Counts | None:
    return sample.total if queue is None else sample.queues.get(queue, Counts())


def rate(samples: Iterable[ThroughputSample], queue: str | None = None) -> Rate | None:
    """The mean over these samples, for one queue or all. None if none of them knows it."""
    seconds = processed = failed = 0.0
    for sample in samples:
        if (counts := _counts(sample, queue)) is not None:
            seconds += sample.end - sample.start
            processed, failed = processed + counts.processed, failed + counts.failed
    return Rate(processed / seconds, failed / seconds) if seconds else None


class PlotColumn(NamedTuple):
    x: int  # from 0 to COLUMNS, which is now
    time: float
    rate: Rate


class Plot(NamedTuple):
    top: float  # of the y axis
    stretches: list[list[PlotColumn]]  # a gap between two is time without samples
    peak: PlotColumn | None  # the busiest column, if any job ran


def plot(samples: list[ThroughputSample], now: float, span: float, queue: str | None) -> Plot:
    # Columns are fixed to the clock, so that the line slides along and keeps its shape.
    width = span / COLUMNS
    first = int(max([now, *(sample.end for sample in samples[-1:])]) // width) - COLUMNS
    stretches: list[list[PlotColumn]] = []
    sampled_until = -math.inf
    for number, grouped in itertools.groupby(samples, lambda sample: int(sample.end // width)):
        group = list(grouped)
        if (x := number - first) >= 0 and (mean := rate(group, queue)):
            if group[0].start > sampled_until:
                stretches.append([])
            stretches[-1].append(PlotColumn(x, number * width, mean))
            sampled_until = group[-1].end
    busy = [column for stretch in stretches for column in stretch if any(column.rate)]
    peak = max(busy, key=lambda column: max(column.rate), default=None)
    highest = max(1.0, *peak.rate) if peak else 1.0
    unit = 10.0 ** math.floor(math.log10(highest))
    top = next(n * unit for n in (1, 2, 3, 4, 6, 8, 10) if n * unit >= highest)
    return Plot(top, stretches, peak)
