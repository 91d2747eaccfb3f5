"""`qwp stats`."""

import contextlib
import sys
import time
from typing import Any

import click
import msgspec

from qwp.admin import activity
from qwp.admin.display import duration, printable, timestamp
from qwp.admin.schedules import set_ticks_apart
from qwp.admin.tenants import stranded_jobs
from qwp.cli.options import REDIS, with_settings
from qwp.cli.output import json_option, say, say_json, table
from qwp.cli.queue_names import WHERE_TO_LOOK, look_up
from qwp.config.settings import Settings
from qwp.errors import RedisError
from qwp.protocol import QueueView, Snapshot
from qwp.store import Store

_EVERY = 1.0
_COUNTS = "pending", "processing", "delayed", "failed", "exhausted"


@click.command()
@click.argument("queues", metavar="[QUEUE]...", nargs=-1)
@click.option("--watch", is_flag=True, help="Refresh every second, with rates, until Ctrl-C.")
@json_option
@with_settings(*REDIS)
def stats(settings: Settings, queues: tuple[str, ...], watch: bool, as_json: bool) -> None:
    """Show the jobs in every queue, or in the named ones.

    With --watch and --json, each refresh is one line.
    """
    store = Store(settings)
    for queue in queues:
        look_up(store, queue)
    if not queues:
        store.queues.discover()
    if watch:
        with contextlib.suppress(KeyboardInterrupt):
            _watch(store, queues, as_json)
        return
    snapshot = set_ticks_apart(store.snapshot(queues))
    if as_json:
        say_json(_as_data(snapshot))
    else:
        click.echo(_as_text(store, snapshot, None))


def _watch(store: Store, queues: tuple[str, ...], as_json: bool) -> None:
    before, scan_at = None, 0.0
    while True:
        try:
            if not queues and time.monotonic() >= scan_at:
                scan_at = time.monotonic() + store.queues.scan_step()
            snapshot = set_ticks_apart(store.snapshot(queues))
        except RedisError as error:  # people watch during outages, so keep going
            say(f"{error}; trying again", err=True)
        else:
            if as_json:
                say_json(_as_data(snapshot))
            else:
                if sys.stdout.isatty():
                    click.clear()
                text = _as_text(store, snapshot, before or snapshot)
                click.echo(f"{timestamp(snapshot.now)}\n{text}\n")
            before = snapshot
        time.sleep(_EVERY)


def _as_data(snapshot: Snapshot) -> dict[str, Any]:
    queues = {}
    for name, view in sorted(snapshot.queues.items()):
        wait = _wait(view)
        data = msgspec.structs.asdict(view)
        shown = *_COUNTS, "due", "orphaned", "paused", "error"
        figures = {
            **{field: data[field] for field in data if field in shown or field.endswith("_total")},
            "ownerless": view.ownerless,
            "oldest_wait_seconds": None if wait is None else round(wait, 3),
        }
        if view.error:
            figures = dict.fromkeys(figures) | {"paused": view.paused, "error": view.error}
        queues[name] = figures | {"workers": activity.serving(snapshot, name)}
    return {"time": snapshot.now, "queues": queues}


def _as_text(store: Store, snapshot: Snapshot, before: Snapshot | None) -> str:
    if not snapshot.queues:
        return f"Redis at {store.address} has no queues. If you expected some, {WHERE_TO_LOOK}."
    rows, errors = [], []
    any_cancelled = any(view.cancelled_total for view in snapshot.queues.values())
    totals = ["processed", "cancelled"] if any_cancelled else ["processed"]
    # Broken queues come last, next to their errors.
    for name, view in sorted(snapshot.queues.items(), key=lambda q: (bool(q[1].error), q[0])):
        workers = activity.taking_jobs(snapshot, name)
        counts = [getattr(view, count) for count in _COUNTS]
        figures = [*counts, _wait_as_text(view), *(getattr(view, f"{t}_total") for t in totals)]
        if before:
            earlier = before.queues.get(name, view)
            done = 0 if earlier.error else view.processed_total - earlier.processed_total
            figures.append(round(max(done, 0) / max(snapshot.now - before.now, _EVERY)))
        if view.error:
            figures = ["?"] * len(figures)
            errors.append(printable(f"{name}: {view.error}"))
        others, stranded = activity.unavailable(snapshot, name), stranded_jobs(snapshot, name)
        notes = activity.queue_notes(view, workers, others, stranded)
        rows.append([name, *figures, workers, ", ".join(notes)])
    rate_header = ["per s"] if before else []
    headers = ["queue", *_COUNTS, "oldest", *totals, *rate_header, "workers", "notes"]
    return "\n".join([table(headers, rows), *errors])


def _wait(view: QueueView) -> float | None:
    due_with_no_time = view.due and not (view.pending or view.overdue)  # its score is no time
    return None if due_with_no_time else view.longest_wait


def _wait_as_text(view: QueueView) -> str:
    if (wait := _wait(view)) is None:
        return "unknown"
    return duration(wait) if view.pending or view.due else "-"
