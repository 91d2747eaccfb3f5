"""Fires schedules' ticks, so that they need no pod, and reads their state for the metrics.

It does not wait for a pool's pass, which a slow API server can hold up for seconds. Pools that
reach a Redis in the same way share about one call a second, and those without schedules make none.
"""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from qwp.errors import QueueError
from qwp_operator.queues.pool_groups import PoolGroups
from qwp_operator.queues.pool_redis import PoolRedis, ScheduleView

log = logging.getLogger(__name__)

_LONGEST_PAUSE = 0.8  # seconds: a schedule may be added just before its first tick
_LIST_EVERY = 5.0
# A new leader first gets this long to remove the schedules that were deleted while none led.
_FIRST_PAUSE = 0.5


class ScheduledPool(NamedTuple):
    redis: PoolRedis
    key: str
    show: Callable[[Sequence[ScheduleView]], None]
    """It is given the pool's schedules; none, while they cannot be read."""


class Ticker(PoolGroups[ScheduledPool]):
    def __init__(self) -> None:
        super().__init__("ticker", _run)

    def watch(self, owner: object, pool: ScheduledPool) -> None:
        self.join(owner, pool.redis.target, pool)


def _run(rounds: Iterator[list[ScheduledPool]]) -> None:
    time.sleep(_FIRST_PAUSE)
    list_at, last_error = 0.0, ""
    for pools in rounds:
        try:
            until_tick, last_error = pools[0].redis.fire_due(), ""
        except (QueueError, ValueError) as error:
            if str(error) != last_error:
                log.warning("Cannot fire schedules: %s", error, extra={"pool": pools[0].key})
            until_tick, last_error = None, str(error)
        pause = min(math.inf if until_tick is None else until_tick, _LONGEST_PAUSE)
        now = time.monotonic()
        if now >= list_at and pause == _LONGEST_PAUSE:  # so a long listing delays no tick
            _show(pools)
            list_at = now + _LIST_EVERY
        time.sleep(max(now + pause - time.monotonic(), 0))


def _show(pools: list[ScheduledPool]) -> None:
    try:
        views = pools[0].redis.list_schedules()
    except (QueueError, ValueError):
        views = []
    for pool in pools:
        pool.show([view for view in views if pool.key in view.owners])
