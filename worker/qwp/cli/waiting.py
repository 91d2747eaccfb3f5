"""`qwp pending list`, `delete` and `merge`, and `qwp delayed list`, `delete` and `run`."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import click

from qwp.admin import failures, record_text, records, waiting
from qwp.admin.chosen import Chosen
from qwp.admin.display import clip, counted, printable, timestamp
from qwp.admin.failures import Filter
from qwp.admin.outcome import ActionOutcome
from qwp.admin.waiting import JobCounter, Selection
from qwp.cli.filters import LISTED, dry_run_option, idle_dry_run_option, with_filters, yes_option
from qwp.cli.merge import merge
from qwp.cli.options import Command
from qwp.cli.output import (
    confirm,
    is_interactive,
    json_option,
    reporting_a_stop,
    say,
    say_groups,
    say_job,
    say_json,
    say_json_list,
    table,
    with_progress,
)
from qwp.errors import QueueError
from qwp.protocol import QueueView
from qwp.store import Store
from qwp.store.pages import Entry
from qwp.store.waiting import WaitingAction, WaitingKind

_group_option = click.option("--group", is_flag=True, help="Count them by job and system_id.")


def _with_selection(kind: WaitingKind) -> Callable[[Callable[..., None]], Command]:
    def decorate(command: Callable[..., None]) -> Command:
        @json_option
        @with_filters
        @functools.wraps(command)
        def run(
            store: Store,
            queue: str,
            view: QueueView,
            wanted: Filter,
            limit: int | None,
            **rest: Any,
        ) -> None:
            command(Selection(store, queue, kind, wanted, limit), view, **rest)

        return run

    return decorate


@click.group()
def pending() -> None:
    """List, delete or merge jobs that wait for a worker."""


pending.add_command(merge)


@pending.command("list")
@_group_option
@idle_dry_run_option
@_with_selection("pending")
def list_pending(selection: Selection, view: QueueView, group: bool, as_json: bool) -> None:
    """List pending jobs, the next to run first.

    The table stops at 50 unless --limit is given. With --id it shows the payload. --json prints
    every matching job whole. Where workers have --fair-by, jobs come tenant by tenant, starting
    with the tenant that has waited longest.

    \b
    qwp pending list emails --group
    qwp pending list emails --system-id 768 --json > backup.json
    """
    (_list_groups if group else _list)(selection, view, as_json)


@pending.command("delete")
@dry_run_option
@yes_option
@_with_selection("pending")
def delete_pending(selection: Selection, view: QueueView, **flags: bool) -> None:
    """Delete pending jobs for good, in the order of `qwp pending list`.

    Workers and producers may go on, and the other jobs keep their order. At a terminal it asks
    first, unless the jobs are named by --id. With no filter, it deletes them all.

    \b
    qwp pending delete emails --job send_newsletter --system-id 768
    """
    _change(selection, view, "delete", **flags)


@click.group()
def delayed() -> None:
    """List, delete or run jobs that wait for their time."""


@delayed.command("list")
@_group_option
@idle_dry_run_option
@_with_selection("delayed")
def list_delayed(selection: Selection, view: QueueView, group: bool, as_json: bool) -> None:
    """List delayed jobs, the soonest first.

    The table stops at 50 unless --limit is given. With --id it shows the payload. --json prints
    every matching job whole, and adds its due_at.

    \b
    qwp delayed list emails --group
    """
    (_list_groups if group else _list)(selection, view, as_json)


@delayed.command("delete")
@dry_run_option
@yes_option
@_with_selection("delayed")
def delete_delayed(selection: Selection, view: QueueView, **flags: bool) -> None:
    """Delete delayed jobs for good, the soonest first.

    At a terminal it asks first, unless the jobs are named by --id.
    With no filter, it deletes them all.

    \b
    qwp delayed delete emails --system-id 768
    """
    _change(selection, view, "delete", **flags)


@delayed.command("run")
@dry_run_option
@yes_option
@_with_selection("delayed")
def run_delayed(selection: Selection, view: QueueView, **flags: bool) -> None:
    """Move delayed jobs to the back of pending now, the soonest first.

    At a terminal it asks first, unless the jobs are named by --id.
    With no filter, it moves them all.

    \b
    qwp delayed run emails --error "connection refused"
    """
    _change(selection, view, "run", **flags)


def _read(selection: Selection, label: str) -> Iterator[list[Entry]]:
    walk = selection.walk()
    return with_progress(selection.pages(walk), walk, label)


def _list_groups(selection: Selection, view: QueueView, as_json: bool) -> None:
    counter = JobCounter()
    for page in _read(selection._replace(limit=None), "Counting"):
        counter.add(page)
    groups = counter.groups()
    if as_json:
        kept = groups[: selection.limit]
        say_json([{"job": g.job, "system_id": g.system_id, "count": g.size} for g in kept])
    elif groups:
        rows = [(g.size, clip(g.job, 60) or "-", clip(g.system_id or "-", 60)) for g in groups]
        say_groups(("jobs", "job", "system_id"), rows, selection.limit or LISTED)
    else:
        say(_nothing_found(selection, view))
    if not counter.complete:
        say(f"There are over {len(groups):,} groups. Later ones were not counted.", err=True)


def _list(selection: Selection, view: QueueView, as_json: bool) -> None:
    if as_json:
        walk = selection.walk()
        pages = with_progress(selection.pages(walk), walk, "Reading", beside_output=True)
        say_json_list(_fields(selection, entry) for entry in itertools.chain.from_iterable(pages))
        return
    limit = selection.limit or LISTED
    found = itertools.chain.from_iterable(_read(selection._replace(limit=limit + 1), "Reading"))
    show = _fields if selection.filter.ids else _row
    shown: list[tuple[str, Any]] = [
        (waiting.read(entry.data).id, show(selection, entry)) for entry in found
    ]
    cancelled = _cancelled(selection, view, [job_id for job_id, _ in shown[:limit]])
    if selection.filter.ids:
        if not shown:
            raise QueueError(printable(_nothing_found(selection, view)))
        for job_id, fields in shown[:limit]:
            if job_id in cancelled:
                place = record_text.CANCELLED_IN_LIST.format(selection.kind)
                say(f"{job_id} is cancelled: {place}", "")
            say_job(fields)
    elif shown:
        when = "due at" if selection.kind == "delayed" else "created at"
        rows = [(*row[:-1], "cancelled") if id_ in cancelled else row for id_, row in shown[:limit]]
        click.echo(table(("id", "job", "system_id", "attempts", when, "error"), rows))
    else:
        say(_nothing_found(selection, view))
    if shown[limit:]:
        by_tenant = selection.kind == "pending" and view.tenants and view.tenants.jobs
        which = f"first {limit:,}, tenant by tenant" if by_tenant else f"next {limit:,}"
        say(f"These are the {which}; see --limit and --group.", err=True)


def _cancelled(selection: Selection, view: QueueView, ids: list[str]) -> set[str]:
    queue = selection.queue
    followed = records.of_open_jobs(selection.store, {queue: view}, ((queue, i) for i in ids))
    return {record.status.id for record in followed.values() if record_text.is_cancelled(record)}


def _fields(selection: Selection, entry: Entry) -> dict[str, Any]:
    fields = failures.fields(entry.data)
    return fields | {"due_at": entry.due_at} if selection.kind == "delayed" else fields


def _row(selection: Selection, entry: Entry) -> tuple[str | int, ...]:
    job = waiting.read(entry.data)
    time = entry.score if selection.kind == "delayed" else job.created_at
    return (
        *(clip(text or "-", 64) for text in (job.id, job.job, job.system_id)),
        job.attempts,
        "-" if time is None else timestamp(time),
        clip(next(iter(job.error.splitlines()), "-"), 80),
    )


def _nothing_found(selection: Selection, view: QueueView) -> str:
    total = view.pending if selection.kind == "pending" else view.delayed
    matching = f" that match, among {total:,}" if total and any(selection.filter) else ""
    elsewhere = " `qwp job ID` looks everywhere." if selection.filter.ids else ""
    return f"{selection.queue} has no {selection.kind} jobs{matching}.{elsewhere}"


def _change(
    selection: Selection,
    view: QueueView,
    action: WaitingAction,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    noun, chosen = f"{selection.kind} job", Chosen()
    for entry in itertools.chain.from_iterable(_read(selection, "Counting")):
        chosen.add(entry.data)
    if chosen and is_interactive() and not (dry_run or yes or selection.filter.ids):
        jobs = f"{counted(len(chosen), noun)} of {selection.queue}"
        confirm(f"Delete {jobs} for good?" if action == "delete" else f"Run {jobs} now?")
    outcome = ActionOutcome(action, selection.queue, noun, len(chosen))
    if chosen and not dry_run:
        with reporting_a_stop(outcome):
            walk, label = selection.walk(), "Deleting" if action == "delete" else "Moving"
            for _ in with_progress(selection.change(walk, action, outcome, chosen), walk, label):
                pass
    count = len(chosen) if dry_run else outcome.done
    if selection.filter.ids and not count:
        raise QueueError(printable(_nothing_found(selection, view)))
    if as_json:
        done = "deleted" if action == "delete" else "queued"
        say_json({"queue": selection.queue, done: count, "dry_run": dry_run})
    elif not chosen:
        say(_nothing_found(selection, view))
    elif dry_run:
        say(outcome.dry_run_sentence())
    else:
        say(*outcome.finished())
        if action == "run" and view.paused:
            say("The queue is paused: they will wait for `qwp resume`.")
