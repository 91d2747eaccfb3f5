"""Finding jobs in every queue and every state."""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Literal, NamedTuple

from qwp.admin import record_text, records, waiting
from qwp.admin.display import clip, counted, duration, timestamp
from qwp.admin.waiting import Summary
from qwp.protocol import QueueView, Snapshot
from qwp.records import Record
from qwp.store import Store
from qwp.store.oldest_wait import EARLIEST
from qwp.store.pages import Entry, Kind

JobState = Literal[
    "pending", "delayed", "running", "processing", "failed", "exhausted", "cancelled"
]
Match = Literal["id", "start of id", "job", "system_id"]

# In the order in which a job passes through them, so that one that moves on is found further on.
_KINDS: tuple[Kind, ...] = ("delayed", "pending", "processing", "failed", "exhausted")

# Where a job can go with its bytes unchanged.
_NEXT = {"delayed": ("pending", "processing"), "pending": ("processing",), "failed": ("exhausted",)}
_SHORTEST_ID = 8  # characters; shorter text is in an unreadable entry by chance


class Found(NamedTuple):
    queue: str
    kind: Kind
    entry: Entry
    summary: Summary
    match: Match


class Location(NamedTuple):
    """Where a job is. `processing` means that no live worker of ours holds it."""

    state: JobState
    worker: str | None = None  # the name of the one that holds it, or held it until it went silent
    running_seconds: float | None = None
    record: Record | None = None  # without its result


def lists_for(record: Record) -> tuple[Kind, ...]:
    """The lists that are worth searching for this record's job."""
    if record.is_batch or record.status.state in ("succeeded", "cancelled"):
        return ()
    if record.status.state == "running":
        return ("processing",)
    return ("failed", "exhausted") if record.status.ended else _KINDS


def by_id(text: str) -> Callable[[Summary], Match | None]:
    """An id, or its start. Ids are often hexadecimal, and people paste those in either case."""
    start = text.lower()

    def match(job: Summary) -> Match | None:
        found = job.id.lower()
        return ("id" if found == start else "start of id") if found.startswith(start) else None

    return match


def by_anything(text: str) -> Callable[[Summary], Match | None]:
    """A job's name or tenant, exactly, or else as `by_id`."""
    match_id = by_id(text)

    def match(job: Summary) -> Match | None:
        if (found := match_id(job)) == "id":
            return found
        if job.job == text:
            return "job"
        return "system_id" if job.system_id == text else found

    return match


class Search:
    """One search. `read` and `total` count entries, and are its progress."""

    def __init__(
        self,
        store: Store,
        queues: Sequence[str],
        text: str,
        only_ids: bool = False,
        kinds: Sequence[Kind] = _KINDS,
    ) -> None:
        self._kinds = kinds
        self._store, self._needle = store, waiting.bytes_of(text).lower()
        self._id = text.encode(errors="replace")
        self._match = by_id(text) if only_ids else by_anything(text)
        self._views = store.snapshot(queues).queues if queues else {}
        self.read, self.total = 0, sum(map(self._size, self._views.values()))
        self.broken = {name: view.error for name, view in self._views.items() if view.error}

    def __iter__(self) -> Iterator[list[Found]]:
        """What each call to Redis finds, which is mostly nothing. Short queues come first."""
        any_found = False
        for found in self._search(self._views):
            any_found |= bool(found)
            yield found
        if any_found or not self._views:
            return
        # A job that was retried or put back meanwhile may have gone to where we had already read.
        now = self._store.snapshot(list(self._views)).queues
        busy = {name: view for name, view in now.items() if _was_in_use(self._views[name], view)}
        self.total += sum(map(self._size, busy.values()))
        yield from self._search(busy)

    def _search(self, views: dict[str, QueueView]) -> Iterator[list[Found]]:
        for queue, view in sorted(views.items(), key=lambda each: self._size(each[1])):
            before = self.read
            for kind in self._kinds if self._size(view) and not view.error else ():
                for page in self._walk(queue, kind):
                    self.read = min(self.read + len(page), before + self._size(view))
                    yield list(self._matches(queue, kind, page))
            self.read = before + self._size(view)

    def _walk(self, queue: str, kind: Kind) -> Iterable[list[Entry]]:
        if kind == "pending":
            return waiting.walk_pending(self._store, queue)
        return self._store.walk(queue, kind)

    def _matches(self, queue: str, kind: Kind, page: list[Entry]) -> Iterator[Found]:
        for entry in page:
            if self._needle in entry.data.lower():
                summary = waiting.read(entry.data)
                if match := self._match(summary):
                    yield Found(queue, kind, entry, summary, match)
                elif not summary.job and len(self._id) >= _SHORTEST_ID and self._id in entry.data:
                    yield Found(queue, kind, entry, summary, "start of id")

    def _size(self, view: QueueView) -> int:
        return sum(getattr(view, kind) for kind in self._kinds)


def _was_in_use(before: QueueView, after: QueueView) -> bool:
    counts = attrgetter("failed", "exhausted", "processed_total", "failed_total", "moved_on")
    return bool(before.processing or after.processing) or counts(before) != counts(after)


def locate(store: Store, snapshot: Snapshot, found: Sequence[Found]) -> list[Location]:
    """For each of these jobs, by its list and its record."""
    followed = records.of_jobs(store, ((each.queue, each.summary.id) for each in found))
    located = []
    for each, where in zip(found, _by_list(store, snapshot, found), strict=True):
        record = followed.get((each.queue, each.summary.id))
        is_cancelled = each.kind in ("pending", "delayed") and record_text.is_cancelled(record)
        state = "cancelled" if is_cancelled else where.state
        located.append(where._replace(state=state, record=record))
    return located


def _by_list(store: Store, snapshot: Snapshot, found: Sequence[Found]) -> list[Location]:
    """Of a job in `processing`, it finds out who holds it."""
    wanted = {(each.queue, each.entry.data) for each in found if each.kind == "processing"}
    held = {}
    for queue in {queue for queue, _ in wanted}:
        for owned in store.workers.running(queue):
            if (queue, owned.data) in wanted:
                worker = snapshot.workers.get(owned.owner.worker)
                name = worker.name if worker else owned.owner.worker
                seconds = max(snapshot.now - owned.owner.reserved_at_ms / 1000, 0.0)
                held[queue, owned.data] = (
                    Location("running", name, seconds)
                    if worker and worker.live
                    else Location("processing", name)
                )
    unheld = Location("processing")
    return [
        held.get((each.queue, each.entry.data), unheld)
        if each.kind == "processing"
        else Location(each.kind)
        for each in found
    ]


def latest(found: Sequence[Found]) -> list[Found]:
    """Leaves out the earlier sighting of a job that moved on during the search."""
    seen = {(each.queue, each.entry.data, each.kind) for each in found}
    return [each for each in found if not moved_on(each.queue, each.entry.data, each.kind, seen)]


def moved_on(queue: str, job: Hashable, kind: Kind, seen: Container[object]) -> bool:
    """Whether `seen`, which holds (queue, job, kind), has this job where it may have gone since."""
    return any((queue, job, later) in seen for later in _NEXT.get(kind, ()))


def _place_in_line(found: Found, snapshot: Snapshot) -> str:
    ahead, tenants = found.entry.position, snapshot.queues[found.queue].tenants
    behind = f"behind {counted(ahead, 'job')}"
    if found.entry.tenant is not None:
        place = f"{behind} of its tenant" if ahead else "next of its tenant's jobs"
        stranded = snapshot.is_stranded(found.queue)
        return f"{place}, in a list that no worker sees (see `qwp doctor`)" if stranded else place
    if tenants and tenants.jobs and not snapshot.is_stranded(found.queue):
        return f"{behind if ahead else 'next'} to be sorted by tenant"
    return behind if ahead else "next in line"


def describe(found: Found, where: Location, snapshot: Snapshot) -> str:
    """Where a job is, in words that follow its state."""
    if where.state == "cancelled":
        return record_text.CANCELLED_IN_LIST.format(found.kind)
    if where.state == "pending":
        place = _place_in_line(found, snapshot)
        paused = snapshot.queues[found.queue].paused
        return f"{place}, and the queue is paused" if paused else place
    if where.state == "delayed":
        if found.entry.score < EARLIEST:
            return f"due at once: its score, {found.entry.score:g}, is no time"
        wait = min(found.entry.score - snapshot.now, 10**11)  # a score may be infinite
        when = f"due in {duration(wait)}" if wait > 0 else f"overdue by {duration(-wait)}"
        return f"{when}, at {timestamp(found.entry.score)}"
    if where.state == "running":
        place = f"on {where.worker}, for {duration(where.running_seconds or 0)}"
        progress = where.record and record_text.progress(where.record.status, 80)
        return f"{place}, at {progress}" if progress else place
    if where.state == "processing":
        if where.worker:
            return f"held by the silent worker {where.worker}; another worker will recover it"
        return "held by a PHP worker, running or dead; or it has only just ended"
    return clip(next(iter(found.summary.error.splitlines()), "no error was recorded"), 160)
