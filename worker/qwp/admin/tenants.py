"""Which of a queue's tenants wait, run and are limited, for the command and the dashboard."""

import hashlib
import math
import shlex
from typing import Literal, NamedTuple

from qwp.admin.display import clip, counted, duration, printable
from qwp.protocol import Snapshot, WorkerView
from qwp.store import Store
from qwp.store.tenancy import Rules
from qwp.store.tenants import TenantState

_SHOWN_LENGTH = 64
_PERIODS = ("h", 3600), ("m", 60), ("s", 1)


class Tenant(NamedTuple):
    key: bytes  # its name as stored: empty for jobs that name none, and not always UTF-8
    waiting: int
    running: int
    oldest_wait: float | None  # in seconds; None if no job waits
    limited_by: Literal["concurrency", "rate"] | None  # what holds its waiting jobs back
    rate_opens_in: float | None  # seconds

    @classmethod
    def of(cls, state: TenantState) -> "Tenant":
        name, waiting, running, wait, at_concurrency, opens_in = state
        if not waiting:
            return cls(name, 0, running, None, None, None)
        if at_concurrency:
            return cls(name, waiting, running, wait, "concurrency", None)
        return cls(name, waiting, running, wait, None if opens_in is None else "rate", opens_in)

    @property
    def name(self) -> str:
        return self.key.decode(errors="backslashreplace")

    def label(self, field: str) -> str:
        """Its name on one line, in quotes if it could be taken for another, or for no name."""
        if not self.key:
            return f"(no {field})"
        shown = printable(self.name)
        if len(shown) > _SHOWN_LENGTH:  # the digest tells apart names that start alike
            digest = hashlib.blake2s(self.key, digest_size=4).hexdigest()
            shown = f"{clip(shown, _SHOWN_LENGTH - len(digest) - 1)}~{digest}"
        return f'"{shown}"' if shown != shown.strip() or shown[0] in '("' else shown

    @property
    def limit_in_words(self) -> str:
        if self.rate_opens_in is not None:
            return f"rate, for {duration(math.ceil(self.rate_opens_in))}"
        return "concurrency, until a job ends" if self.limited_by else ""


class TenantReport(NamedTuple):
    field: str  # of the payload; empty if tenants do not take turns in this queue
    rules: Rules | None  # Redis has them only while a job is in a tenant's list, or holds a slot
    tenants: list[Tenant]  # those with the most waiting jobs first
    unsorted: int  # pending jobs that are in no tenant's list

    @property
    def rules_in_words(self) -> str:
        turns = f"Tenants take turns by {self.field}"
        if not self.rules:
            return f"{turns}. Their limits, if any, are shown while jobs wait."
        rates = " and ".join(_rate(*limit) for limit in self.rules.rates)
        limits = [f"start {rates}"] if rates else []
        if self.rules.concurrency:
            limits.insert(0, f"run {counted(self.rules.concurrency, 'job')} at once")
        return (
            f"{turns}. Each may {' and '.join(limits)}." if limits else f"{turns}, with no limits."
        )


def read_tenants(
    store: Store, snapshot: Snapshot, queue: str, most: int | None = None
) -> TenantReport:
    """Every tenant; or the `most` that have waited longest, and those that run.

    It sends nothing to Redis if the snapshot shows that there can be none.
    """
    view = snapshot.queues[queue]
    fields = (worker.fair_by for worker in _live_workers(snapshot, queue) if worker.fair_by)
    field = view.tenants.field if view.tenants else next(fields, "")
    rules = store.tenants.rules(queue) if view.tenants else None
    tenants = []
    if view.tenants or (field and view.owned):
        tenants = list(map(Tenant.of, store.tenants.states(queue, rules or Rules(field), most)))
        tenants.sort(key=lambda tenant: (-tenant.waiting, -tenant.running, tenant.key))
    unsorted = view.pending - (view.tenants.jobs if view.tenants else 0)
    return TenantReport(field, rules, tenants, unsorted)


def stranded_jobs(snapshot: Snapshot, queue: str) -> int:
    """How many are in tenants' lists that no worker of the queue sees."""
    tenants = snapshot.queues[queue].tenants
    return tenants.jobs if tenants and snapshot.is_stranded(queue) else 0


def warnings_about_turns(snapshot: Snapshot, queue: str) -> list[str]:
    """What keeps the tenants of a queue that has some from their turns."""
    view, workers = snapshot.queues[queue], _live_workers(snapshot, queue)
    blind = snapshot.fair_by_fields(queue)[""]
    found = ["The queue is paused, so no tenant's job starts."] if view.paused else []
    if stranded := stranded_jobs(snapshot, queue):
        found.append(
            f"No worker of this queue has --fair-by, so none sees the {counted(stranded, 'job')} "
            f"in tenants' lists. To let them run: qwp pending merge {shlex.quote(queue)}"
        )
    elif blind:
        found.append(
            f"Turns and limits do not hold for {counted(blind, 'worker')} without --fair-by."
        )
    elif not workers:
        found.append("No live worker serves this queue.")
    return found


def _live_workers(snapshot: Snapshot, queue: str) -> list[WorkerView]:
    """The newest first, since a rollout is heading for its settings."""
    workers = [each for each in snapshot.workers.values() if each.live and each.serves(queue)]
    return sorted(workers, key=lambda worker: -worker.started_at)


def _rate(jobs: int, milliseconds: int) -> str:
    """As --tenant-rate-limit takes it: 5/s, or 100/10m."""
    seconds = milliseconds // 1000
    unit, length = next(period for period in _PERIODS if seconds % period[1] == 0)
    return f"{jobs}/{'' if seconds == length else seconds // length}{unit}"
