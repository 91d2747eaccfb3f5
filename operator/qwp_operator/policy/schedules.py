"""What the operator changes in a pool's schedules, and when a pod must declare the code's."""

from dataclasses import dataclass

from qwp.protocol import WorkerView
from qwp.schedules import Schedule
from qwp_operator.policy.observed import Observed


@dataclass(frozen=True)
class SchedulePlan:
    spec: tuple[Schedule, ...] | None = None
    """The spec's schedules, unless Redis is known to have just these."""
    remove_code: bool = False
    in_code: int = 0
    """How many the pool's code declares. The status keeps it, in case Redis loses them."""
    needs_pod: bool = False
    """Redis has lost those, or still has an earlier revision's. Only a worker can mend either."""


def plan(observed: Observed) -> SchedulePlan:
    declared, wanted = observed.declared, observed.pool.schedules
    before = observed.status.code_schedules or 0
    if observed.snapshot is None:
        return SchedulePlan(in_code=before)
    if declared is None:  # if Redis refuses to read them, the write's error will say why
        return SchedulePlan(wanted or None, in_code=before)

    spec = None if declared.spec == wanted else wanted
    active = {pod.uid for pod in observed.workload.active}
    workers = [w for w in observed.snapshot.workers.values() if w.live and w.pod in active]
    ready = {pod.uid for pod in observed.workload.new if pod.ready}
    has_declared = any(worker.pod in ready for worker in workers)
    if declared.code and has_declared and all(map(_is_first_release, workers)):
        return SchedulePlan(spec, remove_code=True)
    in_code = len({each for revision in declared.code for each in revision.schedules})
    if before and not in_code and not has_declared:
        return SchedulePlan(spec, in_code=before, needs_pod=True)
    # A pool with no work would otherwise stop its new worker before that sees the old one go.
    workload = observed.workload
    old = {p.uid for p in workload.pods if p.revision != workload.revision and not p.finished}
    outdated = any(revision.pod in old for revision in declared.code)
    return SchedulePlan(spec, in_code=in_code, needs_pod=outdated)


def _is_first_release(worker: WorkerView) -> bool:
    """Later workers drop an earlier revision's schedules themselves. These know of none."""
    return not worker.job_timeout
