"""How many pods a pool should have, and why."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from qwp_operator.policy.demand import Demand
from qwp_operator.spec import Scaling, Spec

FALLBACK_AFTER = 15  # seconds: longer than a Redis restart or a Sentinel failover


@dataclass(frozen=True)
class SizingInput:
    replicas: int
    demand: Demand | None
    """None while Redis cannot be read."""
    rolling: bool = False
    """Pods of an earlier revision are still working."""
    unproven: bool = False
    """The current revision has never had a ready pod."""


@dataclass(frozen=True)
class SizeHistory:
    peaks: tuple[tuple[float, int], ...] | None = None
    """(when, size wanted), largest and oldest first. None before the first decision."""
    unreadable_since: float | None = None


@dataclass(frozen=True)
class Decision:
    replicas: int
    code: str
    reason: str
    history: SizeHistory
    capped: bool = False
    """The work calls for more than maxReplicas."""


class _Size(NamedTuple):
    replicas: int
    code: str
    reason: str


def decide(spec: Spec, given: SizingInput, history: SizeHistory, now: float) -> Decision:
    scaling, current, demand = spec.scaling, given.replicas, given.demand
    unreadable_since = None
    if demand is None:
        unreadable_since = now if history.unreadable_since is None else history.unreadable_since

    if fixed := _set_by_user(spec):
        return Decision(*fixed, SizeHistory(((now, fixed.replicas),), unreadable_since))

    if demand is not None:
        size = _for_demand(scaling, demand, current)
    else:
        # A pod that only tries out a revision is no sign of work, and earns no scale-down delay.
        only_trying = given.unproven and not given.rolling and current == 1
        size = _for_outage(scaling, 0 if only_trying else current, now - (unreadable_since or 0))
    capped = demand is not None and size.replicas > scaling.max_replicas
    if size.replicas > scaling.max_replicas:
        reason = f"{size.reason}, but maxReplicas is {scaling.max_replicas}"
        size = _Size(scaling.max_replicas, "AtMaximum", reason)
    elif size.replicas < scaling.min_replicas:
        size = _Size(scaling.min_replicas, "AtMinimum", f"minReplicas is {scaling.min_replicas}")

    # A new operator does not know what was wanted lately, so it assumes the present size.
    earlier = ((now, current),) if history.peaks is None else history.peaks
    peaks = (
        *(
            (when, wanted)
            for when, wanted in earlier
            if wanted > size.replicas and now - when < scaling.scale_down_delay_seconds
        ),
        (now, size.replicas),
    )
    delay = scaling.scale_down_delay_seconds
    floors = [
        _Size(peaks[0][1], "ScaleDownDelay", f"This size was needed within the last {delay} s"),
        _Size(int(given.unproven), "NewRevision", "One pod is trying out the new revision"),
        _Size(
            current if given.rolling or given.unproven else 0,
            "RollingOut",
            "The pool does not shrink during a rollout",
        ),
    ]
    for floor in floors:
        if min(floor.replicas, scaling.max_replicas) > size.replicas:
            size = floor._replace(replicas=min(floor.replicas, scaling.max_replicas))
    return Decision(
        size.replicas, size.code, f"{size.reason}.", SizeHistory(peaks, unreadable_since), capped
    )


def _set_by_user(spec: Spec) -> _Size | None:
    if not spec.enabled:
        return _Size(0, "Disabled", "The pool is disabled; its jobs stay in Redis.")
    if spec.replicas is not None:
        return _Size(spec.replicas, "Pinned", f"spec.replicas pins the size at {spec.replicas}.")
    return None


def _for_outage(scaling: Scaling, current: int, seconds: float) -> _Size:
    fallback = scaling.fallback_replicas
    if seconds >= FALLBACK_AFTER and fallback >= max(current, 1):
        return _Size(
            fallback, "Fallback", f"Redis cannot be read and fallbackReplicas is {fallback}"
        )
    return _Size(current, "RedisUnreadable", "Redis cannot be read, so the pool keeps its size")


def _for_demand(scaling: Scaling, demand: Demand, current: int) -> _Size:
    target = scaling.target_pending_per_replica
    for_backlog = math.ceil(demand.runnable / target)
    busy = min(demand.busy, current)  # a rollout's surge pods are busy too, but are not replicas
    jobs = _count(demand.runnable, "runnable job")
    if demand.rate_limited:
        jobs += " a second (the rate limit)"
    if for_backlog and busy and demand.waited and demand.waited >= scaling.max_wait_seconds:
        return _Size(
            busy + for_backlog,
            "JobsWaiting",
            f"Jobs have waited over {scaling.max_wait_seconds} s, so {_count(busy, 'busy pod')} "
            f"and {for_backlog} more for {jobs} are needed",
        )
    if for_backlog and for_backlog >= busy:
        need = "needs" if demand.runnable == 1 else "need"
        code = "RateLimited" if demand.rate_limited else "Backlog"
        pods = _count(for_backlog, "pod")
        return _Size(for_backlog, code, f"{jobs} {need} {pods} at {target} per pod")
    if busy:
        return _Size(busy, "Busy", f"Jobs are running on {_count(busy, 'pod')}")
    if demand.active:
        return _Size(1, "KeepingUp", "Workers are taking jobs as fast as they arrive")
    if demand.paused:
        return _Size(0, "Paused", "The only waiting jobs are in paused queues")
    return _Size(0, "Idle", "No job is runnable")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
