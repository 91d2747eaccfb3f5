"""Upkeep that every worker shares: each function is one step of a PeriodicTask."""

import logging
from collections.abc import Callable

from qwp import retry
from qwp.config.settings import Settings
from qwp.errors import RedisError, RedisUnavailableError
from qwp.runtime.ipc.messages import Report
from qwp.runtime.throttled_log import warn_about_queues, warn_throttled
from qwp.store import Store
from qwp.store.failed import Move

log = logging.getLogger("qwp")

_PROMOTE_EVERY_MS = 500
_NEW_QUEUES_EVERY = 10.0  # a queue that has just been discovered is due its first requeue cycle


class Upkeep:
    def __init__(
        self, settings: Settings, store: Store, on_report: Callable[[Report], None]
    ) -> None:
        self._settings, self._store, self._on_report = settings, store, on_report
        self._first_cycle_done = not settings.auto_retry_failed

    def promote(self) -> float:
        """Move due jobs to pending, and sleep until the next is due."""
        promotion = self._store.queues.promote(self._settings.queues)
        warn_about_queues(promotion.problems)
        for queue, moved in promotion.moved.items():
            self._trim(queue, moved)
        # PHP's due times are whole seconds. Checking on each whole and half second therefore finds
        # such a job on time, even if it was pushed after our last check.
        next_check = _PROMOTE_EVERY_MS - promotion.now % _PROMOTE_EVERY_MS
        return (
            min(next_check, next_check if promotion.wait is None else promotion.wait) + 1
        ) / 1000

    def requeue_failed(self) -> float:
        settings = self._settings
        if not settings.queues and not self._first_cycle_done:
            # No queue may have been discovered yet, and with --burst this may be the only cycle.
            (self._store.queues.discover if settings.burst else self._store.queues.scan_step)()
        queues, wait = self._store.failed.claim_cycle(settings.queues, settings.failed_retry_every)
        for queue in queues:
            try:
                if queue != settings.forward_unknown_to:
                    self._requeue(queue)
            except RedisUnavailableError:
                raise
            except RedisError as error:
                warn_throttled(f"cannot requeue the failed jobs of {queue}", error)
        self._first_cycle_done = True
        return wait if settings.queues else min(wait, _NEW_QUEUES_EVERY)

    def _requeue(self, queue: str) -> None:
        settings = self._settings
        exhausted = 0

        def choose(entry: bytes) -> Move:
            nonlocal exhausted
            limit = settings.failed_retry_max_requeues
            if requeued := retry.requeued(entry, settings.failed_retry_delay, limit):
                return Move("retry", *requeued)
            exhausted += 1
            return Move("exhaust")

        batches = self._store.failed.sweep(queue, "failed", choose, settings.failed_retry_limit)
        if moved := sum(moved for _, moved in batches):
            fields = {"queue": queue, "requeued": max(moved - exhausted, 0), "exhausted": exhausted}
            log.log(
                logging.WARNING if exhausted else logging.INFO, "failed jobs moved", extra=fields
            )
            self._trim(queue, moved)

    def nothing_left(self) -> bool:
        """Whether --burst may end."""
        if not self._first_cycle_done or self._has_work():
            return False
        if self._settings.queues:
            return True
        self._store.queues.discover()
        return not self._has_work()

    def _has_work(self) -> bool:
        queues = self._store.snapshot(self._settings.queues).queues
        queues.pop(self._settings.forward_unknown_to, None)
        warn_about_queues({name: queue.error for name, queue in queues.items() if queue.error})
        return any(q.owned or ((q.pending or q.due) and not q.paused) for q in queues.values())

    def _trim(self, queue: str, writes: int) -> None:
        if dropped := self._store.queues.trim(queue, writes):
            self._on_report(Report(events=[("trimmed", queue, dropped)]))
