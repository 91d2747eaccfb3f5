"""What Kubernetes says about a pool's pods, reduced to what decisions need."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from qwp_operator.policy.problems import Problem
from qwp_operator.policy.replica_sets import REVISION_LABEL, ReplicaSet
from qwp_operator.spec import CONTAINER, Json

DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
LOWEST_COST = str(-(2**31) + 1)


@dataclass(frozen=True)
class Pod:
    name: str
    uid: str
    revision: str
    ready: bool = True
    stopping: bool = False
    """Deleted or finished: it no longer counts as a replica, but may still be draining."""
    finished: bool = False
    lowest_cost: bool = False
    """It carries the lowest deletion cost."""
    running: bool = True
    """The worker container is running."""
    exit_reason: str = ""
    """Why the worker container last ended, if it ever has."""
    problem: Problem | None = None
    stuck: bool = False
    """It is not ready, and there is no sign that it soon will be. It is no capacity."""
    crowded_out: bool = False
    """It has no node, because other pods take up the room."""
    node_awaited: bool = False
    """It has no node, but one is being added, or it is too soon to tell."""
    eviction: str = ""
    """Why it is being evicted, or was."""
    annotations: Mapping[str, str] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Workload:
    replicas: int = 0
    pods: tuple[Pod, ...] = ()
    """Oldest first."""
    revision: str = ""
    """Empty until Kubernetes has made a ReplicaSet for the current template."""
    revisions: tuple[str, ...] = ()
    """Oldest first, which is the order in which Kubernetes empties them."""
    replica_sets: tuple[ReplicaSet, ...] = ()
    active: tuple[Pod, ...] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "active", tuple(pod for pod in self.pods if not pod.stopping))

    @cached_property
    def new(self) -> Sequence[Pod]:
        return [pod for pod in self.active if pod.revision == self.revision]

    @cached_property
    def old(self) -> Sequence[Pod]:
        return [pod for pod in self.active if pod.revision != self.revision]

    @cached_property
    def draining(self) -> Sequence[Pod]:
        return [pod for pod in self.pods if pod.stopping and not pod.finished]

    @property
    def new_replica_set(self) -> ReplicaSet | None:
        return next((one for one in self.replica_sets if one.revision == self.revision), None)

    @property
    def old_replica_sets(self) -> list[ReplicaSet]:
        return [one for one in self.replica_sets if one.revision != self.revision]

    @property
    def shared_out(self) -> bool:
        """Kubernetes has divided the present size among the ReplicaSets."""
        return all(one.sized_for == self.replicas for one in self.replica_sets if one.replicas)

    @property
    def runs_old_code(self) -> bool:
        """Unlike `old`, this counts pods that are draining."""
        return any(pod.revision != self.revision and not pod.finished for pod in self.pods)


def read_pod(body: Json) -> Pod:
    """Without what depends on the time: `pod_start.diagnose` adds that."""
    meta, status = body["metadata"], body.get("status", {})
    worker: Json = next(
        (found for found in status.get("containerStatuses", ()) if found["name"] == CONTAINER), {}
    )
    state = worker.get("state", {})
    ended = state.get("terminated") or worker.get("lastState", {}).get("terminated") or {}
    finished = status.get("phase") in ("Succeeded", "Failed")
    ready = any(
        condition["type"] == "Ready" and condition["status"] == "True"
        for condition in status.get("conditions", ())
    )
    return Pod(
        name=meta["name"],
        uid=meta["uid"],
        revision=meta["labels"].get(REVISION_LABEL, ""),
        ready=ready,
        stopping=finished or "deletionTimestamp" in meta,
        finished=finished,
        lowest_cost=meta.get("annotations", {}).get(DELETION_COST) == LOWEST_COST,
        running="running" in state and not finished,
        exit_reason=ended.get("reason", "Error") if ended or finished else "",
        eviction=_eviction(status),
        annotations=meta.get("annotations", {}),
    )


def _eviction(status: Json) -> str:
    if status.get("reason") == "Evicted":
        return str(status.get("message") or "Evicted")
    for condition in status.get("conditions", ()):
        if condition["type"] == "DisruptionTarget" and condition["status"] == "True":
            return str(condition.get("message") or condition.get("reason", "Evicted"))
    return ""


def read_revisions(deployment: Json, replica_sets: Iterable[Json]) -> tuple[str, tuple[str, ...]]:
    """The current revision and all of them, matched by template as Kubernetes does."""
    current, revisions = "", []
    for body in sorted(replica_sets, key=lambda body: body["metadata"]["creationTimestamp"]):
        if not owned_by(body, deployment["metadata"]["uid"]):
            continue
        template = body["spec"]["template"]
        labels = dict(template["metadata"]["labels"])
        revisions.append(labels.pop(REVISION_LABEL, ""))
        unhashed = template | {"metadata": template["metadata"] | {"labels": labels}}
        if not current and unhashed == deployment["spec"]["template"]:
            current = revisions[-1]
    return current, tuple(revisions)


def replica_set_of(revision: str, replica_sets: Iterable[Json]) -> Json:
    found = (
        body for body in replica_sets if body["metadata"]["labels"].get(REVISION_LABEL) == revision
    )
    return next(found, {})


def owned_by(body: Json, uid: str) -> bool:
    return any(owner["uid"] == uid for owner in body["metadata"].get("ownerReferences", ()))
