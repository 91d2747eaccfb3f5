"""A Deployment's ReplicaSets, and the changes that we make to them when a rollout needs help."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from qwp_operator.cron import unix_time
from qwp_operator.spec import Json

REVISION_LABEL = "pod-template-hash"
MADE_ROOM = "qwp.dev/made-room"
RETRIED_AT = "qwp.dev/retried-at"


class RoomMade(NamedTuple):
    """Written with the change that gives up a pod, so that a new leader gives up no second one."""

    rollout: int
    ready: int
    """How many new pods were ready then."""
    at: float

    def __str__(self) -> str:
        return f"{self.rollout} {self.ready} {self.at:.0f}"


@dataclass(frozen=True)
class ReplicaSet:
    name: str
    revision: str
    replicas: int
    rollout: int = 0
    """Kubernetes's number for the latest rollout to it. A rollback gets a new one."""
    sized_for: int = 0
    """The Deployment's size when Kubernetes last shared that out."""
    room_made: RoomMade | None = None
    retried_at: float = 0


@dataclass(frozen=True)
class ReplicaSetChange:
    name: str
    replicas: int | None = None
    annotations: Mapping[str, str] = field(default_factory=dict)


def read_replica_set(body: Json) -> ReplicaSet:
    meta = body["metadata"]
    notes = meta.get("annotations", {})
    room_made, retried_at = None, 0.0
    with contextlib.suppress(TypeError, ValueError):
        room_made = RoomMade(*map(int, notes.get(MADE_ROOM, "").split()))
    with contextlib.suppress(ValueError):
        retried_at = unix_time(notes.get(RETRIED_AT, ""))
    return ReplicaSet(
        name=meta["name"],
        revision=meta["labels"].get(REVISION_LABEL, ""),
        replicas=body["spec"]["replicas"],
        rollout=int(notes.get("deployment.kubernetes.io/revision", 0)),
        sized_for=int(notes.get("deployment.kubernetes.io/desired-replicas", 0)),
        room_made=room_made,
        retried_at=retried_at,
    )
