"""Sharing a worker's slots and memory between its executors, and which to start next. Pure.

A worker has `processes` executors that take jobs. Beside them run those that are draining, and one
for each suspect that is being run alone. Together they never use more than the worker's slots.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

MAX_EXTRA_DRAINING = 4
MAX_ISOLATED = 4

Role = Literal["taking", "draining", "isolated", "exclusive"]
NextStep = Literal["start", "isolate", "drain one", "drain all"]


class Occupancy(NamedTuple):
    """One executor that has not ended."""

    role: Role
    ready: bool = True
    limit: int = 0  # how many jobs it has been allowed to run
    claimed: int = 0  # how many it runs


class Demand(NamedTuple):
    processes: int
    concurrency: int
    suspects: int = 0  # that wait for an executor
    exclusive: bool = False  # one of them needs the worker to itself

    @property
    def slots(self) -> int:
        return self.processes * self.concurrency


def slot_limits(executors: Sequence[Occupancy], demand: Demand) -> list[int]:
    """Each executor's next limit.

    A limit falls at once, but its executor may have just read the old one. So those slots can go
    to another only in the next call.
    """
    wanted = [_slots_wanted(each, demand) for each in executors]
    taking = [index for index, each in enumerate(executors) if each.role == "taking"]
    used = sum(each.claimed for each in executors if each.role == "draining")
    # A suspect that waits for an executor uses no slot. But once more wait than the worker has
    # slots, each further one costs it a slot, so that it does not hoard the queue's jobs.
    excess = used + sum(wanted) + max(demand.suspects - demand.slots, 0) - demand.slots
    while excess > 0 and (givers := [index for index in taking if wanted[index]]):
        giver = max(givers, key=lambda index: wanted[index] - executors[index].claimed)
        wanted[giver] -= 1
        excess -= 1

    free = demand.slots - sum(max(each.limit, each.claimed) for each in executors)
    limits = [0] * len(executors)
    # Free slots go to suspects first, and then to the executors that take jobs.
    for index in sorted(range(len(executors)), key=lambda index: index in taking):
        has = max(executors[index].limit, executors[index].claimed)
        limits[index] = min(wanted[index], has + max(free, 0))
        free -= max(limits[index] - has, 0)
    return limits


def _slots_wanted(executor: Occupancy, demand: Demand) -> int:
    if executor.role == "taking":
        return demand.concurrency
    return 1 if executor.role != "draining" and executor.ready else 0


def next_step(
    executors: Sequence[Occupancy], demand: Demand, has_memory: Callable[[], bool]
) -> NextStep | None:
    """`has_memory` says whether the container has room for one more executor."""
    roles = [each.role for each in executors]
    taking, draining = roles.count("taking"), roles.count("draining")
    isolated = roles.count("isolated")
    if demand.exclusive or "exclusive" in roles:
        if taking:
            return "drain all"
        return None if executors else "isolate"

    unused = demand.slots - sum(each.claimed for each in executors if each.role == "draining")
    replace = (
        taking < demand.processes
        and taking + draining < demand.processes + MAX_EXTRA_DRAINING
        and unused > taking * demand.concurrency
    )
    isolate = demand.suspects > 0 and isolated < min(MAX_ISOLATED, demand.slots)
    if not (replace or isolate):
        return None
    if len(executors) < demand.processes or has_memory():
        return "isolate" if isolate and not (replace and isolated) else "start"
    return "drain one" if isolate and not isolated and not draining else None
