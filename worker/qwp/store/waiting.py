"""Taking jobs out of `pending` and `delayed`, in bounded batches, while the queue is in use."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from qwp.store.connection import RedisConnection
from qwp.store.pages import PAGE, Entry, Pages, count_within_budget
from qwp.store.pending_walk import PendingWalk
from qwp.store.tally import Tally
from qwp.store.tenancy import as_argument
from qwp.store.walk import Walk

WaitingKind = Literal["pending", "delayed"]
WaitingAction = Literal["delete", "run"]

_MOST_DELETES = 1000
# To overwrite a job, Redis hops over the list's nodes from the nearer end (see lua/lib/reader.lua).
_NODE_BYTES = 8192
_MOST_HOPS = 4_000_000


class Waiting:
    def __init__(self, redis: RedisConnection) -> None:
        self._redis = redis

    def walk_pending(self, queue: str, tenants: Callable[[], list[bytes]]) -> PendingWalk:
        return PendingWalk(Pages(self._redis, queue, "pending"), tenants)

    def delete_pending(
        self, queue: str, walk: Walk | PendingWalk, jobs: Sequence[Entry], tally: Tally
    ) -> Iterator[list[Entry]]:
        """Delete these of the walk's last page. Yields those that each call has deleted."""
        part = walk.part if isinstance(walk, PendingWalk) else walk
        if part:
            return self._delete_from_list(queue, part, jobs, tally)
        return self._delete_from_short_lists(queue, jobs, tally)

    def _delete_from_short_lists(
        self, queue: str, jobs: Sequence[Entry], tally: Tally
    ) -> Iterator[list[Entry]]:
        while batch := _within_budget(jobs[:PAGE]):
            bodies = [body for entry in batch for body in (entry.tenant or b"", entry.data)]
            left = tally.run(self._redis, "delete_sorted", {"queue": queue}, bodies, len(batch))
            jobs = jobs[len(batch) :]
            yield _split(batch, left)[0]

    def _delete_from_list(
        self, queue: str, walk: Walk, jobs: Sequence[Entry], tally: Tally
    ) -> Iterator[list[Entry]]:
        window, removed, missed = walk.window, list[Entry](), list[Entry]()
        by_position = {entry.position: entry.data for entry in window}
        mean_bytes = sum(len(entry.data) for entry in window) / len(window)
        while jobs and not missed:
            first = jobs[0].position - len(removed)
            distance = min(first, walk.length - jobs[0].position)
            batch = _within_budget(jobs[: _deletes_per_call(distance, mean_bytes)])
            before = max((at for at in by_position if at < batch[0].position), default=-1)
            last, tenant = batch[-1].position - len(removed), as_argument(walk.tenant)
            request = {"queue": queue, "tenant": tenant, "first": first, "last": last}
            bodies = [by_position.get(before, b""), *(entry.data for entry in batch)]
            left = tally.run(self._redis, "delete_pending", request, bodies, len(batch))
            deleted, missed = _split(batch, left)
            for entry in deleted:
                del by_position[entry.position]
            removed, jobs = removed + deleted, jobs[len(batch) :]
            yield deleted
        walk.took(removed, [*missed, *jobs])

    def move_delayed(
        self, queue: str, action: WaitingAction, walk: Walk, jobs: Sequence[Entry], tally: Tally
    ) -> Iterator[list[Entry]]:
        """Run or delete these of the walk's last page. Yields those that each call has moved."""
        walk.took(jobs)  # one that is not found has left too, since it is looked for everywhere
        while batch := _within_budget(jobs[:PAGE]):
            request, bodies = {"queue": queue, "action": action}, [entry.data for entry in batch]
            left = tally.run(self._redis, "move_delayed", request, bodies, len(batch))
            jobs = jobs[len(batch) :]
            yield _split(batch, left)[0]


def _deletes_per_call(distance: int, mean_bytes: float) -> int:
    """Fewer in the middle of a long list. `distance` is in entries, from the nearer end."""
    hops = max(distance * min(mean_bytes / _NODE_BYTES, 1), 1)
    return max(min(int(_MOST_HOPS / hops), _MOST_DELETES), 1)


def _within_budget(jobs: Sequence[Entry]) -> Sequence[Entry]:
    return jobs[: count_within_budget([len(entry.data) for entry in jobs])]


def _split(batch: Sequence[Entry], left: list[int]) -> tuple[list[Entry], list[Entry]]:
    """The jobs that a script has taken, and those at the indexes that it has left."""
    indexes = set(left)
    taken = [entry for index, entry in enumerate(batch) if index not in indexes]
    return taken, [batch[index] for index in left]
