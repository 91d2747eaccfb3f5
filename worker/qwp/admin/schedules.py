"""Schedules in words, and "run now", for the command and the dashboard."""

from collections import Counter

from msgspec.structs import replace

from qwp.admin.activity import OVERDUE_SECONDS
from qwp.admin.display import clip
from qwp.protocol import QueueView, Snapshot
from qwp.store import Store
from qwp.store.schedules import Fired, ScheduleView


def is_overdue(view: ScheduleView) -> bool:
    return view.overdue >= OVERDUE_SECONDS


def declared_by(view: ScheduleView) -> list[str]:
    return [
        f"{pool} ({source})" if pool else "workers (code)"
        for pool, source in sorted(view.owners.items())
    ]


def outcome_in_words(view: ScheduleView) -> str:
    """Of the last tick, and of the last job."""
    if not view.outcome:
        return ""
    return f"{'run by hand' if view.manual else view.outcome}, job {view.job_state}"


def fired_in_words(view: ScheduleView, fired: Fired, paused: bool) -> str:
    """What "run now" did."""
    job, queue = clip(view.schedule.job, 120), clip(view.schedule.queue, 120)
    if fired.outcome == "queued":
        done = f"Queued {job} in {queue} as job {fired.job_id}."
    else:
        done = f"Nothing was queued: the last {job}, job {fired.job_id}, still waits in {queue}."
    return f"{done} That queue is paused." if paused else done


def set_ticks_apart(store: Store, snapshot: Snapshot) -> tuple[Snapshot, dict[str, float]]:
    """The snapshot with only jobs as `due`; and queue -> the seconds that a tick is late.

    A snapshot counts a due tick as a delayed job, so that a pool wakes for it. People would look
    for that job in vain. Telling the two apart takes more reads if the queue has delayed jobs too,
    so those are made only once something is overdue.
    """
    due = {name: view for name, view in snapshot.queues.items() if view.due}
    late = {name: view.overdue for name, view in due.items() if not view.delayed}
    views = {name: replace(due[name], due=0, overdue=0.0) for name in late}
    unclear = {name for name in due.keys() - late.keys() if due[name].overdue >= OVERDUE_SECONDS}
    ticks = Counter[str]()
    for each in store.schedules.all().schedules if unclear else ():
        if (queue := each.schedule.queue) in unclear and each.next_tick <= snapshot.now:
            ticks[queue] += 1
            late[queue] = max(late.get(queue, 0.0), snapshot.now - each.next_tick)
    for queue, count in ticks.items():
        first = next(store.queues.waiting(queue, "delayed", 1), None)
        views[queue] = _without_ticks(due[queue], count, snapshot.now - first.score if first else 0)
    return replace(snapshot, queues=snapshot.queues | views), late


def _without_ticks(view: QueueView, ticks: int, first_job_overdue: float) -> QueueView:
    overdue = min(view.overdue, max(first_job_overdue, 0.0))
    return replace(view, due=max(view.due - ticks, 0), overdue=overdue)
