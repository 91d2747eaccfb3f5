"""The first step of a pass: the size, and the writes that depend on no answer from Redis.

`follow_up` is the second step, taken once these have been applied.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from qwp.protocol import Snapshot
from qwp_operator.policy import (
    dead_workers,
    demand,
    disruption,
    fallback,
    pod_selection,
    rollout,
    room,
    rules,
    schedules,
    status,
    tenants,
    windows,
)
from qwp_operator.policy.dead_workers import Death
from qwp_operator.policy.demand import Demand
from qwp_operator.policy.events import Event
from qwp_operator.policy.memory import Memory
from qwp_operator.policy.observed import Observed
from qwp_operator.policy.rollout import RolloutPhase
from qwp_operator.policy.schedules import SchedulePlan
from qwp_operator.policy.sizing import Decision, SizingInput, decide
from qwp_operator.policy.workload import Pod, Workload


class Resize(NamedTuple):
    before: int
    replicas: int
    reason: str

    @property
    def direction(self) -> str:
        return "up" if self.replicas > self.before else "down"

    @property
    def event(self) -> Event:
        message = f"From {self.before} to {self.replicas}. {self.reason}"
        return Event(f"Scaled{self.direction.title()}", message)


@dataclass(frozen=True)
class Plan:
    decision: Decision
    demand: Demand | None
    """None while Redis cannot be read."""
    memory: Memory
    grow: Resize | None = None
    leaving: tuple[Pod, ...] = ()
    """The pods that a shrink or a rollout should remove."""
    markers: tuple[Pod, ...] | None = None
    """The pods that must stand by, in place of any others. None leaves Redis as it is."""
    leases_to_end: Mapping[str, Death] = field(default_factory=dict)
    """By the id of a dead worker."""
    lessons: str = ""
    """What has been learnt for sizing, if it is time to save that in Redis."""
    phase: RolloutPhase = "usual"
    held: Mapping[str, int] | None = None
    """The jobs of each pod in the snapshot, by uid. None while Redis cannot be read."""
    annotations: Mapping[str, disruption.Patch] = field(default_factory=dict)
    """By pod name."""
    scheduling: SchedulePlan = field(default_factory=SchedulePlan)
    to_merge: Sequence[str] = ()
    """Queues whose tenants' lists the pool's workers cannot see."""


def plan(observed: Observed, memory: Memory, now: float) -> Plan:
    planned = _with_annotations(_with_size(observed, memory, now), observed, now)
    if observed.snapshot is None:
        return planned
    if observed.deployment.body:
        planned = _with_markers(planned, observed)
    if stranded := tenants.stranded(observed):
        planned = replace(planned, to_merge=stranded)
    return _with_leases_to_end(planned, observed, observed.snapshot)


def sized_pods(workload: Workload, phase: RolloutPhase) -> Sequence[Pod] | None:
    """The pods that a smaller size takes from. None if Kubernetes would choose among revisions."""
    if phase == "falling back":
        return workload.old
    return None if workload.old else workload.active


def _with_size(observed: Observed, memory: Memory, now: float) -> Plan:
    pool, workload, exists = observed.pool, observed.workload, bool(observed.deployment.body)
    work, phase = rules.assess(observed, memory.rule_history, now), rollout.phase(observed)
    proven = status.ready_revision(workload, observed.status.ready_revision)
    pods, rolling = sized_pods(workload, phase) or (), bool(workload.old)
    stuck = [pod.problem for pod in pods if pod.stuck]
    scheduling = schedules.plan(observed, memory.stale_schedules, now)
    sizing = SizingInput(
        replicas=workload.replicas,
        need=work.need,
        rolling=rolling,
        unproven=exists and status.unproven(workload, proven),
        window=windows.minimum(pool.spec.scaling.windows, observed.timestamp),
        ready=sum(pod.ready for pod in pods),
        # Where one pod finds no node, neither would another.
        stuck=sum(not (problem and problem.reason == "Unschedulable") for problem in stuck),
        failing=phase == "falling back" or bool(stuck),
        declaring=scheduling.needs_pod,
    )
    decision = decide(pool.spec, sizing, memory.size_history, now)
    grow = None
    if exists and decision.replicas > workload.replicas and not _growth_waits(observed, phase):
        grow = Resize(workload.replicas, decision.replicas, decision.reason)
    memory = replace(
        memory,
        rule_history=work.history,
        size_history=decision.history,
        stale_schedules=scheduling.stale,
    )
    held = demand.jobs_by_pod(observed.snapshot.workers.values()) if observed.snapshot else None
    return Plan(
        decision,
        work.demand,
        memory,
        grow,
        lessons=work.lessons,
        phase=phase,
        held=held,
        scheduling=scheduling,
    )


def _growth_waits(observed: Observed, phase: RolloutPhase) -> bool:
    """Kubernetes would give some of it to the old revision, whose pods are making way."""
    if phase == "recreating":
        return bool(observed.workload.old)
    return phase == "awaiting room" and room.reserved(observed)


def _with_annotations(planned: Plan, observed: Observed, now: float) -> Plan:
    pods, protect = observed.workload.pods, observed.pool.spec.disruption.protect_busy_pods
    busy_at = disruption.last_busy(pods, planned.held, planned.memory.busy_at, now)
    return replace(
        planned,
        annotations=disruption.patches(pods, busy_at, protect, now),
        memory=replace(planned.memory, busy_at=busy_at),
    )


def _with_markers(planned: Plan, observed: Observed) -> Plan:
    workload, spec, marked = observed.workload, observed.pool.spec, planned.memory.marked
    leaving = _leaving(planned, observed)
    # A pod that is being stopped must take nothing before its SIGTERM arrives, either.
    standing_by = [*leaving, *workload.draining]
    if leaving:  # Kubernetes may stop any pod that is not ready in place of the one that we chose
        standing_by += (pod for pod in sized_pods(workload, planned.phase) or () if not pod.ready)
    if spec.rollout.strategy == "Recreate":
        most = spec.scaling.max_replicas if spec.replicas is None else spec.replicas
        held = planned.held or {}
        standing_by += pod_selection.waiting_their_turn(workload, most, held, marked or ())
    markers = tuple({pod.uid: pod for pod in standing_by}.values())
    may_have_markers = workload.pods if marked is None else marked
    if markers or may_have_markers:
        return replace(planned, leaving=tuple(leaving), markers=markers)
    return replace(planned, memory=replace(planned.memory, marked=frozenset()))


def _leaving(planned: Plan, observed: Observed) -> list[Pod]:
    workload, desired = observed.workload, planned.decision.replicas
    held, marked = planned.held or {}, planned.memory.marked or ()
    if not workload.revision or planned.phase == "recreating":
        return []
    if planned.phase == "making room":
        return pod_selection.for_room(workload, held, marked)
    if planned.phase == "falling back" and (staying := fallback.replica_set(observed)):
        return pod_selection.for_fallback(workload.old, staying.revision, desired, held, marked)
    if (pods := sized_pods(workload, planned.phase)) is not None:
        return pod_selection.for_shrink(pods, desired, held, marked)
    return pod_selection.for_rollout(workload, desired, held, marked)


def _with_leases_to_end(planned: Plan, observed: Observed, snapshot: Snapshot) -> Plan:
    pods = observed.workload.pods
    present = {pod.uid: pod for pod in pods}
    with_workers = {worker.pod for worker in snapshot.workers.values()}
    seen = planned.memory.pods_seen
    vanished = {uid: seen[uid] for uid in with_workers - present.keys() if uid in seen}
    return replace(
        planned,
        leases_to_end=dead_workers.dead_workers(snapshot.workers, pods, vanished),
        memory=replace(planned.memory, pods_seen=present | vanished),
    )
