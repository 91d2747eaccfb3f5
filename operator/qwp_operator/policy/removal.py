"""Which pods Kubernetes may stop, now that Redis has said what the marked ones still hold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from qwp_operator.policy import events, fallback, pod_selection, room
from qwp_operator.policy.events import Event
from qwp_operator.policy.observed import Observed
from qwp_operator.policy.plan import Plan, sized_pods
from qwp_operator.policy.replica_sets import ReplicaSetChange


@dataclass(frozen=True)
class Removal:
    size: int
    """What the pool has after this pass."""
    deletion_costs: Mapping[str, bool] = field(default_factory=dict)
    replica_sets: Sequence[ReplicaSetChange] = ()
    event: Event | None = None
    """Announces the changes to `replica_sets`."""


def removal(observed: Observed, plan: Plan, held: Mapping[str, int] | None) -> Removal:
    """`held` is Redis's answer to the markers, if it gave one."""
    workload, desired = observed.workload, plan.decision.replicas
    # With Recreate, Kubernetes never gets over a change of size while two revisions have pods.
    if not observed.deployment.body or (plan.phase == "recreating" and workload.old):
        return Removal(workload.replicas)
    if observed.snapshot is None:
        # While Redis is unreadable, only `replicas`, `enabled` or `maxReplicas` can call for fewer
        # pods. They are obeyed at once, and the pods that Kubernetes stops finish their jobs.
        return Removal(desired)
    if plan.markers is not None and held is None:
        # Redis did not confirm the markers, so any pod may be busy, or become so.
        return Removal(max(desired, workload.replicas))

    empty = pod_selection.empty(plan.markers or (), held or {})
    size, costs = _size(observed, plan, empty), _costs(observed, plan, empty)
    # After a change of size, Kubernetes is about to change the ReplicaSets itself.
    if plan.grow or size < workload.replicas or observed.deployment.replica_sets_refused:
        return Removal(size, costs)
    if plan.phase == "falling back":
        spare = empty.intersection(pod.uid for pod in plan.leaving)
        return Removal(size, costs, fallback.rebalance(observed, spare))
    if plan.phase == "awaiting room":
        return Removal(size, costs, room.hand_over(observed))
    if plan.phase == "making room" and (changes := room.make(observed, plan.leaving, empty)):
        return Removal(size, costs, changes, events.room_made(plan.leaving))
    return Removal(size, costs)


def _size(observed: Observed, plan: Plan, empty: set[str]) -> int:
    workload, desired = observed.workload, plan.decision.replicas
    pods = sized_pods(workload, plan.phase)
    if pods is None:
        return desired  # in a rollout too only the user calls for fewer pods, and is obeyed at once
    if plan.phase == "falling back" and not fallback.balanced(observed):
        return desired if plan.decision.set_by_user else max(desired, workload.replicas)
    return max(desired, pod_selection.safe_size(pods, workload.replicas, plan.leaving, empty))


def _costs(observed: Observed, plan: Plan, empty: set[str]) -> dict[str, bool]:
    workload = observed.workload
    first = {pod.uid for pod in plan.leaving}
    # In a rollout Kubernetes stops old pods without waiting for us. A marked pod is then the best
    # one to stop, even while it still has jobs.
    if sized_pods(workload, plan.phase) is not None:
        first &= empty
    return {
        pod.name: pod.uid in first
        for pod in workload.active
        if pod.lowest_cost != (pod.uid in first)
    }
