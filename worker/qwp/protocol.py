"""What workers and the operator tell each other through Redis, and what both see there.

Releases run side by side in every rollout, so a field may be added, with a default, but never
renamed or given another meaning. Times are Unix seconds on Redis's clock, unless they say ms.
"""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from typing import Literal, NamedTuple, Self

import msgspec

# Sent in heartbeats. Raise it when the operator must treat older workers differently.
PROTOCOL_VERSION = 1

# What Kubernetes knows of a worker's death, for its jobs' errors.
DeathCause = Literal["", "out of memory", "evicted"]


class WorkerState(StrEnum):
    STARTING = "starting"
    WORKING = "working"
    STANDBY = "standby"  # the operator has marked its pod, so it takes no jobs
    DRAINING = "draining"
    UNKNOWN = "unknown"

    @classmethod
    def _missing_(cls, value: object) -> "WorkerState":
        """A later release may add a state. One such worker must not make a snapshot unreadable."""
        return cls.UNKNOWN


class WorkerInfo(msgspec.Struct, kw_only=True):
    """What a worker says about itself once, at its first heartbeat."""

    name: str = ""
    queues: tuple[str, ...] = ()  # none means every queue
    slots: int = 0
    protocol: int = 0
    unknown_settings: tuple[str, ...] = ()  # its QUEUE_* variables that this version does not read
    job_timeout: float = 0.0  # its --job-timeout; 0 from the first release, which does not say
    settings: dict[str, str | bool] = {}  # by name: the others that the operator must agree on
    fair_by: str = ""  # its --fair-by. A worker without one does not see tenants' lists.
    follows: bool = False  # it keeps jobs' records

    @property
    def is_first_release(self) -> bool:
        return not self.job_timeout

    def serves(self, queue: str) -> bool:
        if self.queues:
            return queue in self.queues
        return queue != self.settings.get("forward_unknown_to")


class Usage(msgspec.Struct):
    """What a pool's worker has done with its slots. Every figure counts from its start."""

    busy_seconds: float = 0.0  # slot-seconds, with the time so far of the jobs that are running
    running_seconds: float = 0.0  # that time so far, alone
    # Queue -> duration_bucket -> (runs that ended, in whatever way; the sum of their durations).
    # Queues beyond the first NAMED_QUEUES are counted together, under "".
    runs: dict[str, dict[int, tuple[int, float]]] = {}


NAMED_QUEUES = 32


def duration_bucket(seconds: float) -> int:
    """Each bucket holds durations twice as long as the one before, from a millisecond up."""
    return int(seconds * 1000).bit_length()


class Heartbeat(msgspec.Struct, kw_only=True):
    worker: str
    pool: str
    pod: str
    queues: tuple[str, ...]
    group: str  # the same for workers that serve the same queues
    state: WorkerState
    executors: list[int]  # those that may reserve jobs
    draining: Sequence[int]  # those that take no more
    lease_ms: int
    oom_kills: int = 0
    sorts: bool = False  # it has --fair-by, and is working


class HeartbeatReply(msgspec.Struct):
    now_ms: int
    restart: bool  # someone has asked this worker to restart
    standby: bool  # the operator has marked its pod
    suspects: int  # how many it has ever been handed
    keeper: bool  # it does the upkeep for its group
    lapsed: str  # for the keeper: a digest of the lapsed leases, empty if there are none
    scheduled_at: int = 0  # Unix ms: when a schedule was last added, if that was in its lifetime


class OwnerToken(NamedTuple):
    """Who reserved a job, and when. store/lua/lib/tokens.lua joins these fields with colons."""

    worker: str
    executor: int  # 0 is the supervisor, which holds suspects until each has a process
    call: int  # the executor numbers its calls to Redis
    reserved_at_ms: int
    position: int  # among the jobs that this call reserved; 0 if it must have the worker to itself

    @classmethod
    def parse(cls, text: str) -> Self:
        worker, *numbers = text.split(":")
        return cls(worker, *map(int, numbers))

    @property
    def awaits_isolation(self) -> bool:
        return self.executor == 0

    @property
    def exclusive(self) -> bool:
        return self.position == 0

    @property
    def reservation_order(self) -> tuple[int, int, int]:
        return self.reserved_at_ms, self.call, self.position


def reserved_at_ms(token: str) -> int:
    """One field of an OwnerToken, without the cost of parsing them all."""
    return int(token.split(":")[3])


class TenantsView(msgspec.Struct):
    """The jobs that workers with --fair-by have moved from `pending` to their tenants' lists."""

    field: str  # of the payload: it names the tenant
    jobs: int = 0
    # Of those, how many the tenants' limits would let start within a second: all, without limits.
    # Over 50 tenants it is estimated from a sample.
    startable: int = 0
    waiting: int = 0  # tenants that have such jobs
    limited: int = 0  # those of them that are at a limit
    # With a rate limit: one of them is under its limits, yet starts jobs well below that rate.
    starved: bool = False


class DueTicks(msgspec.Struct):
    """The part of a queue's `due` and `overdue` that comes from schedules."""

    count: int
    overdue: float  # seconds since the earliest should have been fired
    jobs_overdue: float  # what the queue's `overdue` would be without them


class QueueView(msgspec.Struct):
    pending: int = 0  # with those in tenants' lists
    processing: int = 0
    delayed: int = 0
    due: int = 0  # delayed jobs and schedules' ticks, due within the time that was asked about
    failed: int = 0
    exhausted: int = 0
    owned: int = 0
    orphaned: int = 0  # owned by a worker whose lease has lapsed
    paused: bool = False
    oldest_wait: float | None = 0.0  # in seconds; None if jobs are pending and it is unknown
    overdue: float = 0.0  # seconds since the most overdue delayed job or tick fell due
    requeue_due: bool = False  # there are failed jobs, and the next cycle of retries is due
    processed_total: int = 0
    failed_total: int = 0
    exhausted_total: int = 0
    trimmed_total: int = 0
    deleted_total: int = 0
    cancelled_total: int = 0  # a waiting job counts once a worker has reached and dropped it
    moved_on: int = 0  # in all: runs after which the job was retried, deferred or forwarded
    followed: int = 0  # its jobs that have a record, and batches that are still being pushed
    audit_due: bool = False  # it is time to check that those jobs are still there
    ticks: DueTicks | None = None  # while any is due
    tenants: TenantsView | None = None  # while a job is in a tenant's list, or holds its slot
    error: str | None = None  # why the queue cannot be read; then only `paused` is known

    @property
    def ownerless(self) -> int:
        """Entries of `processing` that belong to PHP workers, running or dead."""
        return max(self.processing - self.owned, 0)

    @property
    def longest_wait(self) -> float | None:
        """Of any job that could run, be it pending or overdue. None if that is unknown."""
        if self.error or self.oldest_wait is None:
            return None
        return max(self.oldest_wait, self.overdue)


class WorkerView(WorkerInfo, kw_only=True):
    pool: str = ""
    pod: str = ""
    state: WorkerState = WorkerState.UNKNOWN
    started_at: float = 0.0
    seen_at: float = 0.0
    active_at: float = 0.0  # when it last reserved or settled a job
    live: bool = False  # its lease has not lapsed
    restart_requested: bool = False
    held: int = 0  # the jobs that it owns
    oom_kills: int = 0  # its executors that the kernel has killed for lack of memory
    usage: Usage | None = None  # as of `seen_at`; the first release reports none


class Snapshot(msgspec.Struct):
    """Queues and workers at one instant."""

    now: float
    queues: dict[str, QueueView]
    workers: dict[str, WorkerView]

    def fair_by_fields(self, queue: str) -> Counter[str]:
        """The --fair-by of each worker that takes the queue's jobs; "" for one without it."""
        return Counter(
            worker.fair_by
            for worker in self.workers.values()
            if worker.live and worker.state == WorkerState.WORKING and worker.serves(queue)
        )

    def is_stranded(self, queue: str) -> bool:
        """Whether the queue has tenants' lists, and its workers all fail to see them."""
        return self.queues[queue].tenants is not None and set(self.fair_by_fields(queue)) == {""}
