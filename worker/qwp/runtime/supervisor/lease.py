"""Keeping the worker's lease, and telling when others' lapsed leases may be acted on."""

import time
from collections.abc import Callable, Sequence

from qwp.config.settings import Settings, unknown_variables
from qwp.protocol import PROTOCOL_VERSION, HeartbeatReply, WorkerInfo, WorkerState
from qwp.runtime.ipc.messages import Report
from qwp.runtime.supervisor.executor_process import ExecutorProcess
from qwp.runtime.supervisor.failure_relay import FailureRelay
from qwp.runtime.supervisor.recoverer import Recoverer
from qwp.runtime.supervisor.usage import UsageMeter
from qwp.store import Store

# After an outage of Redis, a lapsed lease may belong to a live worker that has yet to reconnect,
# which takes a socket timeout and a heartbeat. So we recover no jobs for this long after a gap in
# our own heartbeats, and after starting, since an outage may have ended just before.
_RECOVERY_GRACE = 4.0
_LEASE_MAY_END_AFTER = 2.0  # if the operator takes the worker for dead: see lua/lib/leases.lua


class Lease:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        identity: tuple[str, str],
        on_report: Callable[[Report], None],
        meter: UsageMeter | None,
        relay: FailureRelay,
    ) -> None:
        self._settings, self._store, self._meter = settings, store, meter
        self._worker, name = identity
        self._info = WorkerInfo(
            name=name,
            slots=settings.processes * settings.concurrency,
            protocol=PROTOCOL_VERSION,
            unknown_settings=tuple(unknown_variables()),
            job_timeout=settings.job_timeout,
            fair_by=settings.fair_by,
            follows=True,
            settings={
                "push_side": settings.push_side,
                "rate_limit": ",".join(sorted(settings.rate_limit)),
                "tenant_concurrency": ",".join(sorted(settings.tenant_concurrency)),
                "tenant_rate_limit": ",".join(sorted(settings.tenant_rate_limit)),
                "forward_unknown_to": settings.forward_unknown_to,
                "auto_retry_failed": settings.auto_retry_failed,
            },
        )
        self.recoverer = Recoverer(settings, store, self._worker, on_report, meter, relay)
        self.last_reply: HeartbeatReply | None = None
        self._renewed_at = time.monotonic()
        self._recover_from = 0.0

    @property
    def is_keeper(self) -> bool:
        return self.last_reply is not None and self.last_reply.keeper

    def keep(
        self, state: WorkerState, executors: Sequence[ExecutorProcess], oom_kills: int
    ) -> float:
        """Send a heartbeat and recover lost jobs. Returns the seconds until the next call."""
        lease = self._settings.lease
        may_reserve = [executor.number for executor in executors if not executor.ended_at]
        draining = [executor.number for executor in executors if executor.role == "draining"]
        usage = self._meter.read(executors) if self._meter else None
        beat = self._store.workers.beat(
            self._worker, self._info, state, may_reserve, draining, usage, oom_kills
        )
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
        if silence > min(lease / 2, _LEASE_MAY_END_AFTER):
            for executor in executors:  # others drop them from the line while our lease has lapsed
                executor.recall()
            # The silence may have been a failover, which can bring back an executor that has ended.
            self.recoverer.search_own_jobs_soon()
        if beat.suspects != (self.last_reply.suspects if self.last_reply else 0):
            self.recoverer.suspects_changed = True
        self.last_reply, self._renewed_at = beat, now

        working = state in (WorkerState.STARTING, WorkerState.WORKING)
        redis_now = beat.now_ms / 1000
        more = beat.keeper and self.recoverer.recover_orphans(
            beat.lapsed, now < self._recover_from, redis_now
        )
        more |= self.recoverer.recover_own_jobs(executors, working, redis_now)
        return 0.0 if more else min(1.0, lease / 5)
