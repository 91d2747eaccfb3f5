"""Which pools serve which queues, to notice two pools on one."""

import threading
from collections.abc import Hashable
from typing import NamedTuple

_MAX_NAMED = 3


class ServedQueues(NamedTuple):
    keyspace: Hashable
    queues: frozenset[str]
    """Empty means every queue but `excluded`."""
    excluded: str = ""


def shared_queue(one: ServedQueues, other: ServedQueues) -> str | None:
    if one.keyspace != other.keyspace:
        return None
    if not one.queues and not other.queues:
        return "every queue"
    both = (one.queues or other.queues) & (other.queues or one.queues)
    return min(both - {one.excluded, other.excluded}, default=None)


class QueueOverlap:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._served: dict[str, ServedQueues] = {}
        self._overlaps: dict[str, dict[str, str]] = {}

    def register(self, pool: str, served: ServedQueues | None) -> dict[str, str]:
        """Record what a pool serves. Returns a few other pools, each with a queue in common."""
        with self._lock:
            if served != self._served.get(pool):
                self._served.pop(pool, None)
                for other in self._overlaps.pop(pool, ()):
                    del self._overlaps[other][pool]
                if served:
                    self._overlaps[pool] = {}
                    for other, theirs in self._served.items():
                        if queue := shared_queue(served, theirs):
                            self._overlaps[pool][other] = self._overlaps[other][pool] = queue
                    self._served[pool] = served
            return dict(sorted(self._overlaps.get(pool, {}).items())[:_MAX_NAMED])
