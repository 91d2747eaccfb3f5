"""How a pool's pods are being replaced, and what Kubernetes is told about it."""

from typing import Literal

from qwp_operator.policy import fallback, pod_problems, room
from qwp_operator.policy.observed import Observed
from qwp_operator.spec import Json

SURGE = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": 0}}
RECREATE = {"type": "Recreate"}

RolloutPhase = Literal[
    "usual",  # there is no rollout, or new pods start and then old ones go
    "recreating",  # Kubernetes starts no new pod until the old ones have ended
    "making room",
    "awaiting room",
    "falling back",
]


def phase(observed: Observed) -> RolloutPhase:
    workload, deployment = observed.workload, observed.deployment
    if deployment.strategy == RECREATE:
        return "recreating" if workload.runs_old_code else "usual"
    if not (workload.revision and workload.old_replica_sets):
        return "usual"
    fell_back = deployment.strategy == fallback.ONE_TRIAL_POD
    if room.lacking(observed) and not (fell_back and room.unused(workload)):
        if room.coming(observed):
            return "awaiting room"
        if room.can_be_made(observed) and not deployment.replica_sets_refused:
            return "making room"
    if any(pod.ready for pod in workload.new):
        return "usual"
    failing = (
        any(pod.problem for pod in workload.new)
        or pod_problems.creation_problem(deployment.replica_set, rolling=True)
        or fell_back  # a shrink may replace the trial pod with one that has not failed yet
    )
    return "falling back" if failing and fallback.replica_set(observed) else "usual"


def strategy(observed: Observed) -> Json:
    if observed.pool.spec.rollout.strategy == "Recreate":
        return RECREATE
    return fallback.ONE_TRIAL_POD if phase(observed) == "falling back" else SURGE
