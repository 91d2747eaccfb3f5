"""A worker's Prometheus metrics: plain tallies, turned into series only when scraped.

We keep our own counters and histograms because every job updates them. prometheus-client's take a
lock and check their labels on each update, which costs several times as much; ours take one lock
for a whole batch. The library only formats the page, and is imported at the first scrape so that
it does not delay the first job.
"""

from __future__ import annotations

import threading
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import accumulate, islice, product
from typing import TYPE_CHECKING

from qwp.telemetry.app_metrics.totals import Totals
from qwp.telemetry.outcome import STATUSES, Outcome

if TYPE_CHECKING:
    from prometheus_client import Metric

# Producers choose the names, so the labels are capped: about 5,000 series a worker at worst.
MAX_QUEUES = 50
MAX_JOBS = 150  # (queue, job name) pairs
MAX_NAME_LENGTH = 200
OTHER = "_other"

DURATION_BOUNDS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600)
WAIT_BOUNDS = (0.005, 0.025, 0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600, 21600)
EVENTS = {
    "recovered": ("qwp_jobs_recovered_total", "Jobs put back after their worker or executor died."),
    "timeout": ("qwp_job_timeouts_total", "Attempts stopped at their timeout."),
    "crash": ("qwp_job_crashes_total", "Runs cut short by the death of their executor."),
    "trimmed": ("qwp_jobs_trimmed_total", "Jobs that this worker dropped to keep QUEUE_MAX_LEN."),
    "forwarded": ("qwp_jobs_forwarded_total", "Jobs with no handler, sent to another queue."),
    "cancelled": (
        "qwp_jobs_cancelled_total",
        "Cancelled jobs that this worker has ended.",
    ),
}


class _Histogram:
    __slots__ = ("bounds", "counts", "total")

    def __init__(self, bounds: tuple[float, ...]) -> None:
        self.bounds = tuple(map(float, bounds))
        self.counts = [0] * (len(bounds) + 1)
        self.total = 0.0

    def observe(self, seconds: float) -> None:
        if seconds < 0.0:  # a producer's clock may be ahead, and a sum must never fall
            seconds = 0.0
        self.counts[bisect_left(self.bounds, seconds)] += 1
        self.total += seconds

    def buckets(self) -> list[tuple[str, float]]:
        return list(zip([*map(str, self.bounds), "+Inf"], accumulate(self.counts), strict=True))


class _QueueTally:
    __slots__ = ("events", "label", "wait")

    def __init__(self, label: str) -> None:
        self.label = label
        self.wait = _Histogram(WAIT_BOUNDS)
        self.events = dict.fromkeys(EVENTS, 0)


class _JobTally:
    __slots__ = ("duration", "statuses", "wait")

    def __init__(self, queue: _QueueTally) -> None:
        # Every status starts at 0, so that rate() sees a job's first failure as an increase.
        self.statuses = dict.fromkeys(STATUSES, 0)
        self.duration = _Histogram(DURATION_BOUNDS)
        self.wait = queue.wait


class Metrics:
    """What one worker has done since it started. Safe to call from several threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._queues: dict[str, _QueueTally] = {}
        self._jobs: dict[tuple[str, str], _JobTally] = {}
        self._slots = (0, 0)
        self._db_flushes = {"success": 0, "failure": 0}
        self._db_dropped = 0
        self.application = Totals()

    def start_at_zero(self, queues: Collection[str], job_names: Collection[str] = ()) -> None:
        """Start these series at 0, so that rate() sees their first increase."""
        with self._lock:
            for queue in queues:
                self._queue_tally(queue)
            # With many queues and handlers, most pairs never occur. So they may fill only a third
            # of the limit on labels.
            for queue, job_name in islice(product(queues, job_names), MAX_JOBS // 3):
                self._job_tally(queue, job_name, handled=True)

    def record(self, outcomes: Iterable[Outcome]) -> None:
        with self._lock:
            jobs = self._jobs
            for outcome in outcomes:
                tally = jobs.get((outcome.queue, outcome.job_name)) or self._job_tally(
                    outcome.queue, outcome.job_name, handled=outcome.status == "success"
                )
                tally.statuses[outcome.status] += 1
                tally.duration.observe(outcome.duration)
                if outcome.wait is not None:
                    tally.wait.observe(outcome.wait)

    def count(self, event: str, queue: str, n: int = 1) -> None:
        with self._lock:
            self._queue_tally(queue).events[event] += n

    def slots(self, busy: int, idle: int) -> None:
        self._slots = (busy, idle)

    def db_flush(self, ok: bool) -> None:
        with self._lock:
            self._db_flushes["success" if ok else "failure"] += 1

    def db_dropped(self, n: int) -> None:
        with self._lock:
            self._db_dropped += n

    def serve(self, port: int, healthy: Callable[[], bool], ready: Callable[[], bool]) -> None:
        """Serve /metrics, /healthz and /readyz from a thread; OSError if the port is taken."""
        from qwp.telemetry.prometheus_http import serve

        serve(port, self.render, {"/healthz": healthy, "/readyz": ready})

    def render(self) -> bytes:
        """Every series, in Prometheus's text format."""
        from prometheus_client import generate_latest

        return generate_latest(self) + generate_latest(self.application)

    def collect(self) -> list[Metric]:
        """prometheus-client's collector protocol."""
        from prometheus_client import core  # noqa: F401 (a slow import stays outside the lock)

        with self._lock:
            return [*self._job_series(), *self._queue_series(), *self._worker_series()]

    def _queue_tally(self, name: str) -> _QueueTally:
        if name not in self._queues:
            if len(self._queues) >= MAX_QUEUES or len(name) > MAX_NAME_LENGTH:
                name = OTHER
            if name not in self._queues:
                self._queues[name] = _QueueTally(name)
        return self._queues[name]

    def _job_tally(self, queue_name: str, job_name: str, *, handled: bool) -> _JobTally:
        queue = self._queue_tally(queue_name)
        key = (queue.label, job_name)
        if key not in self._jobs:
            # A producer may push many names that have no handler, and those can only fail. So keep
            # the last third of the limit for names that succeed.
            limit = MAX_JOBS if handled else MAX_JOBS * 2 // 3
            if len(self._jobs) >= limit or len(job_name) > MAX_NAME_LENGTH:
                key = (queue.label, OTHER)
            if key not in self._jobs:
                self._jobs[key] = _JobTally(queue)
        return self._jobs[key]

    def _job_series(self) -> Iterator[Metric]:
        from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily

        labels = ["queue", "job_name"]
        attempts = CounterMetricFamily(
            "qwp_jobs_total", "Finished attempts, by outcome.", labels=[*labels, "status"]
        )
        durations = HistogramMetricFamily(
            "qwp_job_duration_seconds", "How long an attempt ran.", labels=labels
        )
        for key, tally in self._jobs.items():
            for status, count in tally.statuses.items():
                attempts.add_metric([*key, status], count)
            durations.add_metric(key, tally.duration.buckets(), tally.duration.total)
        yield from (attempts, durations)

    def _queue_series(self) -> Iterator[Metric]:
        from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily

        waits = HistogramMetricFamily(
            "qwp_job_wait_seconds", "How long a runnable job waited to start.", labels=["queue"]
        )
        for queue in self._queues.values():
            waits.add_metric([queue.label], queue.wait.buckets(), queue.wait.total)
        yield waits
        for event, (name, description) in EVENTS.items():
            counter = CounterMetricFamily(name, description, labels=["queue"])
            for queue in self._queues.values():
                counter.add_metric([queue.label], queue.events[event])
            yield counter

    def _worker_series(self) -> Iterator[Metric]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        slots = GaugeMetricFamily(
            "qwp_worker_slots", "Places for a running job, busy or idle.", labels=["state"]
        )
        for state, count in zip(("busy", "idle"), self._slots, strict=True):
            slots.add_metric([state], count)
        flushes = CounterMetricFamily(
            "qwp_db_metrics_flushes_total", "Flushes to queue_metrics.", labels=["result"]
        )
        for result, count in self._db_flushes.items():
            flushes.add_metric([result], count)
        dropped = CounterMetricFamily(
            "qwp_db_metrics_dropped_total",
            "Finished attempts that are, or may be, missing from queue_metrics.",
            value=self._db_dropped,
        )
        yield from (slots, flushes, dropped)
