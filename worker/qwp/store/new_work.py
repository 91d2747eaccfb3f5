"""Asking whether idle pools have new work: far cheaper than a snapshot, and for many at once."""

from collections.abc import Iterator, Sequence

import msgspec

from qwp.store.connection import RedisConnection

_CHECKS_PER_CALL = 250  # about a millisecond of Redis's time


class QueueCheck(msgspec.Struct, tag="queue", array_like=True, gc=False):
    """Has this queue a job that is pending or soon due, and is it not paused?"""

    queue: str
    due_within: float
    pending_key: str
    delayed_key: str
    ticks_key: str
    paused_key: str


class KnownQueuesCheck(msgspec.Struct, tag="known", array_like=True, gc=False):
    """Are more queues known than were?"""

    queues_seen: int
    queues_key: str


Check = QueueCheck | KnownQueuesCheck


class NewWork:
    def __init__(self, redis: RedisConnection) -> None:
        self._redis = redis

    def queue_check(self, queue: str, due_within: float) -> QueueCheck:
        key = self._redis.key
        keys = key("pending", queue), key("delayed", queue), key("queue_ticks", queue)
        return QueueCheck(queue, due_within, *keys, key("paused"))

    def known_queues_check(self, seen: int) -> KnownQueuesCheck:
        return KnownQueuesCheck(seen, self._redis.key("queues"))

    def find(self, checks: Sequence[Check]) -> Iterator[int]:
        """The positions of the checks that find something.

        They may come from stores with other prefixes, if this one's scripts can reach those keys.
        """
        for start in range(0, len(checks), _CHECKS_PER_CALL):
            request = {"checks": checks[start : start + _CHECKS_PER_CALL]}
            for position in self._redis.run("new_work", request):
                yield start + position
