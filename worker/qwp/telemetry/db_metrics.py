"""Sums finished attempts by minute in memory, and flushes them to queue_metrics from a thread."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterable
from itertools import islice
from typing import TYPE_CHECKING

from qwp.telemetry.db_metrics_table import (
    JOB_WIDTH,
    QUEUE_WIDTH,
    SYSTEM_WIDTH,
    DatabaseError,
    DoNotResend,
    Row,
    Table,
    fit_to_column,
)

if TYPE_CHECKING:
    from qwp.config.settings import Settings
    from qwp.telemetry.outcome import Outcome

log = logging.getLogger(__name__)

CLOSE_SECONDS = 5  # well inside the 30 s that a pod's grace period adds to the job timeout
ROWS_PER_TRANSACTION = 1000

# Minutes since 1970, queue, job name, system_id, status.
_Key = tuple[float, str, str, str | None, str]


class _Sums:
    __slots__ = ("attempts", "events", "seconds")

    def __init__(self) -> None:
        self.events = 0
        self.seconds = 0.0
        self.attempts = 0


class DbMetricsBuffer:
    """The buffer. A row stays in it until the database has confirmed it."""

    def __init__(
        self, settings: Settings, on_flush: Callable[[bool], None], on_drop: Callable[[int], None]
    ) -> None:
        self._table = Table(settings.db_metrics_url)
        self._every = settings.db_metrics_flush_every_seconds
        self._hard_limit = settings.db_metrics_buffer_hard_limit
        self._flush_size = min(settings.db_metrics_flush_max_items, self._hard_limit)
        self._on_flush = on_flush
        self._on_drop = on_drop
        self._lock = threading.Lock()
        self._buffer: dict[_Key, _Sums] = {}
        self._overflow = 0  # dropped at the hard limit and not yet logged
        self._failing = False
        self._closing = False
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._run, name="db-metrics", daemon=True)
        self._thread.start()

    def record(self, outcomes: Iterable[Outcome]) -> None:
        """Count these outcomes. Never waits for the database."""
        dropped = 0
        with self._lock:
            buffer = self._buffer
            for outcome in outcomes:
                minute = outcome.finished_at // 60
                key = (minute, outcome.queue, outcome.job_name, outcome.system_id, outcome.status)
                sums = buffer.get(key) or self._sums_for(key)
                if sums is None:
                    dropped += 1
                    continue
                sums.events += 1
                sums.seconds += outcome.duration
                sums.attempts += outcome.attempt
            self._overflow += dropped
            if len(buffer) >= self._flush_size:
                self.flush_soon()
        if dropped:
            self._on_drop(dropped)

    def flush_soon(self) -> None:
        """Cheap to call often: does nothing while the buffer is empty or the database fails."""
        if self._buffer and not self._failing:
            self._wake.set()

    def close(self) -> None:
        """Flush for the last time, waiting at most CLOSE_SECONDS."""
        self._closing = True
        self._wake.set()
        self._thread.join(CLOSE_SECONDS)
        with self._lock:
            left = sum(sums.events for sums in self._buffer.values())
            self._buffer.clear()
        self._log_overflow()
        if left:
            self._on_drop(left)
            log.error("DB metrics: stopping with %d outcomes not in %s", left, self._table.location)

    def _sums_for(self, key: _Key) -> _Sums | None:
        minute, queue, job_name, system_id, status = key
        system_id = fit_to_column(system_id, SYSTEM_WIDTH) if system_id else None
        key = (
            minute,
            fit_to_column(queue, QUEUE_WIDTH),
            fit_to_column(job_name, JOB_WIDTH),
            system_id,
            status,
        )
        if key not in self._buffer and len(self._buffer) < self._hard_limit:
            self._buffer[key] = _Sums()
        return self._buffer.get(key)

    def _run(self) -> None:
        pause: float = self._every
        while True:
            self._wake.wait(pause)
            self._wake.clear()
            # Read this before flushing, so that the last flush holds all that came before close().
            last = self._closing
            was_failing = self._failing
            self._failing = not self._flush()
            self._log_overflow()
            if last:
                return
            if self._failing:  # try again after 1, 2, 4 ... seconds
                pause = min(pause * 2 if was_failing else 1, self._every)
            else:
                pause = self._every

    def _flush(self) -> bool:
        with self._lock:
            rows = {key: _row(key, sums) for key, sums in self._buffer.items()}
        if not rows:
            return True
        unsent = iter(rows.items())
        try:
            while batch := dict(islice(unsent, ROWS_PER_TRANSACTION)):
                self._write(batch)
        except Exception as error:  # whatever a driver raises, this thread must outlive it
            log.warning(
                "DB metrics not flushed: %s", error, exc_info=not isinstance(error, DatabaseError)
            )
            self._on_flush(False)
            return False
        self._on_flush(True)
        return True

    def _write(self, batch: dict[_Key, Row]) -> None:
        try:
            self._table.add(list(batch.values()))
        except DoNotResend as error:
            events = self._subtract(batch)
            self._on_drop(events)
            raise DatabaseError(f"{error}; {events} outcomes may be missing") from None
        self._subtract(batch)

    def _subtract(self, batch: dict[_Key, Row]) -> int:
        """Take these rows out of the buffer, keeping what was added to them meanwhile."""
        events = 0
        with self._lock:
            for key, row in batch.items():
                if (sums := self._buffer.get(key)) is None:
                    continue  # close() has given up on it
                events += row.events
                sums.events -= row.events
                sums.seconds -= row.duration_ms / 1000
                sums.attempts -= row.attempts
                if not sums.events:
                    del self._buffer[key]
        return events

    def _log_overflow(self) -> None:
        with self._lock:
            dropped, self._overflow = self._overflow, 0
        if dropped:
            log.warning(
                "DB metrics: dropped %d outcomes, because the buffer was at "
                "QUEUE_DB_METRICS_BUFFER_HARD_LIMIT (%d rows)",
                dropped,
                self._hard_limit,
            )


def _row(key: _Key, sums: _Sums) -> Row:
    minute = time.strftime("%Y-%m-%d %H:%M:00", time.gmtime(key[0] * 60))
    # A producer can write any number as `attempts`; one absurd job must not cost the batch.
    attempts = min(max(sums.attempts, 0), 2**32)
    return Row(minute, *key[1:], sums.events, max(round(sums.seconds * 1000), 0), attempts)
