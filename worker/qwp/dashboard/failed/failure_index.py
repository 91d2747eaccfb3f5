"""Summaries of the failed lists, kept in memory so that grouping and filtering need no reading.

Entries join a list only at its new end, and may leave from anywhere. So if two entries that we
know are as far apart as they were, all between them are unchanged, and are not read again.
"""

import bisect
import contextlib
import itertools
import threading
import time
from collections.abc import Iterator, Sequence

from qwp.admin import failures
from qwp.admin.failures import FailureSummary
from qwp.dashboard.failed.listing import Listing
from qwp.errors import RedisError
from qwp.store import Store
from qwp.store.failed import FailedKind
from qwp.store.pages import Entry, Pages

LIMIT = 250_000  # the newest entries of a list
_MAX_SHIFT = 250  # how far from its place an entry is looked for
_KEEP_SECONDS = 900


class _CachedListing:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.listing = Listing()
        self.used_at = time.monotonic()


class FailureIndex:
    def __init__(self, store: Store, limit: int = LIMIT) -> None:
        self._store, self._limit = store, limit
        self._cache: dict[tuple[str, FailedKind], _CachedListing] = {}

    def current(self, queue: str, kind: FailedKind) -> Listing:
        cached = self._cache.setdefault((queue, kind), _CachedListing())
        with cached.lock:
            cached.used_at = time.monotonic()
            cached.listing = _catch_up(
                cached.listing,
                self._store.failed.length(queue, kind),
                self._store.failed.pages(queue, kind),
                self._limit,
            )
            return cached.listing

    def fetch(self, queue: str, kind: FailedKind, keys: Sequence[str]) -> Iterator[Entry]:
        """Those of these entries that are still there, whole and oldest first.

        The caller may remove each as it comes. Then a key that is given twice finds two copies.
        """
        listing, pages = self.current(queue, kind), self._store.failed.pages(queue, kind)
        shift = 0  # how many older entries are known to have left since the listing

        def find(key: str) -> Entry | None:
            nonlocal shift
            if key not in listing.row_numbers:
                return None
            position = listing.skipped + listing.row_numbers[key]
            entry = _find(pages, key, max(position - shift, 0))
            if entry and key not in listing.repeated:
                shift = position - entry.position
            return entry

        known = [key for key in keys if key in listing.row_numbers]
        for key in sorted(known, key=listing.row_numbers.__getitem__):
            if not (entry := find(key)) and key in listing.row_numbers:  # it may have shifted far
                listing, shift = self.current(queue, kind), 0
                entry = find(key)
            if entry:
                yield entry

    def preload(self, queue: str, kind: FailedKind) -> None:
        """Begin the slow first reading of a list that is likely to be asked for."""

        def read() -> None:
            with contextlib.suppress(RedisError):  # whoever asks for it will be told
                self.current(queue, kind)

        if (queue, kind) not in self._cache:
            threading.Thread(target=read, daemon=True).start()

    def forget_unused(self) -> None:
        for name, cached in list(self._cache.items()):
            if time.monotonic() - cached.used_at > _KEEP_SECONDS:
                del self._cache[name]


def _find(pages: Pages, key: str, position: int) -> Entry | None:
    """The entry `key`, which is at `position` unless older entries were just removed."""
    near = itertools.chain(
        pages.read(position, position + 1),
        pages.walk(max(position - _MAX_SHIFT, 0), position, backwards=True),
    )
    return next((entry for entry in near if failures.key_of(entry.data) == key), None)


def _catch_up(old: Listing, length: int, pages: Pages, limit: int) -> Listing:
    # Entries may be removed while we read, which shifts the rest. Reading from the newest end, we
    # may then see an entry twice, but never miss one.
    first_kept, end = max(length - limit, 0), length
    parts: list[Sequence[FailureSummary]] = []
    while entries := pages.read(first_kept, end, backwards=True):
        start = entries[-1].position
        page = [_summary(old, entry.data) for entry in reversed(entries)]
        kept = _unchanged_before(old, page, start, start - first_kept, pages)
        parts += page, kept
        end = start - len(kept)
    rows: list[FailureSummary] = []
    for part in reversed(parts):
        rows += part
    unchanged = (rows, first_kept) == (old.rows, old.skipped)
    return old if unchanged else Listing(rows, first_kept, old)


def _summary(old: Listing, data: bytes) -> FailureSummary:
    row_number = old.row_numbers.get(failures.key_of(data)) if old.rows else None
    return failures.read(data) if row_number is None else old.rows[row_number]


def _unchanged_before(
    old: Listing, page: Sequence[FailureSummary], position: int, length: int, pages: Pages
) -> Sequence[FailureSummary]:
    """Up to `length` old rows just before `page` (now at `position`) that remain."""
    key, step = page[0].key, len(page)
    if key not in old.row_numbers or key in old.repeated:
        return []
    row_number = old.row_numbers[key]
    length = min(length, row_number)

    def differs_at(distance: int) -> bool:
        expected = old.rows[row_number - distance].key
        at = position - distance
        found = [failures.key_of(entry.data) for entry in pages.read(at, at + 1)]
        return found != [expected] or expected in old.repeated

    if length < step or differs_at(step):  # reading a page is cheaper than searching
        return []
    if differs_at(length):
        length = bisect.bisect_left(range(length), True, step + 1, key=differs_at) - 1
    return old.rows[row_number - length : row_number]
