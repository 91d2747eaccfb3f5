"""Keeping the worker's lease, and settling the jobs of those who have lost theirs."""

import time
from collections.abc import Callable, Sequence

from qwp.config.settings import Settings, unknown_variables
from qwp.protocol import PROTOCOL_VERSION, HeartbeatReply, WorkerInfo, WorkerState
from qwp.runtime import results
from qwp.runtime.ipc.messages import Report
from qwp.runtime.results import Result
from qwp.runtime.supervisor import recovery
from qwp.runtime.supervisor.executor_process import ExecutorProcess
from qwp.runtime.throttled_log import nag_about_queues
from qwp.store import Store
from qwp.store.workers import ORPHAN_BATCH, Owned

# A new worker cannot tell whether an outage has just ended, and one that was short to us may have
# outlasted another's lease. Live workers are back within a socket timeout and a beat.
_PATIENCE = 4.0
# For jobs that no lapsed lease points to: Redis lost writes, or could not take one back.
_SEARCH_ANYWAY_EVERY = 15.0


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
        self.latest: HeartbeatReply | None = None
        self._renewed_at = time.monotonic()
        self._recover_from = 0.0
        self._search_at = 0.0

    def keep(self, state: WorkerState, children: Sequence[ExecutorProcess]) -> float:
        """One round. Returns the seconds until the next."""
        lease = self._settings.lease
        executors = [child.number for child in children if not child.ended_at]
        beat = self._store.workers.beat(self._worker, self._info, state, executors)
        now = time.monotonic()
        # By Redis's clock too: when that jumps, as it may in a failover, every lease lapses.
        silence = max(now - self._renewed_at, (beat.now_ms - (self.latest or beat).now_ms) / 1000)
        if silence > lease / 2:
            self._recover_from = now + lease  # whatever silenced us may have silenced everyone
        elif self.latest is None or silence > _PATIENCE:
            self._recover_from = max(self._recover_from, now + min(lease, _PATIENCE))
        self.latest, self._renewed_at = beat, now

        delay, clock = self._settings.retry_delay, beat.now_ms / 1000
        for child in children:
            if child.ended_at and not child.settled.is_set():
                owned = _newest_first(self._store.workers.retire(self._worker, child.number))
                self._settle([recovery.after_executor(child, job, clock) for job in owned])
                child.settled.set()
        if beat.any_lease_lapsed or now >= self._search_at:
            self._search_at = now + min(lease, _SEARCH_ANYWAY_EVERY)
            present = [child.number for child in children]
            orphans = self._store.workers.orphans(now < self._recover_from, self._worker, present)
            if time.monotonic() - now > lease / 2:
                return 0.0  # an outage fell within that call
            lost = [recovery.after_worker(job, delay, clock) for job in _newest_first(orphans)]
            if self._settle(lost) == ORPHAN_BATCH:
                self._search_at = now
                return 0.0
        return min(1.0, lease / 5)

    def _settle(self, judged: list[Result]) -> int:
        if not judged:
            return 0
        reply = self._store.workers.settle([result.settlement for result in judged])
        nag_about_queues(reply.problems)
        self._on_report(results.account_for(judged, reply, self._store))
        return len(judged) - len(reply.stuck)


def _newest_first(owned: list[Owned]) -> list[Owned]:
    """Each goes to the front of its queue, so the oldest must go last."""
    return sorted(owned, key=lambda job: job.owner.reservation_order, reverse=True)
