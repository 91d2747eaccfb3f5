"""The second step of a pass: what follows from Redis's answers to a plan.

A pod may take a job between the snapshot and its marker. So only the answer to the markers, which
counts each pod's jobs in the same script, may lead to a deletion cost or to a smaller size.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from qwp_operator.policy import (
    absent_workers,
    conflicts,
    dead_workers,
    demand,
    drift,
    events,
    pod_problems,
    status,
    unreported,
)
from qwp_operator.policy.disruption import Patch
from qwp_operator.policy.events import Event
from qwp_operator.policy.memory import Memory
from qwp_operator.policy.observed import Observed, Unmanaged
from qwp_operator.policy.pacing import RESTING_SECONDS, SOONEST_SECONDS, NextPass, next_pass
from qwp_operator.policy.plan import Plan, Resize
from qwp_operator.policy.problems import Problem
from qwp_operator.policy.publication import Publication, publish, throttled_warnings, with_rollout
from qwp_operator.policy.removal import removal
from qwp_operator.policy.replica_sets import ReplicaSetChange
from qwp_operator.policy.sizing import SizeHistory


@dataclass(frozen=True)
class Applied:
    """How applying a plan went."""

    held: Mapping[str, int] | None = None
    """The jobs of each marked pod, by uid. None if the markers were not set."""
    leases_ended: Collection[str] = ()
    redis_problem: Problem | None = None
    merged: Mapping[str, bool] = field(default_factory=dict)
    """Queues whose tenants' lists were being folded back, and whether that is finished."""


@dataclass(frozen=True)
class FollowUp:
    memory: Memory
    """What holds even if none of the writes below succeeds."""
    publication: Publication
    next_pass: NextPass
    rolling_out: bool = False
    deletion_costs: Mapping[str, bool] = field(default_factory=dict)
    """By pod name: True to give it the lowest cost, False to take that away."""
    shrink: Resize | None = None
    events: tuple[Event, ...] = ()
    """What has happened in Redis. No later pass repeats these."""
    replica_sets: Sequence[ReplicaSetChange] = ()
    replica_sets_event: Event | None = None
    annotations: Mapping[str, Patch] = field(default_factory=dict)
    """The plan's. They are written last, since nothing else should wait for them."""

    @property
    def memory_once_published(self) -> Memory:
        return replace(self.memory, publication_history=self.publication.history)


def follow_up(observed: Observed, plan: Plan, applied: Applied, now: float) -> FollowUp:
    workload, before = observed.workload, observed.status
    removed = removal(observed, plan, applied.held)
    memory, marker_events = _after_markers(observed, plan, applied, plan.memory)
    memory, death_events = _after_leases(observed, plan, applied, memory)
    memory, oom_events = _after_oom_kills(observed, memory, now)
    absent_since = absent_workers.track(observed, memory.absent_since, now)
    not_reported, reporting = unreported.assess(observed, memory.reporting_history, now)
    memory = replace(memory, absent_since=absent_since, reporting_history=reporting)

    long_absent = absent_workers.overdue(absent_since, now)
    found = _findings(observed, plan, applied, long_absent, not_reported)
    after = status.build(found, before, observed.timestamp)
    rolling = status.rolling_out(workload, after.ready_revision, plan.decision.replicas)
    publication = publish(before, after, memory.publication_history, now)

    size, recreating = removed.size, plan.phase == "recreating"
    unfinished = bool(found.blocked) or (after != before and not publication.write)
    pause = next_pass(plan.demand, bool(workload.pods or size), unfinished)
    if size > plan.decision.replicas and any(removed.deletion_costs.values()):
        pause = pause._replace(seconds=SOONEST_SECONDS)  # the shrink waits only to read them back
    if not all(applied.merged.values()):
        pause = pause._replace(seconds=SOONEST_SECONDS)
    shrink = Resize(workload.replicas, size, plan.decision.reason)
    return FollowUp(
        memory=memory,
        publication=with_rollout(publication, before, workload, rolling, recreating),
        next_pass=pause,
        rolling_out=rolling,
        deletion_costs=removed.deletion_costs,
        shrink=shrink if size < workload.replicas else None,
        events=(*marker_events, *death_events, *oom_events, *_merge_events(observed, applied)),
        replica_sets=removed.replica_sets,
        replica_sets_event=removed.event,
        annotations=plan.annotations,
    )


def leave_alone(unmanaged: Unmanaged, memory: Memory, now: float) -> FollowUp:
    """Only the status is written. The sizes wanted earlier are forgotten, as by a new leader."""
    before = unmanaged.status
    after = status.unmanaged(unmanaged.problem, unmanaged.generation, before, unmanaged.timestamp)
    return FollowUp(
        memory=replace(memory, size_history=SizeHistory()),
        publication=publish(before, after, memory.publication_history, now),
        next_pass=NextPass(RESTING_SECONDS),
    )


def _after_markers(
    observed: Observed, plan: Plan, applied: Applied, memory: Memory
) -> tuple[Memory, list[Event]]:
    if plan.markers is None or applied.held is None or observed.snapshot is None:
        return memory, []
    with_workers = {worker.pod for worker in observed.snapshot.workers.values()}
    to_announce = with_workers.difference(memory.marked or ())
    newly_marked = [pod for pod in plan.markers if pod.uid in to_announce]
    memory = replace(memory, marked=frozenset(pod.uid for pod in plan.markers))
    recreating = plan.phase == "recreating"
    return memory, events.markers_set(observed.workload, newly_marked, recreating)


def _after_leases(
    observed: Observed, plan: Plan, applied: Applied, memory: Memory
) -> tuple[Memory, list[Event]]:
    if observed.snapshot is None:
        return memory, []
    workers = observed.snapshot.workers
    died, presumed_dead = dead_workers.confirm(memory.presumed_dead, workers)
    for worker in applied.leases_ended:
        presumed_dead[worker] = dead_workers.PresumedDead(
            workers[worker], plan.leases_to_end[worker]
        )
    return replace(memory, presumed_dead=presumed_dead), [events.worker_died(one) for one in died]


def _after_oom_kills(
    observed: Observed, memory: Memory, now: float
) -> tuple[Memory, Sequence[Event]]:
    """On cgroup v1 the kernel kills one executor, and Kubernetes sees nothing."""
    if observed.snapshot is None:
        return memory, ()
    workers, announced = observed.snapshot.workers, memory.oom_kills
    kills = {key: worker.oom_kills for key, worker in workers.items() if worker.oom_kills}
    if kills == announced:
        return memory, ()
    if announced is None:
        announced = kills
    hit = [workers[key] for key, number in kills.items() if number > announced.get(key, 0)]
    if not hit:
        return replace(memory, oom_kills=kills), ()
    event = events.executors_killed(hit)
    warnings, history = throttled_warnings([event[:2]], memory.publication_history, now)
    announced = kills if warnings else announced
    return replace(memory, oom_kills=announced, publication_history=history), warnings


def _merge_events(observed: Observed, applied: Applied) -> list[Event]:
    """A merge that only frees slots is not worth an Event."""
    views = observed.snapshot.queues if observed.snapshot else {}
    found = ((name, views[name].tenants) for name, done in applied.merged.items() if done)
    return [events.tenants_merged(name) for name, tenants in found if tenants and tenants.jobs]


def _finishing(observed: Observed, plan: Plan) -> int:
    held = plan.held or {}
    return sum(bool(held.get(pod.uid)) for pod in (*plan.leaving, *observed.workload.draining))


def _findings(
    observed: Observed,
    plan: Plan,
    applied: Applied,
    long_absent: Collection[str],
    not_reported: Problem | None,
) -> status.Findings:
    snapshot, workload, deployment = observed.snapshot, observed.workload, observed.deployment
    return status.Findings(
        pool=observed.pool,
        workload=workload,
        decision=plan.decision,
        queues=demand.served(snapshot, observed.pool.settings) if snapshot else None,
        workers=snapshot.workers.values() if snapshot else (),
        blocked=drift.blocked(observed),
        conflict=conflicts.conflict(observed, long_absent),
        likely_mistake=conflicts.likely_mistake(observed.pool),
        redis_problem=applied.redis_problem or observed.redis_problem,
        creation_problem=pod_problems.creation_problem(deployment.replica_set, bool(workload.old)),
        stalled=pod_problems.past_deadline(deployment.body or {}, workload.revision),
        overlaps=observed.overlaps,
        secrets=observed.secrets.values,
        phase=plan.phase,
        finishing=_finishing(observed, plan),
        held_back=plan.demand.held_back if plan.demand else 0,
        code_schedules=plan.scheduling.in_code,
        not_reported=not_reported,
    )
