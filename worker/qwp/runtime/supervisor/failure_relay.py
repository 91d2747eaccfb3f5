"""Passing failures to an executor's on_failure hooks, as the supervisor never imports users' code.

They are the timeouts and crashes that it has judged, and whatever an executor died without doing.
"""

import logging
import threading
from collections import deque
from collections.abc import Sequence

from qwp.runtime import failures
from qwp.runtime.ipc.messages import Failure
from qwp.runtime.results import JobResult
from qwp.runtime.supervisor.executor_process import ExecutorProcess
from qwp.runtime.throttled_log import warn_throttled
from qwp.store.exchange import Held, Reply
from qwp.telemetry.logs import job_fields

log = logging.getLogger("qwp")

_MAX_WAITING_BYTES = 64 * 2**20


class FailureRelay:
    def __init__(self) -> None:
        self.wanted: failures.Wanted | None = None  # unknown until an executor has been ready
        self._given_up = False
        self._waiting: deque[Failure] = deque()
        self._bytes = 0
        self._lock = threading.Lock()  # the lease's thread adds, and the main one removes

    @property
    def has_work(self) -> bool:
        return any(map(self._is_wanted, self._waiting.copy())) and self.wanted is not None

    def add_settled(self, results: Sequence[JobResult], reply: Reply) -> None:
        unsettled = reply.not_as_asked()
        for failure in map(failures.of, results):
            if failure and failure.token not in unsettled:
                self._add(failure)

    def take_over(self, ended: ExecutorProcess, held: Sequence[Held]) -> None:
        """A job that is still `held` has not failed after all: it will be recovered."""
        if not ended.failures:
            return
        unsettled, running = {job.token for job in held}, ended.ending().running
        for token, failure in ended.failures.items():
            if token in unsettled:
                continue
            rest = failures.after_executor_ended(failure, running.get(token), ended.ended_at)
            if rest.hooks_done > failure.hooks_done:
                fields = job_fields(failures.as_it_ran(failures.job_of(failure)))
                fields["error"] = "it hung, or its process died twice"
                log.error("an on_failure hook failed", extra=fields)
            self._add(rest)
        ended.failures.clear()

    def hand_out(self, executors: Sequence[ExecutorProcess]) -> None:
        while self._waiting and (able := [each for each in executors if each.takes_failures]):
            with self._lock:
                failure = self._waiting.popleft()
                self._bytes -= len(failure.body)
            if self._is_wanted(failure):
                min(able, key=lambda executor: executor.occupancy.claimed).send_failure(failure)

    def give_up(self, why: str) -> None:
        if self.has_work:
            log.error("on_failure will not run: %s", why, extra={"jobs": len(self._waiting)})
        self._given_up = True

    def _is_wanted(self, failure: Failure) -> bool:
        return not self._given_up and (self.wanted is None or self.wanted.covers(failure))

    def _add(self, failure: Failure) -> None:
        if not self._is_wanted(failure):
            return
        if self._bytes > _MAX_WAITING_BYTES:
            warn_throttled("skipping on_failure for a job", "too many are waiting for it")
            return
        with self._lock:
            self._waiting.append(failure)
            self._bytes += len(failure.body)
