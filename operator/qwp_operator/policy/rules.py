"""The pods that a pool's work needs, by the rule that its spec chooses."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from qwp.protocol import Snapshot
from qwp_operator.policy import demand, pending_rule, tenants, usage
from qwp_operator.policy.demand import Demand, DemandHistory
from qwp_operator.policy.durations import Durations
from qwp_operator.policy.need import Need
from qwp_operator.policy.observed import Observed
from qwp_operator.policy.problems import Problem
from qwp_operator.policy.usage import UsageHistory
from qwp_operator.policy.wait import lessons, rule, state
from qwp_operator.policy.wait.lessons import Lessons
from qwp_operator.policy.wait.start_up import StartUp
from qwp_operator.policy.wait.state import WaitState

_SAVE_EVERY = 5.0  # seconds
_TOO_OLD = Problem(
    "WorkerTooOld",
    "The workers do not report how long jobs take, so the pool is sized by "
    "targetPendingPerReplica and not for targetWaitSeconds. Rebuild the image on a newer worker.",
)


@dataclass(frozen=True)
class RuleHistory:
    demand_seen: DemandHistory = field(default_factory=DemandHistory)
    usage_seen: UsageHistory = field(default_factory=UsageHistory)
    wait: WaitState | None = None
    """None for a pool without a target wait."""
    silent_revision: str = ""
    saved: Lessons = field(default_factory=Lessons)
    saved_at: float = -math.inf


class Assessment(NamedTuple):
    history: RuleHistory
    demand: Demand | None = None
    """None, like `need`, while Redis cannot be read."""
    need: Need | None = None
    lessons: str = ""
    """What has been learnt, if it is time to save that in Redis."""


def assess(observed: Observed, history: RuleHistory, now: float) -> Assessment:
    pool, snapshot, scaling = observed.pool, observed.snapshot, observed.pool.spec.scaling
    if snapshot is None:
        return Assessment(replace(history, wait=history.wait and history.wait.after_a_gap()))
    if scaling.target_wait_seconds and history.wait is None:
        history = _with_lessons(history, lessons.decode(observed.lessons))

    slots = pool.settings.processes * pool.settings.concurrency

    def worth_of_due(queue: str, jobs: int) -> int:
        durations = history.usage_seen.durations_in(queue)
        return pending_rule.worth_of_due(jobs, durations, slots, scaling)

    pods = observed.workload.active
    limited = tenants.limited_queues(observed, history.usage_seen)
    if scaling.target_wait_seconds:
        snapshot = tenants.for_target_wait(snapshot, limited)
    else:
        per_pod = scaling.target_pending_per_replica
        snapshot = tenants.for_pending_length(snapshot, limited, slots, per_pod)
    work, demand_seen = demand.measure(
        snapshot, pool.settings, pods, history.demand_seen, now, worth_of_due
    )
    if limited:
        observed, work = replace(observed, snapshot=snapshot), replace(work, limited=limited)
    backlogged = history.demand_seen.backlogged and demand_seen.backlogged
    progress, usage_seen = usage.track(history.usage_seen, snapshot.workers, backlogged)
    size = pending_rule.size_for(scaling, work, observed.workload.replicas)
    need = Need(size, scaling.scale_down_delay_seconds)
    if history.wait is None or not scaling.target_wait_seconds:
        return Assessment(RuleHistory(demand_seen, usage_seen), work, need)

    wait = state.advance(history.wait, observed, work, demand_seen, usage_seen, progress, now)
    any_silent, silent_revision = _silence(observed, snapshot, history.silent_revision)
    if any_silent:
        reason = f"{size.reason} (the workers are too old for targetWaitSeconds)"
        need = need._replace(size=size._replace(reason=reason), obstacle=_TOO_OLD)
        wait = replace(wait, held=None)
    else:
        need = rule.need(wait, work, now)
    history = replace(
        history,
        demand_seen=demand_seen,
        usage_seen=usage_seen,
        wait=wait,
        silent_revision=silent_revision,
    )
    if (
        now - history.saved_at >= _SAVE_EVERY
        and (learnt := _lessons(history, wait)) != history.saved
    ):
        history = replace(history, saved=learnt, saved_at=now)
        return Assessment(history, work, need, lessons.encode(learnt))
    return Assessment(history, work, need)


def _silence(observed: Observed, snapshot: Snapshot, silent_revision: str) -> tuple[bool, str]:
    """Whether some of the pool's workers report no usage, and the last revision known not to."""
    workload = observed.workload
    silent = {w.pod for w in snapshot.workers.values() if w.live and w.usage is None}
    if any(pod.uid in silent for pod in workload.new):
        silent_revision = workload.revision
    known = bool(silent_revision) and silent_revision == workload.revision
    return known or any(pod.uid in silent for pod in workload.active), silent_revision


def _with_lessons(history: RuleHistory, saved: Lessons) -> RuleHistory:
    durations = {queue: Durations(buckets) for queue, buckets in saved.durations.items()}
    return replace(
        history,
        usage_seen=replace(
            history.usage_seen, durations={**durations, **history.usage_seen.durations}
        ),
        wait=WaitState(StartUp(saved.start_seconds), saved.slots_per_pod),
        silent_revision=saved.silent_revision,
        saved=saved,
    )


def _lessons(history: RuleHistory, wait: WaitState) -> Lessons:
    durations = {queue: dict(each.buckets) for queue, each in history.usage_seen.durations.items()}
    return Lessons(durations, wait.pod_starts.seconds, wait.slots_per_pod, history.silent_revision)
