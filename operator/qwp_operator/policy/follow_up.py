"""The second step of a pass: what follows from Redis's answers to a plan.

A pod may take a job between the snapshot and its marker. So only the answer to the markers, which
counts each pod's jobs in the same script, may lead to a deletion cost or to a smaller size.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from qwp_operator.policy import dead_workers, demand, events, pod_problems, pod_selection, status
from qwp_operator.policy.events import Event
from qwp_operator.policy.memory import Memory
from qwp_operator.policy.observed import Observed, Unmanaged
from qwp_operator.policy.pacing import RESTING_SECONDS, NextPass, next_pass
from qwp_operator.policy.plan import Plan, Resize
from qwp_operator.policy.problems import Problem
from qwp_operator.policy.sizing import SizeHistory
from qwp_operator.spec import Status

_COUNTS_EVERY = 2  # seconds between writes of a status in which only the job counts have changed


@dataclass(frozen=True)
class Applied:
    """How applying a plan went."""

    held: Mapping[str, int] | None = None
    """The jobs of each marked pod, by uid. None if the markers were not set."""
    leases_ended: Collection[str] = ()
    redis_problem: Problem | None = None


@dataclass(frozen=True)
class FollowUp:
    memory: Memory
    status: Status
    write_status: bool
    events: tuple[Event, ...]
    next_pass: NextPass
    rolling_out: bool = False
    deletion_costs: Mapping[str, bool] = field(default_factory=dict)
    """By pod name: True to give it the lowest cost, False to take that away."""
    shrink: Resize | None = None


class _Removal(NamedTuple):
    size: int
    deletion_costs: Mapping[str, bool]


def follow_up(observed: Observed, plan: Plan, applied: Applied, now: float) -> FollowUp:
    workload, before = observed.workload, observed.status
    size, deletion_costs = _removal(observed, plan, applied)
    memory, marker_events = _after_markers(observed, plan, applied, plan.memory)
    memory, death_events = _after_leases(observed, plan, applied, memory)

    after = status.build(_findings(observed, plan, applied), before, observed.timestamp)
    memory, write_status, warnings = _after_status(before, after, memory, now)
    rolling = status.rolling_out(workload, after.ready_revision, plan.decision.replicas)
    memory, rollout_events = _after_rollout(observed, rolling, memory)

    shrink = Resize(workload.replicas, size, plan.decision.reason)
    unfinished = bool(observed.blocked) or (after != before and not write_status)
    return FollowUp(
        memory=memory,
        status=after,
        write_status=write_status,
        events=(*marker_events, *death_events, *warnings, *rollout_events),
        next_pass=next_pass(observed.pool, plan.demand, bool(workload.pods or size), unfinished),
        rolling_out=rolling,
        deletion_costs=deletion_costs,
        shrink=shrink if size < workload.replicas else None,
    )


def leave_alone(unmanaged: Unmanaged, memory: Memory, now: float) -> FollowUp:
    """Only the status is written. The sizes wanted earlier are forgotten, as by a new leader."""
    before = unmanaged.status
    after = status.unmanaged(unmanaged.problem, unmanaged.generation, before, unmanaged.timestamp)
    memory, write_status, warnings = _after_status(before, after, memory, now)
    memory = replace(memory, sizes=SizeHistory())
    return FollowUp(memory, after, write_status, tuple(warnings), NextPass(RESTING_SECONDS))


def _removal(observed: Observed, plan: Plan, applied: Applied) -> _Removal:
    """The size that the pool has after this pass, and the costs that choose which pods go."""
    workload, desired = observed.workload, plan.decision.replicas
    if not observed.deployment.body:
        return _Removal(workload.replicas, {})
    if observed.snapshot is None:
        # Without Redis, the size wanted is lower only if the user has set it so.
        return _Removal(desired, {})
    if plan.markers is not None and applied.held is None:
        return _Removal(max(desired, workload.replicas), {})
    first = pod_selection.to_delete_first(workload, plan.leaving, applied.held or {})
    costs = {
        pod.name: pod.uid in first
        for pod in workload.active
        if pod.lowest_cost != (pod.uid in first)
    }
    # In a rollout too, the size wanted is lower only if the user has set it so.
    size = desired if workload.old else pod_selection.safe_size(workload, desired, first)
    return _Removal(size, costs)


def _after_markers(
    observed: Observed, plan: Plan, applied: Applied, memory: Memory
) -> tuple[Memory, list[Event]]:
    if plan.markers is None or applied.held is None or observed.snapshot is None:
        return memory, []
    with_workers = {worker.pod for worker in observed.snapshot.workers.values()}
    to_announce = with_workers.difference(memory.marked or ())
    newly_marked = [pod for pod in plan.markers if pod.uid in to_announce]
    memory = replace(memory, marked=frozenset(pod.uid for pod in plan.markers))
    return memory, events.markers_set(observed.workload, newly_marked)


def _after_leases(
    observed: Observed, plan: Plan, applied: Applied, memory: Memory
) -> tuple[Memory, list[Event]]:
    if observed.snapshot is None:
        return memory, []
    workers = observed.snapshot.workers
    died, suspects = dead_workers.confirm(memory.suspects, workers)
    for worker in applied.leases_ended:
        suspects[worker] = dead_workers.Suspect(workers[worker], plan.leases_to_end[worker])
    return replace(memory, suspects=suspects), [events.worker_died(one) for one in died]


def _after_rollout(observed: Observed, rolling: bool, memory: Memory) -> tuple[Memory, list[Event]]:
    workload, before = observed.workload, memory.revision or observed.status.revision
    memory = replace(memory, revision=workload.revision or before)
    if before not in ("", memory.revision):
        return replace(memory, rollout_under_way=True), [events.rollout_started(memory.revision)]
    if workload.revision and workload.runs_old_code:
        return replace(memory, rollout_under_way=True), []  # an earlier leader may have started it
    if memory.rollout_under_way and not rolling:
        return replace(memory, rollout_under_way=False), [events.rollout_complete(memory.revision)]
    return memory, []


def _findings(observed: Observed, plan: Plan, applied: Applied) -> status.Findings:
    snapshot, workload, deployment = observed.snapshot, observed.workload, observed.deployment
    return status.Findings(
        pool=observed.pool,
        workload=workload,
        decision=plan.decision,
        queues=demand.served(snapshot, observed.pool.settings) if snapshot else None,
        workers=snapshot.workers.values() if snapshot else (),
        blocked=observed.blocked,
        redis=applied.redis_problem or observed.redis_problem,
        refused=pod_problems.creation_problem(deployment.replica_set, bool(workload.old)),
        stalled=pod_problems.past_deadline(deployment.body or {}, workload.revision),
        overlaps=observed.overlaps,
        secrets=observed.secrets.values,
    )


def _after_status(
    before: Status, after: Status, memory: Memory, now: float
) -> tuple[Memory, bool, list[Event]]:
    """Whether to write the status now, and the Warnings for the problems that are new in it."""
    lately = memory.status_written_at is not None and now - memory.status_written_at < _COUNTS_EVERY
    if after == before or (lately and status.only_counts_differ(before, after)):
        return memory, False, []
    problems = status.new_warnings(before, after)
    warnings, warned_at = events.throttled_warnings(problems, memory.warned_at, now)
    return replace(memory, status_written_at=now, warned_at=warned_at), True, warnings
