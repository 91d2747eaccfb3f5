"""Scans for new queues on behalf of idle pools that serve every queue.

A queue that only PHP has written to is found only by scanning Redis's keys. That is slow beside
the idle poller's calls, so it has its own thread. The poller then sees that a queue was added.
"""

import time
from collections.abc import Iterator
from contextlib import suppress

from qwp.errors import QueueError
from qwp_operator.policy.pacing import IDLE_POLL_SECONDS
from qwp_operator.queues.pool_groups import PoolGroups
from qwp_operator.queues.pool_redis import PoolRedis


class QueueScanner(PoolGroups[PoolRedis]):
    def __init__(self) -> None:
        super().__init__("queue-scanner", _run)

    def watch(self, owner: object, redis: PoolRedis) -> None:
        self.join(owner, redis.shard, redis)


def _run(rounds: Iterator[list[PoolRedis]]) -> None:
    for pools in rounds:
        for redis in pools:
            # A step that fails stays due, so the pool's next pass tries it and reports the error.
            with suppress(QueueError, ValueError):
                redis.discover_queues(time.monotonic())
        time.sleep(IDLE_POLL_SECONDS)
