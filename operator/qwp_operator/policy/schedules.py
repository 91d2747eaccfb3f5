"""What the operator changes in a pool's schedules, and when a pod must declare the code's."""

from dataclasses import dataclass
from typing import NamedTuple

from qwp.protocol import Snapshot, WorkerState
from qwp.schedules import Schedule
from qwp_operator.policy.observed import Observed
from qwp_operator.spec import Status

_NOTICED_WITHIN = 10.0  # seconds: a worker declares every 5 s, and we read that every 4 s


class StaleSchedules(NamedTuple):
    """Redis's copy of the code's schedules may be out of date, until a worker declares them."""

    revision: str
    lost: bool
    """Redis has none, though the code had some. Otherwise it has those of an old pod."""
    since: float
    """From then on, a worker of this revision has been able to declare them."""
    settled: bool = False
    """A worker has had time to declare them and has changed nothing, so Redis is right."""


@dataclass(frozen=True)
class SchedulePlan:
    spec: tuple[Schedule, ...] | None = None
    """The spec's schedules, unless Redis is known to have just these."""
    remove_code: bool = False
    in_code: int = 0
    """How many the pool's code declares. The status keeps it, in case Redis loses them."""
    stale: StaleSchedules | None = None

    @property
    def needs_pod(self) -> bool:
        return self.stale is not None and not self.stale.settled


def are_expected(status: Status, snapshot: Snapshot) -> bool:
    """Whether there is a sign of schedules that Redis did not have at the last look."""
    return bool(status.code_schedules) or any(view.ticks for view in snapshot.queues.values())


def plan(observed: Observed, stale: StaleSchedules | None, now: float) -> SchedulePlan:
    declared, wanted, workload = observed.declared, observed.pool.schedules, observed.workload
    before = observed.status.code_schedules or 0
    if observed.snapshot is None:
        return SchedulePlan(in_code=before)
    if declared is None:  # if Redis refuses to read them, the write's error will say why
        return SchedulePlan(wanted or None, in_code=before)

    same_side = not wanted or declared.spec_push_side == observed.pool.settings.push_side
    spec = None if declared.spec == wanted and same_side else wanted
    live = [worker for worker in observed.snapshot.workers.values() if worker.live]
    active, ready = {p.uid for p in workload.active}, {p.uid for p in workload.new if p.ready}
    workers = [worker for worker in live if worker.pod in active]
    # Later workers drop an earlier revision's schedules themselves. These know of none.
    rolled_back = any(w.pod in ready for w in workers) and all(w.is_first_release for w in workers)
    if declared.code and rolled_back:
        return SchedulePlan(spec, remove_code=True)

    in_code = len({each for revision in declared.code for each in revision.schedules})
    lost = bool(before and not in_code)
    # A pool with no work would otherwise stop its new worker before that sees the old one go.
    old = {p.uid for p in workload.pods if p.revision != workload.revision and not p.finished}
    if not (lost or any(revision.pod in old for revision in declared.code)):
        return SchedulePlan(spec, in_code=in_code)

    # A worker that stands by or drains neither declares its schedules nor keeps them in force.
    working = {worker.pod for worker in live if worker.state == WorkerState.WORKING}
    can_declare = bool(working & ready) and not working & old
    same = stale and (stale.revision, stale.lost) == (workload.revision, lost)
    if not (stale and same and (can_declare or stale.settled)):
        stale = StaleSchedules(workload.revision, lost, since=now)
    # After an outage, a worker waits for a lease before it drops another revision's.
    if now - stale.since >= _NOTICED_WITHIN + observed.pool.settings.lease:
        return SchedulePlan(spec, in_code=in_code, stale=stale._replace(settled=True))
    return SchedulePlan(spec, in_code=in_code or before, stale=stale)
