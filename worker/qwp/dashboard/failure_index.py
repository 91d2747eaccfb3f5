"""Summaries of the failed lists, kept in memory so that grouping and filtering need no reading.

Entries join a list only at its new end, and may leave from anywhere. So if two entries that we
know are as far apart as they were, all between them are unchanged, and are not read again.
"""

import bisect
import contextlib
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence

from qwp.admin import failures
from qwp.admin.failures import Failure
from qwp.errors import RedisError
from qwp.store import Store
from qwp.store.failed import Entry, Kind

LIMIT = 250_000  # the newest entries of a list
_PAGE = 250
_KEEP_SECONDS = 900


class Listing:
    """One list at one moment, oldest first. Never changed, so requests can share it."""

    def __init__(self, rows: Sequence[Failure] = (), skipped: int = 0) -> None:
        self.rows = rows
        self.skipped = skipped  # older entries, past the limit
        keys = [row.key for row in rows]
        self.places = {key: place for place, key in enumerate(keys)}
        self.repeated: set[str] = set()
        if len(self.places) < len(keys):
            self.repeated = {key for key, count in Counter(keys).items() if count > 1}


class _Slot:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.listing = Listing()
        self.used_at = time.monotonic()


class FailureIndex:
    def __init__(self, store: Store, limit: int = LIMIT) -> None:
        self._store, self._limit = store, limit
        self._slots: dict[tuple[str, Kind], _Slot] = {}

    def current(self, queue: str, kind: Kind) -> Listing:
        slot = self._slots.setdefault((queue, kind), _Slot())
        with slot.lock:
            slot.used_at = time.monotonic()
            slot.listing = _catch_up(
                slot.listing,
                self._store.failed.length(queue, kind),
                lambda start, count: self._store.failed.page(queue, kind, start, count),
                self._limit,
            )
            return slot.listing

    def fetch(self, queue: str, kind: Kind, keys: Sequence[str]) -> list[Entry]:
        """Those of these entries that are still there, whole and oldest first."""
        listing, found = self.current(queue, kind), []
        for place in sorted({listing.places[key] for key in keys if key in listing.places}):
            position, key = listing.skipped + place, listing.rows[place].key
            for reach in 0, _PAGE:  # older ones may have left just now
                start = max(position - reach, 0)
                near = self._store.failed.page(queue, kind, start, position - start + 1)
                if same := [entry for entry in near if failures.key_of(entry.data) == key]:
                    found.append(same[-1])
                    break
        return found

    def prepare(self, queue: str, kind: Kind) -> None:
        """Begin the slow first reading of a list that is likely to be asked for."""

        def read() -> None:
            with contextlib.suppress(RedisError):  # whoever asks for it will be told
                self.current(queue, kind)

        if (queue, kind) not in self._slots:
            threading.Thread(target=read, daemon=True).start()

    def forget_unused(self) -> None:
        for name, slot in list(self._slots.items()):
            if time.monotonic() - slot.used_at > _KEEP_SECONDS:
                del self._slots[name]


_Read = Callable[[int, int], list[Entry]]


def _catch_up(old: Listing, length: int, read: _Read, limit: int) -> Listing:
    # From the new end: an entry that leaves meanwhile makes us see another twice, never miss one.
    floor, end = max(length - limit, 0), length
    parts: list[Sequence[Failure]] = []
    while end > floor:
        start = max(end - _PAGE, floor)
        page = [_summary(old, entry.data) for entry in read(start, end - start)]
        kept = _unchanged_before(old, page[0].key, start, start - floor, read) if page else []
        parts += page, kept
        end = start - len(kept)
    rows: list[Failure] = []
    for part in reversed(parts):
        rows += part
    return old if (rows, floor) == (old.rows, old.skipped) else Listing(rows, floor)


def _summary(old: Listing, data: bytes) -> Failure:
    place = old.places.get(failures.key_of(data)) if old.rows else None
    return failures.read(data) if place is None else old.rows[place]


def _unchanged_before(
    old: Listing, key: str, position: int, most: int, read: _Read
) -> Sequence[Failure]:
    """The rows that still run unbroken up to the entry `key`, which is now at `position`."""
    if key not in old.places or key in old.repeated:
        return []
    place = old.places[key]
    most = min(most, place)

    def broken(distance: int) -> bool:
        expected = old.rows[place - distance].key
        found = [failures.key_of(entry.data) for entry in read(position - distance, 1)]
        return found != [expected] or expected in old.repeated

    if most < _PAGE or broken(_PAGE):  # reading a page is cheaper than searching
        return []
    if broken(most):
        most = bisect.bisect_left(range(most), True, _PAGE + 1, key=broken) - 1
    return old.rows[place - most : place]
