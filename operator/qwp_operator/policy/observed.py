"""What one pass knows about a pool: everything that `plan` may decide on."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from qwp.protocol import Snapshot, WorkerView
from qwp.schedules.declarations import Declared
from qwp_operator.policy.problems import Problem
from qwp_operator.policy.workload import Workload
from qwp_operator.spec import Json, Pool, Status


class Accepted(NamedTuple):
    manifest: Json
    result: Json
    """The Deployment that the API server made of it."""


class Rejected(NamedTuple):
    manifest: Json
    problem: Problem
    at: float


@dataclass(frozen=True)
class DeploymentView:
    body: Json | None = None
    """None while there is no Deployment."""
    workload: Workload = field(default_factory=Workload)
    replica_set: Json = field(default_factory=dict)
    """That of the current template, or {} while there is none."""
    accepted: Accepted | None = None
    """The latest manifest that this leader has applied."""
    rejected: Rejected | None = None
    """The latest that Kubernetes has refused since then."""
    replica_sets_refused: bool = False
    """A change to a ReplicaSet was lately refused, as when the operator lacks the right."""

    @property
    def strategy(self) -> Json:
        """The one in force, which lags the spec's while the Deployment cannot be written."""
        found: Json = (self.body or {}).get("spec", {}).get("strategy", {})
        return found


@dataclass(frozen=True)
class SecretsView:
    missing: Problem | None = None
    """A Secret without which pods could not start."""
    digest: str = ""
    tls_files: tuple[str, ...] = ()
    values: Collection[str] = field(default=(), repr=False)
    """To be kept out of status."""


class FollowedView(NamedTuple):
    """What is read besides the snapshot, and only while jobs are followed."""

    other_workers: Collection[WorkerView] = ()
    """Those outside the pool. Only some passes read them."""
    missing: Mapping[str, int] = {}
    """By queue: at least so many followed jobs have left it, and their records are still open."""


@dataclass(frozen=True)
class Observed:
    pool: Pool
    status: Status
    """As it was last written."""
    timestamp: str
    """The time of day, for conditions. Durations are measured with `now`, which never jumps."""
    deployment: DeploymentView
    snapshot: Snapshot | None
    """None while Redis cannot be read, for the reason in `redis_problem`."""
    redis_problem: Problem | None = None
    lessons: str = ""
    """What an earlier leader learnt for sizing the pool, as it was saved in Redis."""
    declared: Declared | None = None
    """The pool's schedules, as Redis had them when they were last read. None if unknown."""
    followed: FollowedView = field(default_factory=FollowedView)
    invalid_spec: Problem | None = None
    """What is wrong with the latest edit. `pool` is then the last spec that was good."""
    secrets: SecretsView = field(default_factory=SecretsView)
    overlaps: Mapping[str, str] = field(default_factory=dict)
    """Other pools on the same queues, each with one such queue."""

    @property
    def workload(self) -> Workload:
        return self.deployment.workload


@dataclass(frozen=True)
class Unmanaged:
    """A pool that the operator must leave alone. Its Secrets and its Redis are not read."""

    problem: Problem
    generation: int
    status: Status
    timestamp: str
