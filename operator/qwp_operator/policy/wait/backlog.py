"""A pool's waiting jobs over all its queues, as deadlines to meet."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from qwp.config.settings import Settings
from qwp.protocol import QueueView
from qwp_operator.policy.wait import arrivals
from qwp_operator.policy.wait.arrivals import Cohort, QueueHistory, Starts
from qwp_operator.policy.wait.timing import Timing

_QUEUES_WITH_DEADLINES = 8  # the others count only towards the deadline of the whole backlog


class Look(NamedTuple):
    """The circumstances of one look at the queues."""

    now: float
    elapsed: float | None
    """Since the last one. None for a leader's first."""
    timing: Timing
    slot_is_free: bool


class QueueHistories(NamedTuple):
    by_queue: Mapping[str, QueueHistory] = {}
    held_back: frozenset[str] = frozenset()
    """Queues whose jobs wait for their rate limit, and not for a pod."""
    slot_was_free: bool = False
    any_wait_for_a_pod: bool = False


class Waiting(NamedTuple):
    """One queue's work."""

    cohorts: Sequence[Cohort]
    """Oldest first."""
    jobs: float
    """In all of those."""
    rate: float


def track(
    before: QueueHistories, views: Mapping[str, QueueView], settings: Settings, look: Look
) -> tuple[QueueHistories, Starts]:
    histories, held_back, on_time, late = {}, set(), 0.0, 0.0
    limits, since = settings.rate_limits, look.now - min(look.elapsed or 0, 1) / 2
    window, deadline = max(look.timing.rate_windows), since - look.timing.target
    for name, view in views.items():
        if view.paused or view.error:
            continue  # so a wait counts from when the queue is resumed
        history = before.by_queue.get(name)
        if history is None:
            # The last leader may have seen them waiting. A producer's clock is all we have.
            oldest = math.inf if view.oldest_wait is None else view.oldest_wait
            age = min(oldest, look.timing.target / 2) if look.elapsed is None else 0
            histories[name] = arrivals.first_look(view, since - age)
        else:
            histories[name] = arrivals.advance(history, view, since, look.now, window)
        if name in limits and view.pending:
            allowed = min(jobs * math.ceil(look.timing.target / per) for jobs, per in limits[name])
            passed_over = history and history.waiting and look.slot_is_free and before.slot_was_free
            if view.pending > allowed or passed_over or name in before.held_back:
                held_back.add(name)
        if history and name not in held_back and name not in before.held_back:
            starts = arrivals.starts(history, histories[name], deadline)
            on_time, late = on_time + starts.on_time, late + starts.late
    any_wait = any(history.waiting for name, history in histories.items() if name not in held_back)
    after = QueueHistories(histories, frozenset(held_back), look.slot_is_free, any_wait)
    return after, Starts(on_time, late)


def waiting(
    histories: QueueHistories, views: Mapping[str, QueueView], settings: Settings, look: Look
) -> dict[str, Waiting]:
    """The queues that have work, in the order of the pool's spec."""
    found, limits, aim = {}, settings.rate_limits, look.timing.aim
    windows = look.timing.rate_windows
    for name, history in histories.by_queue.items():
        due = views[name].due
        if not (history.arrivals or due):
            continue
        cohorts = history.waiting_cohorts
        rate = max([history.rate(look.now, window) for window in windows])
        if name in limits:
            allowed = min(jobs / per for jobs, per in limits[name])
            rate, due = min(rate, allowed), min(due, math.ceil(allowed * aim))
            if name in histories.held_back:
                jobs = min(history.waiting + due, allowed * aim)
                cohorts, rate, due = (Cohort(look.now, jobs),), allowed, 0
        if due:
            cohorts = (*cohorts, Cohort(look.now, due))
        found[name] = Waiting(cohorts, sum([cohort.jobs for cohort in cohorts]), rate)
    return found


def longest_wait(histories: QueueHistories, now: float) -> float:
    counted = (one for name, one in histories.by_queue.items() if name not in histories.held_back)
    return max((now - one.waiting_cohorts[0].since for one in counted if one.waiting), default=0)


def deadlines(
    queues: Mapping[str, Waiting], fair: bool, timing: Timing, now: float
) -> Iterator[tuple[float, dict[str, float]]]:
    """The hardest to meet: the seconds left, and the jobs of each queue that must start in them."""
    everyone = list(queues.items())
    waiting_longest = sorted(
        (name for name, queue in everyone if queue.jobs), key=lambda name: queues[name].cohorts[0]
    )
    for name in waiting_longest[:_QUEUES_WITH_DEADLINES]:
        position = list(queues).index(name)
        rivals = everyone[:position] + (everyone[position + 1 :] if fair else [])
        for seconds, place in _most_pressing(queues[name].cohorts, timing, now):
            jobs = {name: place}
            for rival, queue in rivals:
                theirs = queue.jobs + queue.rate * seconds
                jobs[rival] = place if fair and place < theirs else theirs
            yield seconds, jobs


def _most_pressing(
    cohorts: Sequence[Cohort], timing: Timing, now: float
) -> set[tuple[float, float]]:
    """Of a few cohorts: the seconds left, and the place in the queue of its last job."""
    aim, soonest, start = timing.aim, timing.soonest, timing.start
    places = accumulate([cohort.jobs for cohort in cohorts])
    in_reach = [
        (max(since + aim - now, soonest), place)
        for (since, _), place in zip(cohorts, places, strict=True)
        if since + timing.target - now > start  # a new pod could start in time for it
    ]
    if not in_reach:
        return set()
    # The hardest deadline for the pods that work now, and the hardest for those yet to start.
    hardest = (
        max(in_reach, key=lambda one: one[1] / one[0]),
        max(in_reach, key=lambda one: one[1] / (one[0] - start)),
    )
    return {in_reach[0], *hardest, in_reach[-1]}
