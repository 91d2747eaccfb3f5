"""One pool's passes, one at a time: when each is due, and what it must read again."""

import logging
import random
import threading
import time

from qwp_operator.controller.observe import Reading
from qwp_operator.controller.reconcile import Reconciler, Shared
from qwp_operator.controller.scheduler import FIRST, Scheduler
from qwp_operator.controller.turns import Priority, Turns
from qwp_operator.kube import deployment
from qwp_operator.kube.client import ApiError
from qwp_operator.kube.watches import PoolKey
from qwp_operator.policy.pacing import RESTING_SECONDS, SOONEST_SECONDS
from qwp_operator.spec import PLURAL

log = logging.getLogger(__name__)

_EVERYTHING = frozenset((PLURAL, *deployment.KINDS))
_STUCK_AFTER = 300
# Watches can miss a deletion while they reconnect, so everything is read again now and then.
_REREAD_WITH_PODS, _REREAD_IDLE = 30, 300


class PoolLoop:
    """`idle` means that the pool's status shows neither pods nor work."""

    def __init__(
        self, scheduler: Scheduler, turns: Turns, shared: Shared, key: PoolKey, idle: bool
    ) -> None:
        self._scheduler, self._turns, self._shared = scheduler, turns, shared
        self._namespace, self._name = key
        self._lock = threading.Lock()
        self._changed: set[str] = set()  # kinds to read in the next pass
        self._stale = set(_EVERYTHING)  # kinds to read in the next turn
        self._running = self._woken = self._has_work = self._has_turn = self._ended = False
        self._served = False  # it has had a whole pass
        self._priority = Priority.UNWATCHED if idle else Priority.BUSY
        self._failures = 0
        self._passed_at = self._not_before = now = time.monotonic()
        self._reread_at = _next_reread(now)
        self.reconciler: Reconciler | None = None
        turns.request(self._priority, self._take_turn)

    def wake(self, *kinds: str) -> bool:
        """Run a pass soon, after reading `kinds` again. False if the loop has ended."""
        with self._lock:
            self._changed.update(kinds)
            self._woken = True
            if not self._running:
                self._schedule(self._not_before)
            return not self._ended

    def wake_for_work(self) -> None:
        """The pass goes ahead of all that are due for other reasons."""
        with self._lock:
            self._woken = self._has_work = True
            if not self._running:
                self._schedule(self._not_before)

    def mark_stale(self, kind: str) -> None:
        """It may have changed, but probably has not."""
        with self._lock:
            self._stale.add(kind)

    def stop(self) -> None:
        with self._lock:
            self._ended = True
        self.wake()  # to close the reconciler

    @property
    def ended(self) -> bool:
        return self._ended

    def healthy(self) -> bool:
        now = time.monotonic()
        waiting = not self._running and self._needs_turn(now)
        return self._ended or waiting or now - self._passed_at < _STUCK_AFTER

    def _schedule(self, due: float) -> None:
        ahead = self._has_work and self._not_before <= time.monotonic()
        self._scheduler.run_by(FIRST if ahead else max(due, self._not_before), self._run)

    def _needs_turn(self, now: float) -> bool:
        """A pool with pods cannot put off its passes, and one whose last pass failed must read."""
        reconciler = self.reconciler
        if self._ended or self._failures or (reconciler and reconciler.has_pods):
            return False
        secrets_due = reconciler and reconciler.secrets_are_due(now)
        return bool(self._stale or now >= self._reread_at or secrets_due)

    def _take_turn(self) -> bool:
        """A pass that is running may be waiting for Redis, so the pool asks again after it."""
        with self._lock:
            if self._running or self._has_turn or not self._needs_turn(time.monotonic()):
                return False
            self._has_turn = True
            self._scheduler.run_by(self._not_before, self._run)
            return True

    def _end_turn(self) -> None:
        if self._has_turn:
            self._has_turn = False
            self._turns.release()

    def _run(self) -> None:
        with self._lock:
            if self._running:  # woken just as that pass was starting, which has seen the changes
                return
            now = time.monotonic()
            waits = self._needs_turn(now) and not (self._woken or self._has_turn)
            if not waits:
                self._running, self._woken, self._has_work = True, False, False
                self._passed_at = now
                changed, self._changed = self._changed, set()
        if not waits:
            self._run_pass(changed, now)
        if self._needs_turn(now):
            self._turns.request(self._priority, self._take_turn)

    def _run_pass(self, changed: set[str], now: float) -> None:
        try:
            try:
                pause = 0.0 if self._ended else self._pass(changed, now)
            finally:
                self._end_turn()
            self._failures, self._not_before = 0, now + SOONEST_SECONDS
        except Exception as error:
            pause = 0.0
            self._back_off(error, now)
        self._priority = Priority.ROUTINE
        with self._lock:
            if not self._ended:
                self._running = False
                self._schedule(now if self._woken else now + pause)
                return
        self._close_reconciler()  # `_running` stays set, so no pass follows

    def _pass(self, changed: set[str], now: float) -> float:
        if self._priority == Priority.UNWATCHED and not changed:
            return self._watch_for_work(now)
        # A pool that was woken without a turn reads only what it must.
        routine = self._has_turn or not self._served or not self._needs_turn(now)
        kinds = changed | (self._take_stale(now) if routine else set())
        if not (reconciler := self._read_pool(kinds)):
            return 0
        reconciler.read_kubernetes(Reading(kinds, changed, routine), now)
        self._end_turn()  # before Redis, which may hang
        self._served = True
        pause = reconciler.run(bool(kinds), now)
        if reconciler.has_pods:
            self._reread_at = min(self._reread_at, now + _REREAD_WITH_PODS)
        return pause

    def _watch_for_work(self, now: float) -> float:
        """Read only enough for the idle poller, so that a new leader soon notices any push."""
        with self._lock:
            self._stale.discard(PLURAL)
        if reconciler := self._read_pool({PLURAL}):
            reconciler.connect(now)
            self._end_turn()
            reconciler.watch_for_work(now)
        return RESTING_SECONDS

    def _take_stale(self, now: float) -> set[str]:
        with self._lock:
            stale, self._stale = self._stale, set()
        if now < self._reread_at:
            return stale
        self._reread_at = _next_reread(now)
        return set(_EVERYTHING)

    def _read_pool(self, kinds: set[str]) -> Reconciler | None:
        """None if the pool is gone. For a new pool, every kind is added to `kinds`."""
        if PLURAL not in kinds:
            return self.reconciler
        body = self._shared.kube.get(PLURAL, self._namespace, self._name)
        if body is None or "deletionTimestamp" in body["metadata"]:
            self._close_reconciler()
            with self._lock:
                self._ended = self._ended or PLURAL not in self._changed
            return None
        if self.reconciler is None or self.reconciler.uid != body["metadata"]["uid"]:
            self._close_reconciler()
            self.reconciler = Reconciler(self._shared, body, self.wake_for_work)
            kinds |= _EVERYTHING
        self.reconciler.read_pool(body)
        return self.reconciler

    def _back_off(self, error: Exception, now: float) -> None:
        self._failures += 1
        self.wake(*_EVERYTHING)
        # A 404 or 409 means that what we held was out of date, which reading again will mend.
        outdated = isinstance(error, ApiError) and error.code in (404, 409)
        if (outdated and self._failures <= 5) or self._ended:
            self._not_before = time.monotonic() + SOONEST_SECONDS / 2
            return
        context = {"pool": f"{self._namespace}/{self._name}"}
        unexpected = not isinstance(error, ApiError)
        log.error("The pass failed: %s", error, exc_info=unexpected, extra=context)
        if self.reconciler:
            self.reconciler.report_failure(error, now)
        self._not_before = time.monotonic() + min(self._failures, 5)

    def _close_reconciler(self) -> None:
        if self.reconciler:
            self.reconciler.close()
        self.reconciler = None


def _next_reread(now: float) -> float:
    return now + _REREAD_IDLE * random.uniform(0.5, 1)
