"""How many pods a pool should have, and why: what its work needs, within bounds and holds."""

from dataclasses import dataclass

from qwp_operator.policy.need import Need, Size, count
from qwp_operator.policy.problems import Problem
from qwp_operator.spec import Scaling, Spec

FALLBACK_AFTER = 15  # seconds: longer than a Redis restart or a Sentinel failover


@dataclass(frozen=True)
class SizingInput:
    replicas: int
    need: Need | None
    """None while Redis cannot be read."""
    rolling: bool = False
    """Pods of an earlier revision are still working, and are being replaced."""
    unproven: bool = False
    """The current revision has never had a ready pod."""
    window: Size | None = None
    """The highest minimum among the open `scaling.windows`."""
    ready: int = 0
    stuck: int = 0
    """Stuck pods in whose place another might start."""
    failing: bool = False
    """The current revision is getting nowhere, so there is no end of a rollout to wait for."""
    declaring: bool = False
    """Redis's record of the schedules in the pool's code is missing or out of date."""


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
    obstacle: Problem | None = None
    """What else keeps the pool from its target wait."""
    set_by_user: bool = False


def decide(spec: Spec, given: SizingInput, history: SizeHistory, now: float) -> Decision:
    scaling, current, need = spec.scaling, given.replicas, given.need
    unreadable_since = None
    if need is None:
        unreadable_since = now if history.unreadable_since is None else history.unreadable_since

    if fixed := _set_by_user(spec):
        history = SizeHistory(((now, fixed.replicas),), unreadable_since)
        return Decision(*fixed, history, obstacle=_pinned_too_low(spec, need), set_by_user=True)

    if need is not None:
        size = need.size
    else:
        # A pod that only tries out a revision is no sign of work, and earns no scale-down delay.
        only_trying = given.unproven and not given.rolling and current == 1
        size = _for_outage(scaling, 0 if only_trying else current, now - (unreadable_since or 0))
    capped = need is not None and size.replicas > scaling.max_replicas
    if size.replicas > scaling.max_replicas:
        reason = f"{size.reason}, but maxReplicas is {scaling.max_replicas}"
        size = Size(scaling.max_replicas, "AtMaximum", reason)
    elif size.replicas < scaling.min_replicas:
        size = Size(scaling.min_replicas, "AtMinimum", f"minReplicas is {scaling.min_replicas}")

    # A new operator does not know what was wanted lately, so it assumes the present size.
    delay = scaling.scale_down_delay_seconds if need is None else need.scale_down_delay
    earlier = ((now, current),) if history.peaks is None else history.peaks
    peaks = (
        *(
            (when, wanted)
            for when, wanted in earlier
            if wanted > size.replicas and now - when < delay
        ),
        (now, size.replicas),
    )
    floors = [
        *([given.window] if given.window else []),
        *_with_replacements(size, given),
        Size(peaks[0][1], "ScaleDownDelay", f"This size was needed within the last {delay} s"),
        Size(int(given.unproven), "NewRevision", "One pod is trying out the new revision"),
        Size(int(given.declaring), "Declaring", "One pod is declaring the code's schedules anew"),
        Size(
            current if (given.rolling or given.unproven) and not given.failing else 0,
            "RollingOut",
            "The pool does not shrink during a rollout",
        ),
    ]
    for floor in floors:
        if min(floor.replicas, scaling.max_replicas) > size.replicas:
            size = floor._replace(replicas=min(floor.replicas, scaling.max_replicas))
    history, obstacle = SizeHistory(peaks, unreadable_since), need.obstacle if need else None
    return Decision(size.replicas, size.code, f"{size.reason}.", history, capped, obstacle)


def _with_replacements(wanted: Size, given: SizingInput) -> list[Size]:
    if given.window and given.window.replicas > wanted.replicas:
        wanted = given.window
    if not given.stuck or given.need is None or given.ready >= wanted.replicas:
        return []
    # Replacements may get stuck too. Only pods that work are evidence that more of them will.
    extra = min(given.stuck, max(given.ready, 1))
    reason = f"{wanted.reason}, with {extra} more because of {count(given.stuck, 'stuck pod')}"
    return [Size(wanted.replicas + extra, "ReplacingStuck", reason)]


def _set_by_user(spec: Spec) -> Size | None:
    if not spec.enabled:
        return Size(0, "Disabled", "The pool is disabled; its jobs stay in Redis.")
    if spec.replicas is not None:
        return Size(spec.replicas, "Pinned", f"spec.replicas pins the size at {spec.replicas}.")
    return None


def _pinned_too_low(spec: Spec, need: Need | None) -> Problem | None:
    if not (spec.enabled and spec.scaling.target_wait_seconds and need):
        return None
    if need.size.code != "TargetWait" or need.size.replicas <= (spec.replicas or 0):
        return None
    return Problem("Pinned", f"{need.size.reason}, but spec.replicas is {spec.replicas}.")


def _for_outage(scaling: Scaling, current: int, seconds: float) -> Size:
    fallback = scaling.fallback_replicas
    if seconds >= FALLBACK_AFTER and fallback >= max(current, 1):
        return Size(
            fallback, "Fallback", f"Redis cannot be read and fallbackReplicas is {fallback}"
        )
    return Size(current, "RedisUnreadable", "Redis cannot be read, so the pool keeps its size")
