"""The pods that tenants with long lists could fill, as far as their limits allow.

Only a tenant's next few jobs are startable. Those may all start in time while thousands behind them
are late, so the deadlines alone would keep a pool too small.
"""

import math
from collections.abc import Mapping

from qwp_operator.policy.demand import Demand
from qwp_operator.policy.usage import UsageHistory
from qwp_operator.policy.wait import holding
from qwp_operator.policy.wait.growth import Capacity
from qwp_operator.policy.wait.timing import Timing


def pods_to_fill(
    demand: Demand,
    waiting_since: Mapping[str, float],
    usage: UsageHistory,
    capacity: Capacity,
    timing: Timing,
    now: float,
) -> int:
    """The long lists may all belong to tenants at their limit, so the pool at most doubles."""
    short = {
        name: queue
        for name, queue in demand.limited.items()
        if queue.held_back and now - waiting_since.get(name, now) >= timing.aim / 4
    }
    if not short:
        return 0
    running = sum(worker.held for worker in capacity.workers)
    allowed = running + sum(queue.slots_wanted for queue in short.values())
    work = sum(
        (queue.startable + queue.held_back) * usage.durations_in(name).mean(timing.aim)
        for name, queue in short.items()
    )
    # Rounded as for holding, or a pod would be added and given up again and again.
    pods = math.ceil(
        min(allowed, work / timing.aim) / capacity.slots_per_pod - holding.LEFT_TO_QUEUE
    )
    return min(pods, 2 * len(capacity.workers))
