"""Has one pool woken by new work while it rests between passes."""

from collections.abc import Callable

from qwp.protocol import Snapshot
from qwp_operator.policy.demand import served
from qwp_operator.queues.idle_poller import IdlePoller, IdlePool
from qwp_operator.queues.pool_redis import Check, PoolRedis
from qwp_operator.queues.queue_scanner import QueueScanner
from qwp_operator.spec import Pool


class IdleWatch:
    def __init__(
        self, poller: IdlePoller, scanner: QueueScanner, wake: Callable[[], object]
    ) -> None:
        self._poller, self._scanner, self._wake = poller, scanner, wake

    def start(self, redis: PoolRedis, pool: Pool, seen: Snapshot) -> None:
        """Watch for work that was not in `seen`, in place of any earlier watch."""
        self._poller.watch(self, IdlePool(redis, checks_for(redis, pool, seen), self._wake))
        if pool.settings.queues:
            self._scanner.forget(self)
        else:
            self._scanner.watch(self, redis)

    def stop(self) -> None:
        self._poller.forget(self)
        self._scanner.forget(self)


def checks_for(redis: PoolRedis, pool: Pool, seen: Snapshot) -> list[Check]:
    """A broken queue is left to the regular passes, or it would wake the pool at every poll."""
    ahead = pool.spec.scaling.wake_ahead_seconds
    checks: list[Check] = [
        redis.queue_check(name, ahead)
        for name, view in served(seen, pool.settings).items()
        if not view.error
    ]
    if not pool.settings.queues:
        checks.append(redis.known_queues_check(len(seen.queues)))
    return checks
