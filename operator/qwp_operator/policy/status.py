"""A pool's status, from what was observed and the status that it had."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from msgspec.structs import replace

from qwp.protocol import PROTOCOL_VERSION, QueueView, WorkerView
from qwp_operator.policy import manifests, unreported
from qwp_operator.policy.need import count
from qwp_operator.policy.problems import Problem, Reason, redact
from qwp_operator.policy.rollout import RolloutPhase
from qwp_operator.policy.sizing import Decision
from qwp_operator.policy.workload import Workload
from qwp_operator.spec import Condition, Pool, Status

_Verdict = tuple[Literal["True", "False", "Unknown"], Reason, str]
_TOO_OLD: Reason = "WorkerTooOld"
COUNTS = ("pending", "processing", "delayed", "failed")
_SHORT_OF_ROOM = "making room", "awaiting room"


@dataclass(frozen=True)
class Findings:
    pool: Pool
    workload: Workload
    decision: Decision
    queues: Mapping[str, QueueView] | None
    """None while Redis cannot be read."""
    workers: Collection[WorkerView] = ()
    blocked: Problem | None = None
    """Why the Deployment cannot be made to match the spec."""
    conflict: Problem | None = None
    """Where the pods contradict the spec."""
    likely_mistake: Problem | None = None
    """Something in the spec that is valid, but is unlikely to be what its author meant."""
    redis_problem: Problem | None = None
    creation_problem: Problem | None = None
    """Why Kubernetes creates no pods."""
    stalled: Problem | None = None
    overlaps: Mapping[str, str] = field(default_factory=dict)
    """Other pools on the same queues, each with one such queue."""
    secrets: Collection[str] = ()
    phase: RolloutPhase = "usual"
    finishing: int = 0
    """Pods that are on their way out, and still hold jobs."""
    held_back: int = 0
    """Jobs that wait only for their tenants' limits."""
    code_schedules: int = 0
    not_reported: Problem | None = None
    """Why followed jobs end as unknown."""


def ready_revision(workload: Workload, before: str) -> str:
    return workload.revision if any(pod.ready for pod in workload.new) else before


def unproven(workload: Workload, proven: str) -> bool:
    """The current template has never had a ready pod. At first it has no revision, either."""
    return not workload.revision or workload.revision != proven


def rolling_out(workload: Workload, proven: str, desired: int) -> bool:
    """From a new template until it has had a ready pod and the last old pod has ended."""
    return workload.runs_old_code or (desired > 0 and unproven(workload, proven))


def build(found: Findings, before: Status, now: str) -> Status:
    workload, decision = found.workload, found.decision
    proven = ready_revision(workload, before.ready_revision)
    rolling = rolling_out(workload, proven, decision.replicas)
    # A rollout that waits for old pods to go is on its way, however long that takes.
    waiting = found.phase == "recreating" or found.phase in _SHORT_OF_ROOM
    pods = None if waiting else _pod_problem(found)
    stuck = (pods or found.stalled) if rolling and not waiting else None
    # One bad pod among working ones limits the pool; it does not make it unready.
    working = any(pod.ready for pod in workload.new)
    verdicts: dict[str, _Verdict] = {
        "Ready": _ready(found, before, stuck or (None if working else pods), proven),
        "RedisReachable": ("False", *found.redis_problem)
        if found.redis_problem
        else ("True", "Connected", "The operator can read the queues."),
        "Progressing": _progressing(found, proven, found.blocked or stuck or found.conflict),
        "ScalingLimited": _limited(found, pods),
        unreported.CONDITION: ("False", *found.not_reported)
        if found.not_reported
        else (
            "True",
            "Reporting",
            "No worker that reports nothing is known to take followed jobs.",
        ),
    }
    counts = {
        state: sum(getattr(view, state) for view in found.queues.values())
        for state in COUNTS
        if found.queues is not None
    }
    status = Status(
        observed_generation=found.pool.generation,
        replicas=len(workload.active),
        ready_replicas=sum(pod.ready for pod in workload.active),
        updated_replicas=len(workload.new),
        desired_replicas=decision.replicas,
        reason=_reason(found),
        code_schedules=found.code_schedules or None,
        revision=workload.revision or before.revision,
        ready_revision=proven,
        selector=manifests.selector_text(manifests.selector(found.pool.name)),
        conditions=_conditions(verdicts, before, now, found.secrets),
    )
    return replace(status, **counts)


def unmanaged(problem: Problem, generation: int, before: Status, now: str) -> Status:
    """The status of a pool that the operator must leave alone."""
    unknown: _Verdict = ("Unknown", problem.reason, "The pool is not being managed.")
    verdicts: dict[str, _Verdict] = {
        "Ready": ("False", *problem),
        "RedisReachable": unknown,
        "Progressing": ("False", *problem),
        "ScalingLimited": unknown,
        unreported.CONDITION: unknown,
    }
    return replace(
        before,
        observed_generation=generation,
        reason="The pool is not being managed: see its Ready condition.",
        conditions=_conditions(verdicts, before, now, ()),
        **dict.fromkeys(COUNTS),
    )


def _reason(found: Findings) -> str:
    reason = found.decision.reason
    if found.held_back and found.decision.replicas:
        jobs = count(found.held_back, "job")
        reason += f" Tenants' limits hold back {jobs}, which more pods would not start sooner."
    if not found.finishing:
        return reason
    rest = "is finishing its jobs before it goes"
    if found.finishing > 1:
        rest = "are finishing their jobs before they go"
    return f"{reason} {count(found.finishing, 'pod')} {rest}."


def _pod_problem(found: Findings) -> Problem | None:
    """A lack of room comes last: a pod that has room and fails says more."""
    workload = found.workload
    pods = sorted((pod for pod in workload.new if pod.problem), key=lambda pod: pod.crowded_out)
    return pods[0].problem if pods else found.creation_problem


def _ready(found: Findings, before: Status, pods: Problem | None, proven: str) -> _Verdict:
    broken_queue = next(
        (
            Problem("QueueUnreadable", f"Queue {name}: {view.error}")
            for name, view in (found.queues or {}).items()
            if view.error
        ),
        None,
    )
    if (
        problem := found.blocked
        or found.redis_problem
        or pods
        or found.conflict
        or _too_old(found, before)
        or broken_queue
    ):
        return "False", problem.reason, problem.message
    workload = found.workload
    if any(pod.ready for pod in workload.active):
        return "True", "Running", "Workers are ready."
    if not found.pool.spec.enabled:
        return "True", "Disabled", "The pool is disabled."
    if found.decision.replicas == 0 and found.finishing:
        return "True", "Draining", "The last pods are finishing their jobs."
    if found.decision.replicas == 0:
        return "True", "Idle", "The pool needs no pods."
    if not unproven(workload, proven):
        return "True", "Waking", "Pods are starting."
    return "False", "Starting", "Waiting for the first pod of this revision to be ready."


def _too_old(found: Findings, before: Status) -> Problem | None:
    new = {pod.uid for pod in found.workload.new}
    workers = [worker for worker in found.workers if worker.pod in new]
    if not workers:
        # Only a running worker shows its age, so at zero pods the last verdict on this image holds.
        last = before.condition("Ready")
        same = last and last.reason == _TOO_OLD and before.revision == found.workload.revision
        return Problem(_TOO_OLD, last.message) if last and same else None
    unknown = {name for worker in workers for name in worker.unknown_settings}
    if unknown:
        # Other QUEUE_* variables may well be the application's own.
        ours = manifests.variables(found.pool, manifests.TLS_SETTINGS)
        unknown &= {variable["name"] for variable in ours}
    advice = "Rebuild the image on a newer worker"
    if unknown:
        ignored = ", ".join(sorted(unknown))
        return Problem(_TOO_OLD, f"The workers ignore {ignored}. {advice}, or unset the field.")
    if (oldest := min(worker.protocol for worker in workers)) < PROTOCOL_VERSION:
        return Problem(
            _TOO_OLD, f"The workers speak protocol {oldest}, not {PROTOCOL_VERSION}. {advice}."
        )
    return None


def _progressing(found: Findings, proven: str, problem: Problem | None) -> _Verdict:
    workload, desired = found.workload, found.decision.replicas
    if problem:
        return "False", problem.reason, problem.message
    if not rolling_out(workload, proven, desired):
        return "False", "UpToDate", "No pod runs an earlier revision."
    if found.phase == "recreating":
        return "True", "Draining", "Old pods are finishing their jobs. New ones start after that."
    if found.phase in _SHORT_OF_ROOM:
        return "True", "RollingOut", "There is no room for another pod, so old ones go first."
    if workload.old:
        return "True", "RollingOut", "New pods are replacing the old ones."
    if desired == 0 or not unproven(workload, proven):
        return "True", "Draining", "Old pods are finishing their jobs."
    return "True", "RollingOut", "Waiting for a pod of the new revision to be ready."


def _limited(found: Findings, pods: Problem | None) -> _Verdict:
    if pods:
        return "True", pods.reason, pods.message
    # It comes first because more pods would not help.
    if (obstacle := found.decision.obstacle) and obstacle.reason == "Saturated":
        return "True", *obstacle
    if found.decision.capped:
        most = found.pool.spec.scaling.max_replicas
        return "True", "AtMaximum", f"The work calls for more than maxReplicas ({most})."
    if limit := obstacle or found.likely_mistake:
        return "True", *limit
    if found.overlaps:
        shared = "; ".join(
            f"pool {pool} also serves {name}" for pool, name in found.overlaps.items()
        )
        return (
            "True",
            "QueueShared",
            f"Two pools size themselves for the same jobs, and either may run them: {shared}.",
        )
    return "False", "NotLimited", "Nothing keeps the pool from the size that it needs."


def _conditions(
    verdicts: Mapping[str, _Verdict], before: Status, now: str, secrets: Iterable[str]
) -> tuple[Condition, ...]:
    conditions = []
    for kind, (holds, reason, message) in verdicts.items():
        last = before.condition(kind)
        since = last.last_transition_time if last and last.status == holds else now
        conditions.append(Condition(kind, holds, reason, redact(message, secrets), since))
    return tuple(conditions)
