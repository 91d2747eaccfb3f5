"""The size of a pool with a target wait, and the sentence that explains it."""

from qwp_operator.policy import pending_rule
from qwp_operator.policy.demand import Demand
from qwp_operator.policy.need import Need, Size, count
from qwp_operator.policy.problems import Problem
from qwp_operator.policy.wait import warm_pods
from qwp_operator.policy.wait.saturation import Ceiling
from qwp_operator.policy.wait.state import WaitState
from qwp_operator.policy.wait.timing import Timing


def need(state: WaitState, demand: Demand, now: float) -> Need:
    timing = state.timing
    assert timing
    if ceiling := state.saturated.ceiling:
        cause = _saturated(ceiling)
        size = _size(state, timing, demand, now)
        if size.replicas >= ceiling.pods:
            return Need(
                Size(ceiling.pods, "Saturated", cause), 0, Problem("Saturated", f"{cause}.")
            )
    return Need(_size(state, timing, demand, now), 0, _slow_start(state, timing, now))


def _size(state: WaitState, timing: Timing, demand: Demand, now: float) -> Size:
    """The first of the largest sizes that are called for."""
    sizes = [pending_rule.without_work(demand)]
    if state.needed:
        sizes.append(_for_waiting_jobs(state, timing, demand))
    if state.held:
        sizes.append(_for_recent_work(state, timing, state.held.size, state.held.slots_in_use))
    if now - state.worked_at < timing.hold:
        sizes.append(Size(1, "KeepingUp", f"A job has run in the last {_seconds(timing.hold)}"))
    if warm := warm_pods.pods_to_keep(state.warm_peaks, timing, now):
        reason = (
            f"Recent jobs needed {count(warm, 'pod')}, kept ready since a pod takes "
            f"{_seconds(timing.start)} to start and the target is {_seconds(timing.target)}"
        )
        sizes.append(Size(warm, "KeepingWarm", reason))
    size = max(sizes, key=lambda size: size.replicas)
    return size._replace(code="TenantLimited") if size.code == "Busy" and demand.held_back else size


def _for_waiting_jobs(state: WaitState, timing: Timing, demand: Demand) -> Size:
    work = state.work
    if work is None:
        reason = f"One pod is finding out how long jobs take, with {demand.runnable:,} runnable"
        return Size(state.needed, "TargetWait", reason)
    each, pods = _seconds(work.length.mean), _pods(state.needed, state)
    if state.filling:
        reason = f"Tenants with long backlogs are under their limits, and can fill {pods}"
        return Size(state.needed, "TargetWait", reason)
    rate = f"{sum(queue.rate for queue in work.queues.values()):,.3g} jobs a second"
    jobs = round(sum(queue.jobs for queue in work.queues.values()))
    if state.histories.held_back and not state.histories.any_wait_for_a_pod:
        reason = f"The rate limit allows {rate} of {each}, which take {pods}"
        return Size(state.needed, "RateLimited", reason)
    waiting = count(jobs, "waiting job") if jobs else rate
    reason = (
        f"Starting {waiting} of {each} within {_seconds(timing.target)} takes {pods}, "
        f"given {_seconds(timing.start)} to start a pod"
    )
    return Size(state.needed, "TargetWait", reason)


def _for_recent_work(state: WaitState, timing: Timing, size: int, slots_in_use: float) -> Size:
    pods = _pods(size, state)
    if state.histories.any_wait_for_a_pod:
        waited, target = _seconds(state.longest_wait), _seconds(timing.target)
        reason = f"The longest wait is {waited} against a target of {target}, on {pods}"
        return Size(size, "TargetWait", reason)
    reason = f"Jobs have used {slots_in_use:,.1f} slots over the last {_seconds(timing.hold)}"
    if slots_in_use > (size - 1) * state.slots_per_pod:
        return Size(size, "Busy", f"{reason}, which takes {pods}")
    if state.running > (size - 1) * state.slots_per_pod:
        return Size(
            size, "Busy", f"The running jobs use {count(state.running, 'slot')}, which takes {pods}"
        )
    return Size(size, "KeepingWarm", f"{reason}, but needed {pods} a short while ago")


def _saturated(ceiling: Ceiling) -> str:
    pods, throughput, slowdown = ceiling.evidence
    return (
        f"More than {count(ceiling.pods, 'pod')} would not help: on {pods:,} pods "
        f"jobs took {slowdown:,.1f} times as long, and only {throughput:,.1f} ended a second"
    )


def _slow_start(state: WaitState, timing: Timing, now: float) -> Problem | None:
    if state.pod_starts.seconds:
        on_time, late = state.recent_job_starts
        missing = timing.starts_too_slowly and late >= 0.5 and late > 0.05 * (on_time + late)
        if not (missing or (timing.start >= timing.target and not state.working_pods)):
            return None
        takes = _seconds(timing.start)
    elif state.pod_starts.longest_under_way(now) > timing.target and state.needed:
        takes = f"over {_seconds(timing.target)}"
    else:
        return None
    message = (
        f"A pod takes {takes} to start, so jobs that need a new one miss "
        f"the target of {_seconds(timing.target)}. Raise minReplicas or the target."
    )
    return Problem("SlowStart", message)


def _pods(number: int, state: WaitState) -> str:
    return f"{count(number, 'pod')} of {count(state.slots_per_pod, 'slot')}"


def _seconds(seconds: float) -> str:
    if seconds < 1e-4:
        return "under 0.1 ms"
    if seconds < 0.1:
        return f"{seconds * 1000:.2g} ms" if seconds < 0.01 else f"{seconds * 1000:.0f} ms"
    return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:,.0f} s"
