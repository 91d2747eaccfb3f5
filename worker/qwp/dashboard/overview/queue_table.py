"""The rows of the overview: which queues are in trouble, and the order that they are shown in."""

import math
import threading
from collections.abc import Callable, Iterable, Mapping
from enum import IntEnum
from typing import NamedTuple

from qwp.admin import activity
from qwp.admin.tenants import stranded_jobs
from qwp.dashboard.overview.throughput import Rate
from qwp.protocol import QueueView, Snapshot

LONG_WAIT = 60  # seconds
BACKLOG = 1000  # pending jobs
_SEVERITY_LINGERS = 60  # seconds


class QueueRow(NamedTuple):
    name: str
    view: QueueView
    workers: int  # that take its jobs
    unavailable: dict[str, int]  # its other workers, by status
    rate: Rate | None
    stranded: int = 0  # jobs in tenants' lists that none of its workers sees

    @classmethod
    def of(cls, name: str, snapshot: Snapshot, rate: Rate | None) -> "QueueRow":
        view = snapshot.queues[name]
        workers = activity.taking_jobs(snapshot, name), activity.unavailable(snapshot, name)
        stranded = stranded_jobs(snapshot, name)
        return cls(name, view, *workers, None if view.error else rate, stranded)

    @property
    def wait(self) -> float | None:
        return self.view.longest_wait

    @property
    def notes(self) -> list[str]:
        return activity.queue_notes(self.view, self.workers, self.unavailable, self.stranded)


class Severity(IntEnum):
    """How bad a queue's state is. A pause counts for nothing, so Pause does not move its row."""

    NONE = 0
    HAS_FAILED_JOBS = 1
    NO_WORKER = 2
    FAILING = 3
    BACKLOG = 4
    STUCK = 5
    BROKEN = 6


def severity_of(row: QueueRow) -> Severity:
    view, no_worker = row.view, activity.lacks_worker(row.view, row.workers)
    waited_long = no_worker if row.wait is None else row.wait >= LONG_WAIT
    overdue = activity.is_overdue(view) or activity.overdue_tick(view)
    signs = {
        Severity.BROKEN: view.error,
        Severity.STUCK: waited_long or view.orphaned or row.stranded or overdue,
        Severity.BACKLOG: view.pending >= BACKLOG,
        Severity.FAILING: row.rate and row.rate.failed,
        Severity.NO_WORKER: no_worker,
        Severity.HAS_FAILED_JOBS: view.failed or view.exhausted,
    }
    return max((severity for severity, seen in signs.items() if seen), default=Severity.NONE)


class RecentSeverities:
    """Each queue's worst severity of the last minute. Safe to share between threads.

    A queue that hovers around a threshold would otherwise change places at every refresh.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._seen_at: dict[tuple[str, Severity], float] = {}

    def update(self, rows: Iterable[QueueRow], now: float) -> dict[str, Severity]:
        with self._lock:
            seen = self._seen_at | {(row.name, severity_of(row)): now for row in rows}
            self._seen_at = {key: at for key, at in seen.items() if now - at < _SEVERITY_LINGERS}
            return dict(sorted(self._seen_at))  # of a queue's pairs, the last is the worst


class Column(NamedTuple):
    heading: str
    value: Callable[[QueueRow], float | None]  # None if unknown


def _count(field: str) -> Column:
    return Column(field.title(), lambda row: None if row.view.error else getattr(row.view, field))


# By their names in the URL. The name of the queue, "queue", comes before them.
COLUMNS = {
    "pending": _count("pending"),
    "wait": Column("Oldest wait", lambda row: row.wait),
    "processing": _count("processing"),
    "delayed": _count("delayed"),
    "failed": _count("failed"),
    "exhausted": _count("exhausted"),
    "rate": Column("Jobs/s", lambda row: row.rate.processed if row.rate else None),
    "workers": Column("Workers", lambda row: row.workers),
    "paused": Column("Paused", lambda row: row.view.paused),
}


class Order(NamedTuple):
    """Names run from A to Z and figures from the largest, unless they are reversed."""

    column: str = ""  # none puts trouble first
    reverse: bool = False

    @classmethod
    def parse(cls, text: str) -> "Order":
        """From a column's name, with a minus before it to reverse it."""
        column = text.removeprefix("-")
        return cls(column, column != text) if column in ("queue", *COLUMNS) else cls()

    @property
    def ascending(self) -> bool:
        return (self.column == "queue") != self.reverse


def arrange(
    rows: Iterable[QueueRow], name_filter: str, order: Order, severity: Mapping[str, Severity]
) -> list[QueueRow]:
    """The rows whose name contains `name_filter`. Ties go by name, and unknown figures last."""
    matching = [row for row in rows if name_filter.casefold() in row.name.casefold()]
    by_name = sorted(matching, key=lambda row: (row.name.casefold(), row.name))
    if not order.column:
        return sorted(by_name, key=lambda row: -severity[row.name])
    if order.column == "queue":
        return by_name if order.ascending else by_name[::-1]

    def position(row: QueueRow) -> float:
        value = COLUMNS[order.column].value(row)
        if value is None:
            return math.inf
        return value if order.ascending else -value

    return sorted(by_name, key=position)
