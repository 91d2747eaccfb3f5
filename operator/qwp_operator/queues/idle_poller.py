"""Polls for work on behalf of pools that have none.

Two hundred idle pools that each read Redis four times a second would cost most of a core. Those
that reach the same Redis in the same way share one read, and are woken when their queues change.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from qwp.errors import RedisError
from qwp.protocol import QueueView
from qwp_operator.policy.pacing import IDLE_POLL_SECONDS
from qwp_operator.queues.pool_groups import PoolGroups
from qwp_operator.queues.pool_redis import PoolRedis

_QUEUES_PER_CALL = 50  # keeps each script to about a millisecond of Redis's time
_NO_POOL = "/"  # no pool has this name, so the snapshot lists no workers


class IdlePool(NamedTuple):
    redis: PoolRedis
    due_within: float
    seen: Mapping[str, QueueView]
    """Its queues as its own loop last saw them."""
    wake: Callable[[], None]


class IdlePoller(PoolGroups[IdlePool]):
    def __init__(self) -> None:
        super().__init__("idle-poller", _run)

    def watch(self, owner: object, pool: IdlePool) -> None:
        self.join(owner, (pool.redis.target, pool.due_within), pool)


def _run(rounds: Iterator[list[IdlePool]]) -> None:
    time.sleep(IDLE_POLL_SECONDS)
    for pools in rounds:
        _poll(pools)
        time.sleep(IDLE_POLL_SECONDS)


def _poll(pools: list[IdlePool]) -> None:
    names = list({name for pool in pools for name in pool.seen})
    redis, due_within = pools[0].redis, pools[0].due_within
    views: dict[str, QueueView] = {}
    try:
        for start in range(0, len(names), _QUEUES_PER_CALL):
            batch = names[start : start + _QUEUES_PER_CALL]
            views |= redis.snapshot(batch, due_within, _NO_POOL).queues
    except (RedisError, ValueError):
        views = {}  # this wakes every pool, and each finds the cause for itself
    for pool in pools:
        if any(
            name not in views or _work(views[name]) != _work(v) for name, v in pool.seen.items()
        ):
            pool.wake()


def _work(view: QueueView) -> tuple[object, ...]:
    """The part of a queue's state that can change the size of an idle pool."""
    return view.paused or (view.pending, view.due, view.orphaned, view.requeue_due), view.error
