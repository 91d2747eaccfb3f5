"""Polls for work on behalf of pools that have none.

A thousand idle pools that each read Redis four times a second would take over a core. So those on
one Redis share a few calls, whatever their key prefixes, and only a pool with new work is woken.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from qwp.errors import RedisError
from qwp_operator.policy.pacing import IDLE_POLL_SECONDS
from qwp_operator.queues.pool_groups import PoolGroups
from qwp_operator.queues.pool_redis import Check, PoolRedis


class IdlePool(NamedTuple):
    redis: PoolRedis
    checks: Sequence[Check]
    wake: Callable[[], object]


class IdlePoller(PoolGroups[IdlePool]):
    def __init__(self) -> None:
        super().__init__("idle-poller", _run)

    def watch(self, owner: object, pool: IdlePool) -> None:
        self.join(owner, pool.redis.shard, pool)


def _run(rounds: Iterator[list[IdlePool]]) -> None:
    time.sleep(IDLE_POLL_SECONDS)
    for pools in rounds:
        began = time.monotonic()
        poll(pools)
        # A slow round shortens the pause, but only by half, so that Redis always gets a rest.
        time.sleep(IDLE_POLL_SECONDS - min(time.monotonic() - began, IDLE_POLL_SECONDS / 2))


def poll(pools: Sequence[IdlePool]) -> None:
    checks = [check for pool in pools for check in pool.checks]
    owners = [pool for pool in pools for _ in pool.checks]
    # We borrow the connection of the pool that began to rest last. Another pool might need its own
    # for a pass meanwhile, and would then open a second one and keep it.
    lender = pools[-1]
    try:
        for position in lender.redis.find_new_work(checks):
            owners[position].wake()
    except (RedisError, ValueError):
        # If the lender's own pass fails too, it leaves the group. The others find out in their
        # regular passes: woken all at once, they would delay the pools of another Redis.
        lender.wake()
