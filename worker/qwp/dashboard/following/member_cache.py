"""A batch's unsuccessful members. Finding them reads many records, so not every refresh does."""

import threading
import time

from qwp.admin import records
from qwp.admin.records import Unsuccessful
from qwp.records import Record
from qwp.store import Store

LISTED = 25
MOST_READ = 10_000
_FRESH_FOR = 10.0  # seconds
_KEPT = 50


class MemberCache:
    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._found: dict[tuple[object, ...], tuple[float, Unsuccessful]] = {}

    def unsuccessful(self, batch: Record, start: int) -> Unsuccessful:
        """It reads again when the batch's counts of them change, or after ten seconds."""
        status, now = batch.status, time.monotonic()
        key = status.id, start, status.failed, status.cancelled, status.unknown
        if (kept := self._found.get(key)) and now - kept[0] < _FRESH_FOR:
            return kept[1]
        found = records.unsuccessful(self._store, batch, LISTED, start, MOST_READ)
        with self._lock:
            self._found[key] = now, found
            if len(self._found) > _KEPT:
                del self._found[next(iter(self._found))]
        return found
