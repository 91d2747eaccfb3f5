"""Queues with limits for each tenant: the part of their backlog that more pods could help with."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from qwp.protocol import Snapshot, TenantsView, WorkerState, WorkerView
from qwp_operator.policy.observed import Observed
from qwp_operator.policy.usage import UsageHistory
from qwp_operator.policy.wait.pace import mean_age


class LimitedQueue(NamedTuple):
    startable: int
    """Jobs that their tenants' limits would let start now."""
    slots_wanted: int
    """The further slots that those would keep busy. 0 means that no job waits for a pod."""
    held_back: int
    """The other jobs in tenants' lists."""
    unsorted: int
    """Jobs that are pending or due, and whose tenants no worker has read yet."""

    @property
    def only_limited(self) -> int:
        """All the jobs in tenants' lists, if limits are why they wait. 0 while pods are lacking."""
        return self.startable + self.held_back if self.held_back and not self.slots_wanted else 0


def limited_queues(observed: Observed, usage: UsageHistory) -> dict[str, LimitedQueue]:
    """Empty if the workers ignore the limits, so that the pool is sized for what they do."""
    settings, snapshot = observed.pool.settings, observed.snapshot
    if not (snapshot and (settings.tenant_concurrency or settings.tenant_rate_limit)):
        return {}
    active = {pod.uid for pod in observed.workload.active}
    workers = [w for w in snapshot.workers.values() if w.live and w.pod in active]
    current = {pod.uid for pod in observed.workload.new}
    deciding = [worker for worker in workers if worker.pod in current] or workers
    if deciding and not any(worker.fair_by for worker in deciding):
        return {}

    free = sum(max(w.slots - w.held, 0) for w in workers if w.state == WorkerState.WORKING)
    rates, found = settings.tenant_rate_limits, {}
    for name in {**settings.tenant_concurrencies, **rates}:
        view = snapshot.queues.get(name)
        if view is None or view.paused or name == settings.forward_unknown_to:
            continue
        tenants = view.tenants or TenantsView(settings.fair_by)
        slots = tenants.startable
        if name in rates:
            # Ten tenants at 5/s always have 50 startable jobs. At 0.2 s each, they fill 10 slots.
            per_second = min(math.ceil(jobs / seconds) for jobs, seconds in rates[name])
            filled = tenants.waiting * per_second * _job_seconds(name, usage, workers)
            slots = max(min(slots, max(math.ceil(filled), 1) - view.owned), 0)
            # That takes the running jobs to be theirs, and as long as usual. If a tenant falls
            # behind its rate they are not, and it needs a slot besides them.
            slots = max(slots, int(tenants.starved))
        found[name] = LimitedQueue(
            startable=tenants.startable,
            slots_wanted=max(slots - free, 0),
            held_back=tenants.jobs - tenants.startable,
            unsorted=view.pending - tenants.jobs + view.due,
        )
        free = max(free - slots, 0)
    return found


def for_target_wait(snapshot: Snapshot, limited: Mapping[str, LimitedQueue]) -> Snapshot:
    """The snapshot, in which only jobs that wait for a pod are pending."""
    jobs = {name: queue.startable if queue.slots_wanted else 0 for name, queue in limited.items()}
    return _with_pending(snapshot, jobs)


def for_pending_length(
    snapshot: Snapshot, limited: Mapping[str, LimitedQueue], slots_per_pod: int, jobs_per_pod: int
) -> Snapshot:
    """Likewise, but never with jobs for more pods than the limits let the tenants fill."""
    jobs = {
        name: min(queue.slots_wanted, math.ceil(queue.slots_wanted / slots_per_pod) * jobs_per_pod)
        for name, queue in limited.items()
    }
    return _with_pending(snapshot, jobs)


def stranded(observed: Observed) -> list[str]:
    """Queues with tenants' lists that the pool's workers cannot see. Another pool's may."""
    snapshot = observed.snapshot
    if snapshot is None:
        return []
    queues = snapshot.queues.items()
    return [name for name, view in queues if view.tenants and snapshot.is_stranded(name)]


def _job_seconds(queue: str, usage: UsageHistory, workers: Collection[WorkerView]) -> float:
    durations = usage.durations_in(queue)
    # Before any job has ended, a running one is taken to be half way through.
    return durations.mean() if durations.runs else 2 * max(map(mean_age, workers), default=0)


def _with_pending(snapshot: Snapshot, jobs: Mapping[str, int]) -> Snapshot:
    if not jobs:
        return snapshot
    views = {name: replace(snapshot.queues[name], pending=n, due=0) for name, n in jobs.items()}
    return replace(snapshot, queues=snapshot.queues | views)
