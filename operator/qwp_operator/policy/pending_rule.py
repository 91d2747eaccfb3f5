"""The size of a pool without a target wait: one pod for so many runnable jobs."""

import math

from qwp_operator.policy.demand import Demand
from qwp_operator.policy.durations import Durations
from qwp_operator.policy.need import Size, count
from qwp_operator.spec import Scaling

KEEPING_UP = Size(1, "KeepingUp", "Workers are taking jobs as fast as they arrive")


def worth_of_due(jobs: int, durations: Durations, slots: int, scaling: Scaling) -> int:
    """How many pending jobs these delayed ones count as: fewer, if they are known to be quick.

    Pending jobs that are quick are gone by the next look. Delayed ones are seen in every look.
    """
    if not durations.runs:
        return jobs
    seconds = max(scaling.max_wait_seconds, 1)
    pods = jobs * durations.mean(seconds) / seconds / slots
    return min(math.ceil(pods * scaling.target_pending_per_replica), jobs)


def size_for(scaling: Scaling, demand: Demand, current: int) -> Size:
    target = scaling.target_pending_per_replica
    for_backlog = math.ceil(demand.runnable / target)
    busy = min(demand.busy, current)  # a rollout's surge pods are busy too, but are not replicas
    jobs = count(demand.runnable, "runnable job")
    if demand.rate_limited:
        jobs += " a second (the rate limit)"
    if for_backlog and busy and demand.waited and demand.waited >= scaling.max_wait_seconds:
        return Size(
            busy + for_backlog,
            "JobsWaiting",
            f"Jobs have waited over {scaling.max_wait_seconds} s, so {count(busy, 'busy pod')} "
            f"and {for_backlog} more for {jobs} are needed",
        )
    if for_backlog and for_backlog >= busy:
        need = "needs" if demand.runnable == 1 else "need"
        code = "RateLimited" if demand.rate_limited else "Backlog"
        pods = count(for_backlog, "pod")
        return Size(for_backlog, code, f"{jobs} {need} {pods} at {target} per pod")
    if busy:
        code = "TenantLimited" if demand.held_back else "Busy"
        return Size(busy, code, f"The running jobs take {count(busy, 'pod')}")
    return KEEPING_UP if demand.active and not demand.held_back else without_work(demand)


def without_work(demand: Demand) -> Size:
    if demand.held_back:
        return Size(1, "TenantLimited", "One pod starts jobs as their tenants' limits allow")
    if demand.has_tenants_jobs:
        reason = "Jobs are waiting or due soon, so one pod runs until it is known what they need"
        return Size(1, "Sorting", reason)
    if demand.paused:
        return Size(0, "Paused", "The only waiting jobs are in paused queues")
    return Size(0, "Idle", "No job is runnable")
