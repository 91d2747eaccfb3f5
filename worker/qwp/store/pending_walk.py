"""Going through all of a queue's pending jobs: those in tenants' lists, and those in `pending`.

A round reads the tenants' lists, which hold the older jobs, and then `pending`. A job that a worker
sorts in between is in neither when we look. It then stays in its list, so a second round finds it.
"""

import bisect
import itertools
from array import array
from collections.abc import Callable, Iterable, Iterator

from qwp.store.pages import Entry, Pages, Window
from qwp.store.tenant_pages import SHORT, TenantPages
from qwp.store.walk import Walk

_FRONT = 1000  # jobs of `pending` that are read before a round, to tell whether any have left


class PendingWalk:
    """Yields pages, with each job that waits throughout exactly once, like a Walk.

    They come tenant by tenant, in the order of `tenants()`, and those in `pending` after them.
    Identical jobs can't be told apart, so while they are sorted or merged their count may be off.
    """

    def __init__(self, pages: Pages, tenants: Callable[[], list[bytes]]) -> None:
        self._pages, self._tenants = pages, tenants
        self._lists = TenantPages(pages.redis, pages.queue)
        self._front = pages.window(0, 0, 0)
        if self._front.in_lists:
            self._front = self._read_front()
        self.total = self._front.length + self._front.in_lists
        self.part: Walk | None = None  # what gave the last page; None if that is of short lists
        self._yielded = array("q")  # hashes

    @property
    def read(self) -> int:
        """Its progress. It ends below `total` if others take some jobs first."""
        return min(len(self._yielded), self.total)

    def __iter__(self) -> Iterator[list[Entry]]:
        """A page may be empty, so that a caller can show progress, and stop, after every call."""
        earlier = _Hashes()
        for number in itertools.count(1):
            before = self._front
            for page in self._round_without_repeats():
                yield self._count(earlier.without(page))
            if not self._may_have_missed_some():
                return
            earlier, after = _Hashes(self._yielded), self._front
            if number == 1 and _is_whole(before) and not earlier.has_copies():
                # Only these can have been missed, which spares us from reading the lists again.
                yield self._count(earlier.without(before.entries))
                return
            # Copies that one round missed can't be told from those that it met. So their count is
            # right only once a round has met them all, which is when they have all been sorted.
            sorting = after.length < before.length and after.in_lists > before.in_lists
            if number > 1 and not (sorting and earlier.has_copies()):
                return

    def with_repeats(self) -> Iterator[list[Entry]]:
        """For deleting: a job comes again if it has moved, so that it is met where it now is."""
        for is_last in False, True:
            for page in itertools.chain(self._read_lists(), self._read_pending()):
                yield self._count(page)
            if is_last or not self._may_have_missed_some():
                return

    def _count(self, page: list[Entry]) -> list[Entry]:
        self._yielded.extend([hash(entry.data) for entry in page])
        return page

    def _round_without_repeats(self) -> Iterator[list[Entry]]:
        met, merged = array("q"), None
        for page in self._read_lists():
            met.extend([hash(entry.data) for entry in page])
            yield page
        for page in self._read_pending():
            # If the lists have changed, a merge may have brought jobs here that we met there.
            if met and page and self.part and self.part.in_lists != self._front.in_lists:
                merged = merged or _Hashes(met)
                yield [entry for entry in page if not merged.take_only(entry)]
            else:
                yield page

    def _read_lists(self) -> Iterator[list[Entry]]:
        if not self._front.in_lists:
            return
        for lists in self._lists.read(self._tenants(), SHORT, skip_longer=True):
            for are_whole, neighbours in itertools.groupby(lists, lambda each: each.is_whole):
                if are_whole:
                    self.part = None
                    yield [entry for each in neighbours for entry in each.entries]
                    continue
                for each in neighbours:
                    self.part = Walk(self._lists.of(each.tenant), each.length)
                    yield from self.part

    def _read_pending(self) -> Iterator[list[Entry]]:
        in_lists = self._front.in_lists
        self.part = Walk(self._pages, None if in_lists else self._front.length, may_join=in_lists)
        yield from self.part

    def _may_have_missed_some(self) -> bool:
        """After a round: whether a job may have been sorted before we got to it."""
        before = self._front
        if not (before.in_lists or (self.part and self.part.in_lists)):
            return False
        self._front = after = self._read_front()
        if not before.in_lists:
            return True
        same_front = after.entries[: len(before.entries)] == before.entries
        none_left = after.length >= before.length and after.in_lists <= before.in_lists
        return before.length > 0 and not (same_front and none_left)

    def _read_front(self) -> Window:
        return self._pages.window(0, _FRONT, _FRONT)


def _is_whole(front: Window) -> bool:
    return len(front.entries) == front.length


class _Hashes:
    """Jobs that have been met, each to be recognised once. A Counter would take 7x the memory."""

    def __init__(self, hashes: Iterable[int] = ()) -> None:
        self._sorted = array("q", sorted(hashes))
        self._taken = array("I", [0]) * len(self._sorted)  # at the first of each hash's copies

    def has_copies(self) -> bool:
        return any(a == b for a, b in itertools.pairwise(self._sorted))

    def without(self, page: list[Entry]) -> list[Entry]:
        return [entry for entry in page if not self._take(entry)] if self._sorted else page

    def take_only(self, entry: Entry) -> bool:
        """Recognise it only if it was met once. Of a job with many copies, it is likely another."""
        second = bisect.bisect_left(self._sorted, key := hash(entry.data)) + 1
        return not self._holds(second, key) and self._take(entry)

    def _take(self, entry: Entry) -> bool:
        first = bisect.bisect_left(self._sorted, key := hash(entry.data))
        if not (self._holds(first, key) and self._holds(first + self._taken[first], key)):
            return False
        self._taken[first] += 1
        return True

    def _holds(self, index: int, key: int) -> bool:
        return index < len(self._sorted) and self._sorted[index] == key
