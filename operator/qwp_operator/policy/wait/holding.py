"""Which pods stay once no waiting job needs them.

A pod that is busy costs nothing extra, since its work must be done some time. So a pool shrinks
only for slots that have been idle, and only once they have cost about as much as a new start.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

from qwp_operator.policy.wait.timing import Timing

LEFT_TO_QUEUE = 0.25  # this much of a pod's work may be left over, to wait for a quieter moment
_SOON_AFTER = 120.0  # seconds: a pod that is needed again so soon was given up too early
_REGRET_FADES = 600.0
_TOLERABLE_REGRET = 8.0  # pods


class Use(NamedTuple):
    """What one look has found."""

    needed: int
    """The pods that the waiting jobs need."""
    busy_seconds: float
    """Slot-seconds since the last look."""
    running: int
    jobs_wait_for_a_slot: bool
    replicas: int
    slots_per_pod: int


class Holding(NamedTuple):
    size: int
    since: float
    """When the looks began."""
    busy: tuple[tuple[float, float], ...] = ()
    """(when, slot-seconds)."""
    taken_back: Mapping[int, float] = {}
    """Sizes that were given up too early, and when each was last needed."""
    given_up: float = 0.0
    """How many pods have lately been given up. The count fades with time."""
    regret: float = 0.0
    """Pods that had to be started again soon after."""
    slots_in_use: float = 0.0
    """On average, over `Timing.hold`."""


def track(before: Holding, use: Use, timing: Timing, elapsed: float, now: float) -> Holding:
    busy = (*(one for one in before.busy if now - one[0] < timing.hold), (now, use.busy_seconds))
    slots_in_use = sum(seconds for _, seconds in busy) / timing.hold
    seen_enough = now - before.since >= timing.hold
    in_use = before.size
    if seen_enough and not use.jobs_wait_for_a_slot:
        in_use = min(_pods_for(use.running, use), before.size)
    in_use = min(max(in_use, _pods_for(slots_in_use, use)), use.replicas)

    # Starting pods is a load on the cluster. The more often a pool has had to take back a size,
    # the longer it keeps that size after it was last needed.
    patience = timing.hold * min((before.regret / _TOLERABLE_REGRET) ** 2, 20)
    taken_back = {
        size: now if use.needed >= size else at
        for size, at in before.taken_back.items()
        if now - at < patience
    }
    size = max(use.needed, in_use, min(max(taken_back, default=0), use.replicas))

    given_up = before.given_up * math.exp(-elapsed / _SOON_AFTER) + max(before.size - size, 0)
    again = min(max(size - before.size, 0), given_up)
    if round(again):
        taken_back[before.size + round(again)] = now
    regret = before.regret * math.exp(-elapsed / _REGRET_FADES) + again
    return Holding(size, before.since, busy, taken_back, given_up - again, regret, slots_in_use)


def _pods_for(slots: float, use: Use) -> int:
    return math.ceil(slots / use.slots_per_pod - LEFT_TO_QUEUE)
