"""The operator's metrics: what must be known about a pool even while it has no pods."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from qwp.protocol import QueueView, TenantsView, WorkerState, WorkerView
from qwp_operator.policy.demand import served
from qwp_operator.policy.follow_up import FollowUp
from qwp_operator.policy.observed import Observed
from qwp_operator.policy.plan import Plan
from qwp_operator.policy.problems import Problem
from qwp_operator.policy.wait.state import WaitState
from qwp_operator.queues.pool_redis import ScheduleView
from qwp_operator.spec import Status

_MAX_QUEUES = 1000  # per pool: with ["*"], producers choose how many there are
_STATES = ("pending", "processing", "delayed", "failed", "exhausted")
_TOTALS = {
    "processed": "Jobs that succeeded, as counted in Redis.",
    "failed": "Jobs that used up their attempts, as counted in Redis.",
    "exhausted": "Jobs that used up their requeues, as counted in Redis.",
    "trimmed": "Jobs dropped by trimming, as counted in Redis.",
    "cancelled": "Jobs that ended as cancelled, as counted in Redis.",
}


@dataclass
class PoolMetrics:
    """Written by a pool's loop and read by scrapes. Fields are replaced, not changed in place."""

    namespace: str
    name: str
    status: Status | None = None
    queues: Mapping[str, QueueView] = field(default_factory=dict)
    empty_at: Mapping[str, float] = field(default_factory=dict)
    """When each queue was last seen with no job waiting, on Redis's clock."""
    oldest: Mapping[str, float] = field(default_factory=dict)
    """Each queue's longest wait, where that is known."""
    fair: bool = False
    held_back: Mapping[str, int] = field(default_factory=dict)
    """By queue with tenants' limits: the jobs that wait for nothing else."""
    replicas: Mapping[str, int] = field(default_factory=dict)
    slots: Mapping[str, int] = field(default_factory=dict)
    wait: WaitState | None = None
    schedules: Sequence[ScheduleView] = ()
    size_reason: str = ""
    rolling: bool = False
    decisions: dict[str, int] = field(default_factory=lambda: {"up": 0, "down": 0})
    rollouts: int = 0
    errors: int = 0

    def update(self, observed: Observed, plan: Plan, follow_up: FollowUp) -> None:
        snapshot, pool, status = observed.snapshot, observed.pool, follow_up.publication.status
        workers = snapshot.workers.values() if snapshot else ()
        self.queues = served(snapshot, pool.settings) if snapshot else {}
        if snapshot:
            self._update_waits(snapshot.now)
        limited = plan.demand.limited if plan.demand else {}
        self.fair = bool(pool.settings.fair_by)
        self.held_back = {name: queue.only_limited for name, queue in limited.items()}
        self.size_reason, self.rolling = plan.decision.code, follow_up.rolling_out
        self.replicas = {
            "desired": status.desired_replicas,
            "current": status.replicas,
            "ready": status.ready_replicas,
            "updated": status.updated_replicas,
            "busy": len({worker.pod for worker in workers if worker.live and worker.held}),
            "min": pool.spec.scaling.min_replicas,
            "max": pool.spec.scaling.max_replicas,
        }
        self.slots = _slots(workers) if snapshot else {}
        self.wait = plan.memory.rule_history.wait
        self.status = status

    def _update_waits(self, now: float) -> None:
        """A job that PHP has moved from `delayed` looks as old as its created_at. But no job has
        waited since before its queue was last empty."""
        self.empty_at = {
            name: self.empty_at.get(name, 0) if view.pending or view.overdue or view.error else now
            for name, view in self.queues.items()
        }
        self.oldest = {
            name: min(view.longest_wait, max(now - self.empty_at[name], 0))
            for name, view in self.queues.items()
            if view.longest_wait is not None
        }

    def update_unmanaged(self, problem: Problem, status: Status) -> None:
        self.status, self.queues, self.size_reason = status, {}, problem.reason
        self.slots, self.wait = {}, None


def _slots(workers: Collection[WorkerView]) -> dict[str, int]:
    """A slot is free only if it would take a job."""
    live = [worker for worker in workers if worker.live]
    taking = (worker for worker in live if worker.state == WorkerState.WORKING)
    return {
        "busy": sum(worker.held for worker in live),
        "free": sum(max(worker.slots - worker.held, 0) for worker in taking),
    }


class PoolCollector(Collector):
    def __init__(self, leading: Callable[[], bool], pools: Callable[[], list[PoolMetrics]]) -> None:
        self._leading, self._pools = leading, pools

    def collect(self) -> Iterator[Metric]:
        leading = self._leading()
        yield GaugeMetricFamily("qwp_operator_leader", "1 on the replica that acts.", leading)
        pools = self._pools() if leading else []
        yield from _queue_metrics(pools)
        yield from _pool_metrics(pools)
        yield from _wait_metrics(pools)
        yield from _schedule_metrics(pools)


def _gauge(name: str, about: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(name, about, labels=("namespace", "pool", *labels))


def _counter(name: str, about: str, *labels: str) -> CounterMetricFamily:
    return CounterMetricFamily(name, about, labels=("namespace", "pool", *labels))


def _queue_metrics(pools: Iterable[PoolMetrics]) -> Iterable[Metric]:
    jobs = _gauge("qwp_queue_jobs", "Jobs in the queue, by state.", "queue", "state")
    about_oldest = "The longest wait of a pending or overdue job. Absent while it is unknown."
    oldest = _gauge("qwp_queue_oldest_pending_seconds", about_oldest, "queue")
    paused = _gauge("qwp_queue_paused", "1 while the queue is paused.", "queue")
    tenants = _gauge(
        "qwp_queue_tenants", "Tenants with waiting jobs, and those at a limit.", "queue", "state"
    )
    held_back = _gauge(
        "qwp_queue_tenant_limited_jobs", "Jobs that wait only for their tenants' limits.", "queue"
    )
    totals = {name: _counter(f"qwp_queue_{name}", text, "queue") for name, text in _TOTALS.items()}
    for pool in pools:
        for name, view in sorted(pool.queues.items())[:_MAX_QUEUES]:
            labels = pool.namespace, pool.name, name
            paused.add_metric(labels, view.paused)
            if view.error:
                continue
            for state in _STATES:
                jobs.add_metric((*labels, state), getattr(view, state))
            if (wait := pool.oldest.get(name)) is not None:
                oldest.add_metric(labels, wait)
            if view.tenants or pool.fair:
                counts = view.tenants or TenantsView("")
                tenants.add_metric((*labels, "waiting"), counts.waiting)
                tenants.add_metric((*labels, "limited"), counts.limited)
            if name in pool.held_back:
                held_back.add_metric(labels, pool.held_back[name])
            for total, family in totals.items():
                family.add_metric(labels, getattr(view, f"{total}_total"))
    return jobs, oldest, paused, tenants, held_back, *totals.values()


def _pool_metrics(pools: Iterable[PoolMetrics]) -> Iterable[Metric]:
    replicas = _gauge("qwp_pool_replicas", "The pool's pods, and its bounds.", "state")
    conditions = _gauge("qwp_pool_condition", "1 while the condition is True.", "condition")
    rolling = _gauge("qwp_pool_rollout_in_progress", "1 until only the new revision runs.")
    reason = _gauge("qwp_pool_size_reason", "1 for the reason why the pool has its size.", "reason")
    decisions = _counter("qwp_pool_scaling_decisions", "Changes of size.", "direction")
    rollouts = _counter("qwp_pool_rollouts", "Rollouts started.")
    errors = _counter("qwp_pool_reconcile_errors", "Passes over the pool that failed.")
    for pool in pools:
        labels = pool.namespace, pool.name
        for direction, count in pool.decisions.items():
            decisions.add_metric((*labels, direction), count)
        rollouts.add_metric(labels, pool.rollouts)
        errors.add_metric(labels, pool.errors)
        if pool.status is None:
            continue
        for state, count in pool.replicas.items():
            replicas.add_metric((*labels, state), count)
        for condition in pool.status.conditions:
            if condition.status != "Unknown":
                conditions.add_metric((*labels, condition.type), condition.status == "True")
        rolling.add_metric(labels, pool.rolling)
        reason.add_metric((*labels, pool.size_reason), 1)
    return replicas, conditions, rolling, reason, decisions, rollouts, errors


def _wait_metrics(pools: Iterable[PoolMetrics]) -> Iterable[Metric]:
    slots = _gauge("qwp_pool_slots", "The slots of the pool's workers.", "state")
    target = _gauge("qwp_pool_target_wait_seconds", "The pool's targetWaitSeconds.")
    wait = _gauge("qwp_pool_wait_seconds", "The wait of the oldest job that a pod could start.")
    pod_start = _gauge("qwp_pool_pod_start_seconds", "How long a pod takes to start.")
    starts = _counter("qwp_pool_job_starts", "Jobs that have started.", "within_target")
    for pool in pools:
        labels, state = (pool.namespace, pool.name), pool.wait
        for name, count in pool.slots.items():
            slots.add_metric((*labels, name), count)
        if not (state and state.timing):
            continue
        target.add_metric(labels, state.timing.target)
        starts.add_metric((*labels, "true"), state.job_starts.on_time)
        starts.add_metric((*labels, "false"), state.job_starts.late)
        if state.looked_at is not None:  # or Redis cannot be read
            wait.add_metric(labels, state.longest_wait)
        if state.pod_starts.seconds:
            pod_start.add_metric(labels, state.timing.start)
    return slots, target, wait, pod_start, starts


def _schedule_metrics(pools: Iterable[PoolMetrics]) -> Iterable[Metric]:
    names = "schedule", "queue", "job_name"
    overdue = _gauge(
        "qwp_schedule_overdue_seconds", "How long a tick has been due, unfired.", *names
    )
    skipped = _counter(
        "qwp_schedule_skipped_ticks", "Ticks skipped because the last job still waited.", *names
    )
    for pool in pools:
        for view in pool.schedules:
            labels = pool.namespace, pool.name, view.id, view.schedule.queue, view.schedule.job
            overdue.add_metric(labels, view.overdue)
            skipped.add_metric(labels, view.skipped)
    return overdue, skipped
