"""What a pool's Events say."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from qwp_operator.policy.dead_workers import Suspect
from qwp_operator.policy.workload import Pod, Workload

ROLLOUT_STARTED = "RolloutStarted"


class Event(NamedTuple):
    reason: str
    message: str
    type: Literal["Normal", "Warning"] = "Normal"


def worker_died(died: Suspect) -> Event:
    message = f"Recovering the jobs of worker {died.worker.name}: {died.cause}."
    return Event("WorkerDied", message, "Warning")


def markers_set(workload: Workload, newly_marked: Collection[Pod]) -> list[Event]:
    """Only a rollout's markers are announced. A shrink has its ScaledDown."""
    old = [pod.name for pod in newly_marked if workload.revision not in ("", pod.revision)]
    message = f"Old workers will finish their jobs and take no more: {', '.join(old)}"
    return [Event("RestartMarkerSet", message)] if old else []


def rollout_started(revision: str) -> Event:
    return Event(ROLLOUT_STARTED, f"Rolling out revision {revision}.")


def rollout_complete(revision: str) -> Event:
    return Event("RolloutComplete", f"Only revision {revision} is left.")
