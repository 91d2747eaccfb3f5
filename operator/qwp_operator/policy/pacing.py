"""When the next pass over a pool is due, unless a watch or the idle poller wakes it sooner."""

from typing import NamedTuple

from qwp_operator.policy.demand import Demand

IDLE_POLL_SECONDS = 0.25
SOONEST_SECONDS = 0.2  # starting pods send events in bursts
_ACTIVE_SECONDS = 1.0
RESTING_SECONDS = 5.0
_RESTING_PASSES_A_SECOND = 100  # at most, of all resting pools together


class NextPass(NamedTuple):
    seconds: float
    idle: bool = False
    """The idle poller should watch the pool's queues meanwhile."""


def next_pass(demand: Demand | None, has_pods: bool, unfinished: bool) -> NextPass:
    """`unfinished` means that something is left to write: the Deployment, or the status."""
    if demand is None or demand.runnable or demand.has_tenants_jobs:
        return NextPass(_ACTIVE_SECONDS)
    return NextPass(_ACTIVE_SECONDS if has_pods or unfinished else RESTING_SECONDS, idle=True)


def pause_among(idle_pools: int, seconds: float) -> float:
    """Many idle pools rest for longer, so that the cost of their passes stops growing."""
    if seconds < RESTING_SECONDS:
        return seconds
    return max(seconds, idle_pools / _RESTING_PASSES_A_SECOND)
