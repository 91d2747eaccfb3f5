"""Turns a snapshot of Redis into the work that one pool can act on."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from qwp.config.settings import Settings
from qwp.protocol import QueueView, Snapshot, WorkerView
from qwp_operator.policy.tenants import LimitedQueue
from qwp_operator.policy.workload import Pod


@dataclass(frozen=True)
class Demand:
    runnable: int = 0
    waited: float = 0
    """How long a job that another pod could start has been waiting."""
    busy: int = 0
    """The pods that the running jobs would fill."""
    active: bool = False
    """The pool's workers have reserved or settled a job since the last snapshot."""
    paused: bool = False
    rate_limited: bool = False
    limited: Mapping[str, LimitedQueue] = field(default_factory=dict)
    """Queues with limits for each tenant. Only their jobs that wait for a pod are `runnable`."""

    @property
    def held_back(self) -> int:
        """Jobs that wait only for their tenants' limits."""
        return sum(queue.only_limited for queue in self.limited.values())

    @property
    def has_tenants_jobs(self) -> bool:
        """It takes a worker to sort them, to start them in their turn, and to free leaked slots."""
        return any(one.startable or one.held_back or one.unsorted for one in self.limited.values())


@dataclass(frozen=True)
class DemandHistory:
    """What one snapshot cannot tell."""

    waiting_since: Mapping[str, float] = field(default_factory=dict)
    """Since when each queue has had pending jobs without a break."""
    full_since: float | None = None
    """Since when every slot of the pool has been in use."""
    active_at: float | None = None
    """When a worker last reserved or settled a job, on Redis's clock."""
    backlogged: bool = False
    """There were more jobs than slots, with no limit or pause to hold them back."""


def queues_to_read(settings: Settings) -> tuple[str, ...]:
    """Empty means all. The queue that jobs are forwarded to is read too, for its audits."""
    if settings.queues and settings.forward_unknown_to:
        return *settings.queues, settings.forward_unknown_to
    return settings.queues


def served(snapshot: Snapshot, settings: Settings) -> dict[str, QueueView]:
    return {
        name: view for name, view in snapshot.queues.items() if name != settings.forward_unknown_to
    }


def jobs_by_pod(workers: Collection[WorkerView]) -> Counter[str]:
    held: Counter[str] = Counter()
    for worker in workers:
        held[worker.pod] += worker.held
    return held


def measure(
    snapshot: Snapshot,
    settings: Settings,
    pods: Collection[Pod],
    history: DemandHistory,
    now: float,
    worth_of_due: Callable[[str, int], int],
) -> tuple[Demand, DemandHistory]:
    """`worth_of_due` says how many pending jobs a queue's jobs that are due soon count as."""
    uids = {pod.uid for pod in pods}
    # The last job of a pod that is already stopping is no reason to start another.
    workers = [worker for worker in snapshot.workers.values() if worker.pod in uids]
    live = [worker for worker in workers if worker.live]
    full_since = None
    if live and all(worker.held >= worker.slots for worker in live):
        full_since = now if history.full_since is None else history.full_since

    runnable, waited, paused, rate_limited = 0, 0.0, False, False
    waiting_since, unlimited = {}, 0
    limits = settings.rate_limits
    for name, view in served(snapshot, settings).items():
        jobs = view.pending + view.orphaned + (view.due and worth_of_due(name, view.due))
        if settings.auto_retry_failed and view.requeue_due:
            jobs += 1  # one worker requeues a whole cycle's jobs
        if view.paused:
            paused = paused or jobs > 0
            continue
        wait = 0.0
        if view.pending:
            # A job's age rests on its producer's clock and includes its earlier attempts, so it
            # counts only as far as we have seen jobs waiting ourselves. If it is unknown, that is
            # all we have.
            waiting_since[name] = history.waiting_since.get(name, now)
            wait = now - waiting_since[name]
            if view.oldest_wait is not None:
                wait = min(wait, view.oldest_wait)
        if name in limits:
            per_second = min(math.ceil(count / seconds) for count, seconds in limits[name])
            rate_limited = rate_limited or jobs > per_second
            jobs = min(jobs, per_second)
            # While a slot is free, jobs are waiting for the limit and not for a pod.
            wait = 0.0 if full_since is None else min(wait, now - full_since)
        else:
            unlimited += view.pending
        runnable += jobs
        waited = max(waited, wait)

    active_at = max((history.active_at or 0, *(worker.active_at or 0 for worker in workers)))
    demand = Demand(
        runnable=runnable,
        waited=waited,
        busy=math.ceil(
            round(sum(worker.held / max(worker.slots, worker.held, 1) for worker in live), 6)
        ),
        active=history.active_at is not None and active_at > history.active_at,
        paused=paused,
        rate_limited=rate_limited,
    )
    backlogged = unlimited > sum(worker.slots for worker in live)
    return demand, DemandHistory(waiting_since, full_since, active_at, backlogged)
