"""One pool's passes, one at a time: when each is due, and what it must read again."""

import logging
import random
import threading
import time

from qwp_operator.controller.reconcile import Reconciler, Shared
from qwp_operator.controller.scheduler import Scheduler
from qwp_operator.kube import deployment
from qwp_operator.kube.client import ApiError
from qwp_operator.policy.pacing import SOONEST_SECONDS
from qwp_operator.spec import PLURAL

log = logging.getLogger(__name__)

_EVERYTHING = frozenset((PLURAL, *deployment.KINDS))
_STUCK_AFTER = 300
# Watches can miss a deletion while they reconnect, so everything is read again now and then.
_REREAD_WITH_PODS, _REREAD_IDLE = 30, 300


class PoolLoop:
    def __init__(self, scheduler: Scheduler, shared: Shared, namespace: str, name: str) -> None:
        self._scheduler, self._shared = scheduler, shared
        self._namespace, self._name = namespace, name
        self._lock = threading.Lock()
        self._changed = set(_EVERYTHING)
        self._running = self._woken = self._ended = False
        self._failures = 0
        self._reread_at = self._passed_at = self._not_before = time.monotonic()
        self.reconciler: Reconciler | None = None
        self.wake()

    def wake(self, *kinds: str) -> bool:
        """Run a pass soon, after reading `kinds` again. False if the loop has ended."""
        with self._lock:
            self._changed.update(kinds)
            self._woken = True
            if not self._running:
                # This is usually in the past, so the pass goes ahead of routine ones that are late.
                self._scheduler.run_by(self._not_before, self._run)
            return not self._ended

    def stop(self) -> None:
        with self._lock:
            self._ended = True
        self.wake()  # to close the reconciler

    @property
    def ended(self) -> bool:
        return self._ended

    def healthy(self) -> bool:
        return self._ended or time.monotonic() - self._passed_at < _STUCK_AFTER

    def _run(self) -> None:
        with self._lock:
            if self._running:  # woken just as that pass was starting, which has seen the changes
                return
            self._running, self._woken = True, False
            changed, self._changed = self._changed, set()
        self._passed_at = now = time.monotonic()
        try:
            pause = 0.0 if self._ended else self._pass(changed, now)
            self._failures, self._not_before = 0, now + SOONEST_SECONDS
        except Exception as error:
            pause = 0.0
            self._back_off(error, now)
        with self._lock:
            if not self._ended:
                self._running = False
                due = now if self._woken else now + pause
                self._scheduler.run_by(max(due, self._not_before), self._run)
                return
        self._close_reconciler()  # `_running` stays set, so no pass follows

    def _pass(self, changed: set[str], now: float) -> float:
        if now >= self._reread_at:
            changed |= _EVERYTHING
            self._reread_at = now + _REREAD_IDLE * random.uniform(0.5, 1)
        if PLURAL in changed:
            body = self._shared.kube.get(PLURAL, self._namespace, self._name)
            if body is None or "deletionTimestamp" in body["metadata"]:
                self._close_reconciler()
                with self._lock:
                    self._ended = self._ended or PLURAL not in self._changed
                return 0
            if self.reconciler is None or self.reconciler.uid != body["metadata"]["uid"]:
                self._close_reconciler()
                self.reconciler = Reconciler(self._shared, body, self.wake)
                changed |= _EVERYTHING
            self.reconciler.read_pool(body)
        assert self.reconciler
        pause = self.reconciler.run(changed, now)
        if self.reconciler.has_pods:
            self._reread_at = min(self._reread_at, now + _REREAD_WITH_PODS)
        return pause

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
