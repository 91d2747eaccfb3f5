"""`qwp schedules`."""

import json
from collections import Counter
from typing import Any

import click

from qwp.admin.display import clip, duration, printable, timestamp
from qwp.admin.schedules import declared_by, fired_in_words, is_overdue, outcome_in_words
from qwp.cli.filters import not_blank
from qwp.cli.options import REDIS, with_settings
from qwp.cli.output import json_option, say, say_json, table
from qwp.cli.queue_names import WHERE_TO_LOOK
from qwp.config.settings import Settings
from qwp.errors import QueueError
from qwp.store import Store
from qwp.store.schedules import ScheduleView

_ABOUT = "id", "queue", "job", "cron", "zone"
_HEADERS = *_ABOUT, "next tick", "last tick", "outcome", "skipped", "declared by"


@click.command()
@click.option(
    "--run",
    metavar="ID",
    callback=not_blank,
    help="Queue this schedule's job now. The start of its id will do, or its job's name.",
)
@click.option(
    "--remove",
    metavar="ID",
    callback=not_blank,
    help="Remove a schedule that nothing declares any more. Name it as for --run.",
)
@json_option
@with_settings(*REDIS)
def schedules(settings: Settings, run: str, remove: str, as_json: bool) -> None:
    """List the schedules, run one now, or remove one.

    --run leaves the next tick as it is, and queues nothing while the last job still waits.
    """
    if run and remove:
        raise click.UsageError("give --run or --remove, not both")
    store = Store(settings)
    now, views = store.schedules.all()
    if run:
        _run_now(store, _find(views, run), as_json)
    elif remove:
        _remove(store, _find(views, remove), as_json)
    elif as_json:
        say_json([_as_data(view) for view in views])
    elif not views:
        say(
            f"Redis at {store.address} has no schedules. If you expected some, {WHERE_TO_LOOK}.",
            "Declare one with qwp.schedule(...) beside your handlers, or in a pool's schedules.",
        )
    else:
        jobs = Counter((view.schedule.queue, view.schedule.job) for view in views)
        rows = [_row(view, now, jobs[view.schedule.queue, view.schedule.job] > 1) for view in views]
        click.echo(table(_HEADERS, rows))
        if any(map(is_overdue, views)):
            advice = "Check that a worker or the operator is running, and read its log."
            say(f"Warning: nothing has fired an overdue tick. {advice}", err=True)


def _find(views: list[ScheduleView], text: str) -> ScheduleView:
    """A name comes before the start of an id, or the job "add" might run another schedule."""
    found = [view for view in views if text == view.schedule.job] or [
        view for view in views if view.id.startswith(text.lower())
    ]
    if not found:
        problem = f"no schedule has the id or the job {text!r}: `qwp schedules` lists them"
        raise QueueError(printable(problem))
    if found[1:]:
        ids = ", ".join(view.id for view in found[:10]) + (" and more" if found[10:] else "")
        raise QueueError(printable(f"{text!r} fits {len(found):,} schedules; give one id: {ids}"))
    return found[0]


def _run_now(store: Store, view: ScheduleView, as_json: bool) -> None:
    queue = view.schedule.queue
    paused = store.snapshot([queue]).queues[queue].paused
    if not (fired := store.schedules.run_now(view.id)):
        raise QueueError(f"the schedule {view.id} has just been removed, so nothing was queued")
    if as_json:
        say_json({"id": view.id, "outcome": fired.outcome, "job_id": fired.job_id})
    else:
        say(fired_in_words(view, fired, paused))


def _remove(store: Store, view: ScheduleView, as_json: bool) -> None:
    store.schedules.remove_schedule(view)
    if as_json:
        say_json({"id": view.id})
        return
    job, queue = clip(view.schedule.job, 120), clip(view.schedule.queue, 120)
    say(
        f"Removed the schedule {view.id}: {job} in {queue}, "
        f"declared by {', '.join(declared_by(view))}.",
        "A worker or pool that still has it will declare it again: "
        "to stop that, take it out of the code or the spec.",
    )


def _row(view: ScheduleView, now: float, with_payload: bool) -> list[str | int]:
    schedule = view.schedule
    when = f"in {duration(view.next_tick - now)}"
    if view.overdue:
        when = f"overdue {duration(view.overdue)}" if is_overdue(view) else "now"
    return [
        view.id,
        clip(schedule.queue, 60),
        clip(f"{schedule.job} {schedule.payload}" if with_payload else schedule.job, 60),
        clip(schedule.cron, 60),
        schedule.timezone,
        f"{timestamp(view.next_tick)} ({when})",
        f"{duration(now - view.last_tick)} ago" if view.last_tick else "never",
        outcome_in_words(view) or "-",
        view.skipped,
        ", ".join(declared_by(view)),
    ]


def _as_data(view: ScheduleView) -> dict[str, Any]:
    state = "next_tick", "last_tick", "outcome", "manual", "skipped", "job_id", "job_state"
    return {
        "id": view.id,
        **{name: getattr(view.schedule, name) for name in ("cron", "timezone", "queue", "job")},
        "payload": json.loads(view.schedule.payload),
        "declared_by": [
            {"pool": pool or None, "source": source} for pool, source in sorted(view.owners.items())
        ],
        "overdue": is_overdue(view),
        **{name: getattr(view, name) for name in state},
    }
