"""Schedules in words, and "run now", for the command and the dashboard."""

from msgspec.structs import replace

from qwp.admin.activity import OVERDUE_SECONDS
from qwp.admin.display import clip
from qwp.protocol import Snapshot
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


def set_ticks_apart(snapshot: Snapshot) -> Snapshot:
    """The snapshot with only jobs as `due` and `overdue`. Ticks are still in each view's `ticks`.

    A snapshot counts a due tick as a delayed job, so that a pool wakes for it. People would look
    for that job in vain.
    """
    views = dict(snapshot.queues)
    for name, view in snapshot.queues.items():
        if ticks := view.ticks:
            views[name] = replace(view, due=view.due - ticks.count, overdue=ticks.jobs_overdue)
    return replace(snapshot, queues=views)
