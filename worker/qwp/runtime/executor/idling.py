"""What an executor does with free slots and no job.

Idle executors form a line in Redis. One of them has "the watch": it blocks on the queues. The
others wait to be given the watch, so that a push wakes only one.
"""

import math
from collections.abc import Callable
from time import monotonic

from qwp.runtime.executor.waiters import QueueWaiters, WatchWaiter
from qwp.runtime.ipc.messages import ExecutorConfig
from qwp.store.exchange import Exchange, Reply


class WatchGiven:
    """Another executor has given this one the watch."""


WATCH_GIVEN = WatchGiven()
# Otherwise the name of a queue that holds a job, or None for no particular reason.
WakeUp = WatchGiven | str | None

_SHORTEST_WAIT = 0.05
_POLL_EVERY = 1.0  # nothing wakes an idle executor when a pause or a standby ends


class Idling:
    def __init__(
        self, config: ExecutorConfig, exchange: Exchange, wake: Callable[[WakeUp], None]
    ) -> None:
        settings, member = config.settings, (config.worker, config.executor)
        self._exchange, self._sleep = exchange, max(settings.sleep, _SHORTEST_WAIT)
        self._waiters = [QueueWaiters(settings, "pending", wake)]
        if settings.fair_by:
            self._waiters.append(QueueWaiters(settings, "turns", wake))
        self._watch = WatchWaiter(settings, member, lambda: wake(WATCH_GIVEN), lambda: wake(None))
        self._watching = False
        self._limit_opens_at = math.inf

    def after(self, reply: Reply) -> float:
        """Take the place that the reply gives. Returns when to call again, if nothing happens."""
        if reply.place is None and not self._watching and reply.state == "working":
            return math.inf  # every slot is busy
        now = monotonic()
        if self._limit_opens_at <= now:
            self._limit_opens_at = math.inf
        if reply.wait is not None:
            self._limit_opens_at = min(self._limit_opens_at, now + reply.wait / 1000)
        if reply.place == "watcher":
            return min(self.take_watch(), now + self._sleep)
        if self._watching:
            self._watching = False
            for waiters in self._waiters:
                waiters.watch(())
        if reply.place == "waiting":
            self._watch.start()
            return now + self._sleep
        if reply.state == "standby":
            return now + min(self._sleep, _POLL_EVERY)
        return now + _SHORTEST_WAIT if reply.state == "unleased" else math.inf

    def take_watch(self) -> float:
        """Block on the queues. Returns when to call Redis anyway, for news or a closed queue."""
        rotation = self._exchange.rotation
        self._watching = True
        watched = rotation.watched()
        for waiters in self._waiters:
            waiters.watch(watched)
        call_at = min(self._exchange.news_at, self._limit_opens_at)
        return min(call_at, monotonic() + _POLL_EVERY) if rotation.closed else call_at
