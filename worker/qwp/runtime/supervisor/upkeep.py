"""Upkeep that one worker, the keeper, does for its group. Each is a step of a PeriodicTask."""

import logging
import time
from collections.abc import Callable, Sequence

from qwp import retry
from qwp.config.settings import Settings
from qwp.errors import RedisError, RedisUnavailableError
from qwp.runtime.ipc.messages import Report
from qwp.runtime.throttled_log import warn_about_queues, warn_throttled
from qwp.store import Store
from qwp.store.failed import Move
from qwp.store.queues import Promotion
from qwp.store.rotation import FEW_QUEUES

log = logging.getLogger("qwp")

_PROMOTE_EVERY_MS = 500
_NEW_QUEUES_EVERY = 10.0  # a queue that has just been discovered is due its first requeue cycle
_NOT_KEEPER_PAUSE = 1.0
_TRY_TARGET_EVERY = 10.0
_QUEUES_PER_CALL = 250
# A sweep of every queue takes this long at most. With a change of keeper, a job that nobody has
# told us of still starts within 10 s.
_SWEEP_SECONDS, _SWEEP_STEP = 4.0, 0.5
_SWEEP_HORIZON = 10.0


class Upkeep:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        on_report: Callable[[Report], None],
        is_keeper: Callable[[], bool],
        audit: Callable[[Sequence[str]], None],
    ) -> None:
        self._settings, self._store, self._on_report = settings, store, on_report
        self._is_keeper, self._audit = is_keeper, audit
        self._first_cycle_done = not settings.auto_retry_failed
        self._check_all_at, self._many_queues = 0.0, False
        self._due_at: dict[str, float] = {}  # queue -> when its next job is due, if that is soon
        self._try_target_at = 0.0
        self._unswept: list[str] = []
        self._sweep_pause, self._has_swept = 0.0, False  # the first sweep does not pause

    def promote(self) -> float:
        """Move due jobs to pending, and sleep until the next is due."""
        if not self._is_keeper():
            return _NOT_KEEPER_PAUSE
        now = time.monotonic()
        self._audit_forwarded(now)
        due = [queue for queue, due_at in self._due_at.items() if due_at <= now]
        for queue in due:
            del self._due_at[queue]
        if now < self._check_all_at:
            self._promote_in_batches(due)
        else:
            named = self._settings.queues
            first = named[:FEW_QUEUES]
            promotion = self._promote(first)
            # PHP's due times are whole seconds. Checking on each whole and half second therefore
            # finds such a job on time, even if it was pushed after our last check.
            next_check = _PROMOTE_EVERY_MS - promotion.now % _PROMOTE_EVERY_MS + 1
            self._check_all_at = time.monotonic() + next_check / 1000
            self._many_queues = promotion.too_many or len(named) > FEW_QUEUES
            if self._many_queues:
                active = self._store.queues.active()
                self._promote_in_batches([queue for queue in active if queue not in first])
        return max(min([self._check_all_at, *self._due_at.values()]) - time.monotonic(), 0)

    def _audit_forwarded(self, now: float) -> None:
        """A forwarded job takes its record along, to a queue that only PHP may serve."""
        target = self._settings.forward_unknown_to
        if target and self._settings.queues and now >= self._try_target_at:
            self._try_target_at = now + _TRY_TARGET_EVERY
            self._audit([target])

    def _promote_in_batches(self, queues: list[str]) -> None:
        for start in range(0, len(queues), _QUEUES_PER_CALL):
            self._promote(queues[start : start + _QUEUES_PER_CALL])

    def _promote(self, queues: Sequence[str]) -> Promotion:
        promotion, now = self._store.queues.promote(queues, _PROMOTE_EVERY_MS), time.monotonic()
        self._due_at |= {queue: now + (wait + 1) / 1000 for queue, wait in promotion.waits.items()}
        warn_about_queues(promotion.problems)
        if promotion.audits:
            self._audit(promotion.audits)
        for queue, moved in promotion.moved.items():
            self._trim(queue, moved)
        if not self._settings.fair_by:
            # Tenants' lists remain after --fair-by is turned off. Merge them once no worker has it.
            for queue in promotion.with_tenants:
                if self._store.tenants.merge_stranded(queue):
                    self._due_at[queue] = now
        return promotion

    def sweep(self) -> float:
        """Look at the next few hundred queues, if there are too many for executors to watch."""
        if not (self._is_keeper() and self._many_queues):
            return _SWEEP_STEP
        if not self._unswept:
            queues = list(self._settings.queues) or self._store.queues.known()
            pause = min(_SWEEP_SECONDS * _QUEUES_PER_CALL / max(len(queues), 1), _SWEEP_STEP)
            self._unswept, self._sweep_pause = queues, pause if self._has_swept else 0.0
            self._has_swept = True
        self._store.queues.sweep(self._unswept[:_QUEUES_PER_CALL], _SWEEP_HORIZON)
        del self._unswept[:_QUEUES_PER_CALL]
        return self._sweep_pause

    def discover(self) -> float:
        return self._store.queues.scan_step() if self._is_keeper() else _NOT_KEEPER_PAUSE

    def requeue_failed(self) -> float:
        settings = self._settings
        if self._first_cycle_done and not self._is_keeper():
            return _NOT_KEEPER_PAUSE
        if not settings.queues and not self._first_cycle_done:
            # No queue may have been discovered yet, and with --burst this may be the only cycle.
            if settings.burst:
                self._store.queues.discover()
            else:
                self._store.queues.scan_step()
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

        batches = self._store.failed.walk_and_move(
            queue, "failed", choose, settings.failed_retry_limit
        )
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
