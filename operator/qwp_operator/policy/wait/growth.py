"""The pods that it takes to start the waiting jobs in time."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from qwp.protocol import WorkerState, WorkerView
from qwp_operator.policy.durations import Durations, mix
from qwp_operator.policy.usage import UsageHistory
from qwp_operator.policy.wait import backlog, pace
from qwp_operator.policy.wait.backlog import Waiting
from qwp_operator.policy.wait.slots import Deadline, JobLength, PodSlots, pods_for
from qwp_operator.policy.wait.timing import Timing


class Capacity(NamedTuple):
    slots_per_pod: int
    workers: Collection[WorkerView]
    starting: Sequence[float]
    """The seconds that each of the other pods still needs."""
    busy_elsewhere: int
    """Slots of other pools' workers, on the same queues."""


class Work(NamedTuple):
    queues: Mapping[str, Waiting]
    durations: Mapping[str, Durations]
    """Of each of those queues."""
    length: JobLength
    """Of the average waiting job."""
    longest_known: float


def describe(
    queues: Mapping[str, Waiting],
    usage: UsageHistory,
    recent: pace.RecentRuns,
    workers: Collection[WorkerView],
) -> Work | None:
    """None if there is no work, or nothing is known of how long jobs take."""
    if not queues:
        return None
    if not usage.durations:
        # No job has ended yet, so a running one is taken to be half way through.
        age = max(map(pace.mean_age, workers), default=0)
        guess = Durations({0: (1, 2 * age)})
        return Work(queues, dict.fromkeys(queues, guess), JobLength(guess), 0) if age else None
    durations = {name: usage.durations_in(name) for name in queues}
    usual = _blend(durations, {name: queue.jobs + queue.rate for name, queue in queues.items()})
    length = JobLength(usual, pace.pace(recent, workers, usage, usual))
    return Work(queues, durations, length, max(each.longest for each in usage.durations.values()))


def _blend(durations: Mapping[str, Durations], jobs: Mapping[str, float]) -> Durations:
    """The durations of so many jobs of each queue. Any will do for no jobs."""
    shares: dict[Durations, float] = defaultdict(float)
    for name, number in jobs.items():
        shares[durations[name]] += number
    if len(shares) == 1 or not (total := sum(shares.values())):
        return next(iter(shares))
    return mix((each, 1e6 * share / total / each.runs) for each, share in shares.items())


def pods_needed(work: Work, capacity: Capacity, timing: Timing, fair: bool, now: float) -> int:
    # A shrink would keep the fullest pods.
    fullest_first = sorted(capacity.workers, key=lambda worker: -worker.held)
    present = [_slots_of(worker, work, timing.aim) for worker in fullest_first]
    present += [PodSlots(capacity.slots_per_pod, left) for left in sorted(capacity.starting)]
    new = PodSlots(capacity.slots_per_pod, timing.start)

    def deadline(seconds: float, jobs: Mapping[str, float], yet_to_arrive: float = 0) -> Deadline:
        length = JobLength(_blend(work.durations, jobs), work.length.pace)
        return Deadline(seconds, sum(jobs.values()), length, yet_to_arrive)

    # If pods start too slowly, those asked for now are also for jobs that have yet to arrive.
    horizon = max(timing.aim, timing.soonest)
    coming = {name: queue.rate * (horizon - timing.aim) for name, queue in work.queues.items()}
    everything = {name: queue.jobs + coming[name] for name, queue in work.queues.items()}
    deadlines = [deadline(horizon, everything, sum(coming.values()))]
    deadlines += (deadline(*one) for one in backlog.deadlines(work.queues, fair, timing, now))
    return pods_for(deadlines, present, new, capacity.busy_elsewhere)


def _slots_of(worker: WorkerView, work: Work, aim: float) -> PodSlots:
    if worker.state == WorkerState.DRAINING:
        return PodSlots(0)
    age = pace.mean_age(worker)
    if age > 2 * work.longest_known:
        # Its jobs are unlike any that has ended, so the longer they last, the longer they will.
        # But if it still takes new ones, they cannot all be like that.
        takes_jobs = worker.seen_at - worker.active_at < min(work.longest_known, aim / 3)
        turning_over = max(1 - 3 * age / aim, takes_jobs / worker.held)
    else:
        # Long jobs that have only just started will not end soon.
        turning_over = min((age + aim) / (work.length.mean / 2), 1)
    return PodSlots(max(worker.slots - worker.held, 0), busy=worker.held * turning_over)
