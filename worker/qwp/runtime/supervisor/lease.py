"""Keeping the worker's lease, and settling the jobs of those who have lost theirs."""

import time
from collections.abc import Callable, Sequence

from qwp.config.settings import Settings, unknown_variables
from qwp.protocol import PROTOCOL_VERSION, HeartbeatReply, WorkerInfo, WorkerState
from qwp.runtime import results
from qwp.runtime.ipc.messages import Report
from qwp.runtime.results import JobResult
from qwp.runtime.supervisor import recovery
from qwp.runtime.supervisor.executor_process import ExecutorProcess
from qwp.runtime.throttled_log import warn_about_queues
from qwp.store import Store
from qwp.store.workers import ORPHAN_BATCH, Owned

# After an outage of Redis, a lapsed lease may belong to a live worker that has yet to reconnect,
# which takes a socket timeout and a heartbeat. So we recover no jobs for this long after a gap in
# our own heartbeats, and after starting, since an outage may have ended just before.
_RECOVERY_GRACE = 4.0
# A job can lose its owner with no lease lapsing: Redis lost writes in a failover, or the job could
# not be put back at the first try. So search this often even when no lease has lapsed.
_ORPHAN_SEARCH_EVERY = 15.0


class Lease:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        identity: tuple[str, str],
        on_report: Callable[[Report], None],
    ) -> None:
        self._settings, self._store, self._on_report = settings, store, on_report
        self._worker, name = identity
        self._info = WorkerInfo(
            name=name,
            slots=settings.processes * settings.concurrency,
            protocol=PROTOCOL_VERSION,
            unknown_settings=tuple(unknown_variables()),
        )
        self.last_reply: HeartbeatReply | None = None
        self._renewed_at = time.monotonic()
        self._recover_from = 0.0
        self._orphan_search_at = 0.0

    def keep(self, state: WorkerState, executors: Sequence[ExecutorProcess]) -> float:
        """Send a heartbeat and recover lost jobs. Returns the seconds until the next call."""
        lease = self._settings.lease
        may_reserve = [executor.number for executor in executors if not executor.ended_at]
        beat = self._store.workers.beat(self._worker, self._info, state, may_reserve)
        now = time.monotonic()
        # Redis's clock may jump in a failover, and then every lease lapses as in an outage. So
        # measure the time since our last heartbeat by that clock too.
        silence = max(
            now - self._renewed_at, (beat.now_ms - (self.last_reply or beat).now_ms) / 1000
        )
        if silence > lease / 2:
            # We could not reach Redis, so perhaps nobody could. Give the others time to renew.
            self._recover_from = now + lease
        elif self.last_reply is None or silence > _RECOVERY_GRACE:
            self._recover_from = max(self._recover_from, now + min(lease, _RECOVERY_GRACE))
        self.last_reply, self._renewed_at = beat, now

        retry_delay, redis_now = self._settings.retry_delay, beat.now_ms / 1000
        for executor in executors:
            if executor.ended_at and not executor.settled.is_set():
                owned = _newest_first(self._store.workers.retire(self._worker, executor.number))
                self._settle(
                    [recovery.after_executor_ended(executor, job, redis_now) for job in owned]
                )
                executor.settled.set()
        if beat.any_lease_lapsed or now >= self._orphan_search_at:
            self._orphan_search_at = now + min(lease, _ORPHAN_SEARCH_EVERY)
            still_ours = [executor.number for executor in executors]
            orphans = self._store.workers.orphans(
                now < self._recover_from, self._worker, still_ours
            )
            if time.monotonic() - now > lease / 2:
                return 0.0  # Redis was away during that call, so those workers may be alive
            lost = [
                recovery.after_worker_lost(job, retry_delay, redis_now)
                for job in _newest_first(orphans)
            ]
            if self._settle(lost) == ORPHAN_BATCH:
                self._orphan_search_at = now
                return 0.0
        return min(1.0, lease / 5)

    def _settle(self, job_results: list[JobResult]) -> int:
        if not job_results:
            return 0
        reply = self._store.workers.settle([result.settlement for result in job_results])
        warn_about_queues(reply.problems)
        self._on_report(results.log_and_report(job_results, reply, self._store))
        return len(job_results) - len(reply.stuck)


def _newest_first(owned: list[Owned]) -> list[Owned]:
    """Each recovered job goes to the front of its queue, so the oldest must be put back last."""
    return sorted(owned, key=lambda job: job.owner.reservation_order, reverse=True)
