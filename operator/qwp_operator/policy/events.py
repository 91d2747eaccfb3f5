"""What a pool's Events say."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from qwp.protocol import WorkerView
from qwp_operator.policy.dead_workers import PresumedDead
from qwp_operator.policy.workload import Pod, Workload

ROLLOUT_STARTED = "RolloutStarted"


class Event(NamedTuple):
    reason: str
    message: str
    type: Literal["Normal", "Warning"] = "Normal"


def worker_died(died: PresumedDead) -> Event:
    message = f"Recovering the jobs of worker {died.worker.name}: {died.death.description}."
    return Event("WorkerDied", message, "Warning")


def executors_killed(workers: Collection[WorkerView]) -> Event:
    names = ", ".join(sorted(worker.name for worker in workers))
    message = (
        "A process that runs jobs was killed: out of memory. "
        f"Raise resources.limits.memory, or lower worker.concurrency. Workers: {names}"
    )
    return Event("OutOfMemory", message, "Warning")


def markers_set(workload: Workload, newly_marked: Collection[Pod], recreating: bool) -> list[Event]:
    """Only a rollout's markers are announced. A shrink has its ScaledDown."""
    known = workload.revision or recreating
    old = [pod.name for pod in newly_marked if known and pod.revision != workload.revision]
    message = f"Old workers will finish their jobs and take no more: {', '.join(old)}"
    return [Event("RestartMarkerSet", message)] if old else []


def tenants_merged(queue: str) -> Event:
    message = (
        f"No worker of queue {queue} takes turns by tenant, "
        "so its jobs went from the tenants' lists back to pending."
    )
    return Event("TenantsMerged", message)


def room_made(leaving: Collection[Pod]) -> Event:
    names = ", ".join(pod.name for pod in leaving)
    return Event("RoomMade", f"There is no room for a new pod, so old ones go first: {names}")


def recreation_started() -> Event:
    return Event(ROLLOUT_STARTED, "Old pods will finish their jobs and go before new ones start.")


def rollout_started(revision: str) -> Event:
    return Event(ROLLOUT_STARTED, f"Rolling out revision {revision}.")


def rollout_complete(revision: str) -> Event:
    return Event("RolloutComplete", f"Only revision {revision} is left.")
