"""Lets a few pools at a time do the reading from the API that can wait.

That is a new leader's first reading of each pool, and the rereading of pools that have no pods. A
pool waits for its turn between passes and without a thread, so new work can still start a pass.
"""

import threading
from collections.abc import Callable
from enum import IntEnum

from qwp_operator.kube.client import MAX_CONCURRENT

# Each makes one request at a time, so half of the client's slots for reads stay free.
_AT_ONCE = MAX_CONCURRENT // 2

Offer = Callable[[], bool]
"""Offers a pool its turn. If it answers True, it has taken the turn and must `release` it."""


class Priority(IntEnum):
    BUSY = 0
    """The first pass over a pool whose status shows pods or work."""
    UNWATCHED = 1
    """An idle pool whose queues nobody polls yet."""
    ROUTINE = 2


class Turns:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._free = _AT_ONCE
        # The dicts are ordered sets, so a pool that asks again keeps its place.
        self._waiting: list[dict[Offer, None]] = [{} for _ in Priority]

    def request(self, priority: Priority, offer: Offer) -> None:
        with self._lock:
            self._waiting[priority][offer] = None
        self._hand_out()

    def release(self) -> None:
        with self._lock:
            self._free += 1
        self._hand_out()

    def _hand_out(self) -> None:
        while offer := self._next():
            if not offer():
                with self._lock:
                    self._free += 1

    def _next(self) -> Offer | None:
        with self._lock:
            line = next(filter(None, self._waiting), None)
            if not (line and self._free):
                return None
            self._free -= 1
            offer = next(iter(line))
            del line[offer]
            return offer
