"""One pool's schedules in its Redis: reading them, declaring them, and having them fired."""

from collections.abc import Sequence
from contextlib import suppress

from qwp.errors import RedisError
from qwp.schedules.declarations import Declared
from qwp_operator.controller.metrics import PoolMetrics
from qwp_operator.controller.sweeper import Location, Sweeper
from qwp_operator.policy.schedules import SchedulePlan
from qwp_operator.queues.pool_redis import PoolRedis, ScheduleView
from qwp_operator.queues.ticker import ScheduledPool, Ticker

_REREAD_EVERY = 4.0  # seconds: just under an idle pool's pause, so each of its passes reads them


class PoolSchedules:
    def __init__(self, ticker: Ticker, sweeper: Sweeper, metrics: PoolMetrics) -> None:
        self._ticker, self._sweeper, self._metrics = ticker, sweeper, metrics
        self._key = f"{metrics.namespace}/{metrics.name}"
        self._redis: PoolRedis | None = None
        self._declared: Declared | None = None
        self._read_at = 0.0
        self._unsettled = False

    def read(self, redis: PoolRedis, changed: bool, expected: bool, now: float) -> Declared | None:
        """What Redis has of the pool; None if that is unknown.

        `changed` means that the pool or its pods have, which the schedules are likely to follow.
        A pool that has none, and is not `expected` to, is read only then: a worker declares its
        code's before its pod is ready.
        """
        known = self._declared if redis is self._redis else None
        in_use = expected or (known and (known.spec or known.code))
        if changed or known is None or (in_use and now - self._read_at >= _REREAD_EVERY):
            self._redis, self._declared, self._read_at, self._unsettled = redis, None, now, True
            with suppress(RedisError, ValueError):
                self._declared = redis.read_declared(self._key)
        return self._declared

    def apply(self, redis: PoolRedis, plan: SchedulePlan) -> None:
        declared = self._declared
        if plan.spec is not None or plan.remove_code:
            self._declared = None
            # The claim comes first, so that a crash leaves no schedule that nobody would remove.
            self._claim(redis)
            if plan.spec is not None:
                redis.declare_spec(self._key, plan.spec)
            if plan.remove_code:
                redis.remove_code(self._key)
            declared = self._declared = redis.read_declared(self._key)
        elif declared is None or redis is not self._redis or not self._unsettled:
            return
        elif declared.spec or declared.code:
            self._claim(redis)
        self._settle(redis, has_any=bool(declared.spec or declared.code))

    def close(self) -> None:
        self._ticker.forget(self)
        self._sweeper.leave(self._key)
        self._declared, self._metrics.schedules = None, ()

    def _claim(self, redis: PoolRedis) -> None:
        if redis.read_claim(self._key) != (claim := self._sweeper.claim_on(redis)):
            redis.save_claim(self._key, claim)

    def _settle(self, redis: PoolRedis, has_any: bool) -> None:
        """Only now may a tick be fired here, or the schedules on an earlier Redis be removed."""
        self._unsettled = False
        self._sweeper.settle(self._key, Location(redis, has_any))
        if has_any:
            self._ticker.watch(self, ScheduledPool(redis, self._key, self._show))
        else:
            self._ticker.forget(self)
            self._show(())

    def _show(self, views: Sequence[ScheduleView]) -> None:
        self._metrics.schedules = views
