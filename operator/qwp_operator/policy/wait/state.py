"""What the rule keeps from one look at a pool to the next, and how a look changes that."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from qwp.protocol import QueueView, Snapshot, WorkerState, WorkerView
from qwp_operator.policy.demand import Demand, DemandHistory, served
from qwp_operator.policy.observed import Observed
from qwp_operator.policy.usage import Progress, UsageHistory
from qwp_operator.policy.wait import (
    backlog,
    filling,
    growth,
    holding,
    pace,
    saturation,
    start_up,
    warm_pods,
)
from qwp_operator.policy.wait.arrivals import Starts
from qwp_operator.policy.wait.backlog import Look, QueueHistories
from qwp_operator.policy.wait.growth import Capacity, Work
from qwp_operator.policy.wait.holding import Holding
from qwp_operator.policy.wait.saturation import Saturation
from qwp_operator.policy.wait.start_up import StartUp
from qwp_operator.policy.wait.timing import Timing

_LATENESS_FADES = 300.0  # seconds


@dataclass(frozen=True)
class WaitState:
    # What has been learnt.
    pod_starts: StartUp = field(default_factory=StartUp)
    slots_per_pod: int = 0
    recent_runs: pace.RecentRuns = field(default_factory=pace.RecentRuns)
    warm_peaks: warm_pods.Peaks = field(default_factory=dict)
    job_starts: Starts = field(default_factory=Starts)
    """Since this leader began."""
    recent_job_starts: Starts = field(default_factory=Starts)
    # What holds only while the looks go on without a gap.
    looked_at: float | None = None
    worked_at: float = -math.inf
    histories: QueueHistories = field(default_factory=QueueHistories)
    held: Holding | None = None
    saturated: Saturation = field(default_factory=Saturation)
    # What the latest look has found.
    timing: Timing | None = None
    work: Work | None = None
    needed: int = 0
    filling: bool = False
    """`needed` is what tenants could fill, and not what a deadline calls for."""
    working_pods: int = 0
    running: int = 0
    longest_wait: float = 0.0

    def after_a_gap(self) -> "WaitState":
        """Pods may have become ready, and jobs have come and gone, unseen."""
        starts = StartUp(self.pod_starts.seconds)
        return replace(
            self, pod_starts=starts, looked_at=None, histories=QueueHistories(), held=None
        )


def advance(
    state: WaitState,
    observed: Observed,
    demand: Demand,
    demand_seen: DemandHistory,
    usage: UsageHistory,
    progress: Progress,
    now: float,
) -> WaitState:
    pool, workload, snapshot = observed.pool, observed.workload, observed.snapshot
    assert snapshot and pool.spec.scaling.target_wait_seconds
    settings, views = pool.settings, served(snapshot, pool.settings)
    for name, queue in demand.limited.items():
        if queue.only_limited:  # as under a pause, its jobs are neither waiting nor late
            del views[name]
    workers = _working(observed, snapshot)
    running = sum(worker.held for worker in workers.values())
    elapsed = 0.0 if state.looked_at is None else now - state.looked_at

    pod_starts = start_up.track(state.pod_starts, workload.active, workers, elapsed, now)
    target, start = pool.spec.scaling.target_wait_seconds, pod_starts.expected(now)
    timing = Timing(target, start, min(start, pod_starts.proven(now)))
    # The image may set the concurrency, so the workers' word comes before the spec's.
    reported = (workers[pod.uid].slots for pod in workload.new if pod.uid in workers)
    slots = next(reported, state.slots_per_pod) or settings.processes * settings.concurrency

    is_free = any(w.state == WorkerState.WORKING and w.held < w.slots for w in workers.values())
    look = Look(now, None if state.looked_at is None else elapsed, timing, is_free)
    histories, job_starts = backlog.track(state.histories, views, settings, look)
    recent_runs = pace.recent_runs(state.recent_runs, progress, elapsed, max(timing.target / 6, 2))
    queues = backlog.waiting(histories, views, settings, look)
    # Where jobs are held back, those that become startable only take the place of those that end.
    paced = {name for name, queue in demand.limited.items() if queue.held_back} & queues.keys()
    queues |= {name: queues[name]._replace(rate=0) for name in paced}
    work = growth.describe(queues, usage, recent_runs, workers.values())

    needed, to_fill = int(demand.runnable > 0), 0
    if work:
        starting = [
            pod_starts.left(pod.uid, now, timing.start)
            for pod in workload.active
            if pod.uid not in workers and not pod.stuck
        ]
        capacity = Capacity(slots, workers.values(), starting, _busy_elsewhere(snapshot, views))
        fair = settings.queue_order == "fair"
        needed = max(growth.pods_needed(work, capacity, timing, fair, now), needed)
        if not is_free:  # or something else holds the jobs back, such as the queue's rate limit
            since = demand_seen.waiting_since
            to_fill = filling.pods_to_fill(demand, since, usage, capacity, timing, now)

    found = replace(
        state,
        pod_starts=pod_starts,
        slots_per_pod=slots,
        recent_runs=recent_runs,
        job_starts=state.job_starts.plus(job_starts),
        recent_job_starts=state.recent_job_starts.faded(elapsed / _LATENESS_FADES).plus(job_starts),
        looked_at=now,
        worked_at=now if demand.active or demand.runnable or running else state.worked_at,
        histories=histories,
        timing=timing,
        work=work,
        needed=max(needed, to_fill),
        filling=to_fill > needed,
        working_pods=len(workers),
        running=running,
        longest_wait=backlog.longest_wait(histories, now),
    )
    found = replace(found, saturated=_saturation(found, observed, progress, look))
    waiting = histories.any_wait_for_a_pod and not (is_free and state.histories.slot_was_free)
    return replace(
        found,
        held=_holding(found, observed, progress, waiting, look),
        warm_peaks=_warm_peaks(found, queues.keys() - paced, usage, look),
    )


def _saturation(state: WaitState, observed: Observed, progress: Progress, look: Look) -> Saturation:
    if not (state.work and state.histories.any_wait_for_a_pod):
        return Saturation()
    most = observed.pool.spec.scaling.max_replicas
    behind = state.longest_wait > look.timing.target or state.needed > most
    spread = state.work.length.spread(math.inf)
    sample = saturation.BacklogSample(
        state.working_pods, progress, look.elapsed or 0, spread, behind
    )
    return saturation.track(state.saturated, sample, look.now)


def _holding(
    state: WaitState, observed: Observed, progress: Progress, jobs_wait: bool, look: Look
) -> Holding:
    workload, most = observed.workload, observed.pool.spec.scaling.max_replicas
    if state.saturated.ceiling:
        most = min(most, state.saturated.ceiling.pods)
    replicas = max(workload.replicas - sum(pod.stuck for pod in workload.active), 0)
    use = holding.Use(
        needed=min(state.needed, most),
        busy_seconds=progress.busy_seconds,
        running=state.running,
        jobs_wait_for_a_slot=jobs_wait,
        replicas=min(replicas, most),
        slots_per_pod=state.slots_per_pod,
    )
    # The pod that tries out a revision is no sign of work.
    proven = observed.status.ready_revision == workload.revision or workload.old
    held = state.held or Holding(replicas if proven else 0, look.now)
    return holding.track(held, use, look.timing, look.elapsed or 0, look.now)


def _warm_peaks(
    state: WaitState, queues: Collection[str], usage: UsageHistory, look: Look
) -> warm_pods.Peaks:
    if not (look.timing.keeps_pods_ready and usage.durations):
        return {}
    free_running = set(queues) - state.histories.held_back
    arrivals = ((state.histories.by_queue[name], usage.durations_in(name)) for name in free_running)
    return warm_pods.track(state.warm_peaks, arrivals, state.slots_per_pod, look.timing, look.now)


def _working(observed: Observed, snapshot: Snapshot) -> dict[str, WorkerView]:
    """By pod."""
    pods = {pod.uid for pod in observed.workload.active if not pod.stuck}
    return {
        worker.pod: worker
        for worker in snapshot.workers.values()
        if worker.live and worker.pod in pods and worker.state != WorkerState.STARTING
    }


def _busy_elsewhere(snapshot: Snapshot, views: Mapping[str, QueueView]) -> int:
    running = sum(view.owned - view.orphaned for view in views.values() if not view.paused)
    return max(running - sum(worker.held for worker in snapshot.workers.values() if worker.live), 0)
