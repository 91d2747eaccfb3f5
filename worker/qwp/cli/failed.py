"""`qwp failed list`, `retry` and `delete`."""

import functools
import itertools
from typing import Any, NamedTuple

import click

from qwp.admin import failures
from qwp.admin.display import clip, counted, printable, timestamp
from qwp.admin.failures import Action, Filter, Sweep
from qwp.cli.options import REDIS, Command, with_settings
from qwp.cli.output import (
    confirm,
    is_interactive,
    json_option,
    run_with_progress,
    say,
    say_json,
    say_json_list,
    table,
)
from qwp.cli.queue_names import look_up
from qwp.config.settings import Settings
from qwp.errors import QueueError
from qwp.protocol import QueueView
from qwp.store import Store
from qwp.store.failed import Kind

_LISTED = 50


class _Selection(NamedTuple):
    store: Store
    queue: str
    view: QueueView
    kind: Kind
    filter: Filter
    limit: int | None

    @property
    def total(self) -> int:
        return self.view.failed if self.kind == "failed" else self.view.exhausted

    def wants(self, data: bytes) -> bool:
        return not any(self.filter) or self.filter.matches(failures.read(data))

    def nothing_found(self) -> str:
        matching = f" that match, among {self.total:,}" if self.total and any(self.filter) else ""
        text = f"{self.queue} has no {self.kind} jobs{matching}."
        if self.kind == "failed" and self.view.exhausted:
            text += f" Add --exhausted for its {counted(self.view.exhausted, 'exhausted job')}."
        return text


def _not_blank(context: click.Context, option: click.Parameter, value: Any) -> Any:
    """An unset shell variable gives an empty filter, which would match every job. Refuse it."""
    if isinstance(value, tuple):
        return tuple(_not_blank(context, option, each) for each in value)
    if value is not None and not value.strip():
        raise click.BadParameter("it is empty")
    return (value or "").strip()


def _with_selection(command: Command) -> Command:
    """Give a command the queue and the filters, and pass it a selection in their place."""
    text = functools.partial(click.option, callback=_not_blank)

    @click.argument("queue")
    @text("--id", "ids", multiple=True, metavar="ID", help="Only this job. May be repeated.")
    @text("--job", metavar="NAME", help="Only jobs with this name.")
    @text("--system-id", metavar="ID", help="Only jobs whose payload has this system_id.")
    @text("--error", help="Only jobs with this text in the start of their error, in any case.")
    @click.option("--exhausted", is_flag=True, help="Use the exhausted list in place of failed.")
    @click.option("--limit", type=click.IntRange(1, 2**31), metavar="N", help="At most N jobs.")
    @with_settings(*REDIS)
    @functools.wraps(command)
    def run(
        settings: Settings, queue: str, exhausted: bool, limit: int | None, **rest: Any
    ) -> None:
        store = Store(settings)
        view = look_up(store, queue)
        if view.error:
            raise QueueError(printable(view.error))
        wanted = Filter(*(rest.pop(name) for name in ("ids", "job", "system_id", "error")))
        kind: Kind = "exhausted" if exhausted else "failed"
        command(_Selection(store, queue, view, kind, wanted, limit), **rest)

    return run


_dry_run_option = click.option("--dry-run", is_flag=True, help="Count them, and change nothing.")


@click.group()
def failed() -> None:
    """List, retry or delete failed and exhausted jobs."""


@failed.command("list")
@click.option("--group", is_flag=True, help="Count them by job and cause.")
@click.option("--dry-run", is_flag=True, expose_value=False, help="Listing never changes anything.")
@json_option
@_with_selection
def list_(selection: _Selection, group: bool, as_json: bool) -> None:
    """List failed jobs, newest first.

    The table stops at 50 unless --limit is given. With --id it shows the payload and the
    traceback. --json prints every matching job whole.

    \b
    qwp failed list emails --group
    qwp failed list emails --job send_invoice --system-id 768
    """
    store, queue, _, kind, wanted, limit = selection
    found = filter(selection.wants, failures.newest_first(store, queue, kind))
    if group:
        groups = failures.groups(map(failures.read, found))[:limit]
        if as_json:
            say_json([{"job": g.job, "cause": g.cause, "count": g.size} for g in groups])
        elif groups:
            rows = [(g.size, clip(g.job, 60) or "-", g.cause) for g in groups[: limit or _LISTED]]
            click.echo(table(("jobs", "job", "cause"), rows))
            if len(groups) > len(rows):
                say(f"These are the {len(rows)} largest of {len(groups):,}; see --limit.", err=True)
        else:
            say(selection.nothing_found())
    elif as_json:
        say_json_list(map(failures.fields, itertools.islice(found, limit)))
    elif wanted.ids:
        data = None
        for data in itertools.islice(found, limit or _LISTED):
            _show_whole(data)
        if data is None:
            raise QueueError(printable(selection.nothing_found()))
    elif not (shown := list(map(_row, itertools.islice(found, limit or _LISTED)))):
        say(selection.nothing_found())
    else:
        headers = "id", "job", "system_id", "attempts", "failed at", "error"
        click.echo(table(headers, shown))
        if next(found, None) is not None:
            say(f"These are the newest {len(shown):,}; see --limit and --group.", err=True)


def _row(data: bytes) -> tuple[str | int, ...]:
    failure = failures.read(data)
    return (
        *(clip(text or "-", 64) for text in (failure.id, failure.job, failure.system_id)),
        failure.attempts,
        timestamp(failure.failed_at) if failure.failed_at else "-",
        clip(failure.error.splitlines()[0], 120),
    )


def _show_whole(data: bytes) -> None:
    for name, value in failures.fields(data).items():
        lines = failures.as_text(name, value).split("\n")
        say(f"{name}: {lines[0]}" if len(lines) == 1 else f"{name}:")
        for line in lines if lines[1:] else ():
            say(f"    {line}")
    click.echo()


@failed.command()
@_dry_run_option
@json_option
@_with_selection
def retry(selection: _Selection, dry_run: bool, as_json: bool) -> None:
    """Queue failed jobs again, oldest first.

    Each gets all its attempts and automatic requeues back. Unreadable entries stay where they are.

    \b
    qwp failed retry emails --error "connection refused" --dry-run
    """
    _report(selection, "retry", _sweep(selection, "retry", dry_run), dry_run, as_json)


@failed.command()
@_dry_run_option
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@json_option
@_with_selection
def delete(selection: _Selection, dry_run: bool, yes: bool, as_json: bool) -> None:
    """Delete failed jobs for good, oldest first.

    At a terminal it asks first, unless the jobs are named by --id.
    With no filter, it deletes them all.

    \b
    qwp failed delete emails --exhausted --system-id 768
    """
    if is_interactive() and not (dry_run or yes or selection.filter.ids):
        if count := _sweep(selection, "delete", dry_run=True).done:
            jobs = counted(count, f"{selection.kind} job")
            confirm(f"Delete {jobs} of {selection.queue} for good?")
        selection = selection._replace(limit=count)  # spare jobs that fail after the question
    _report(selection, "delete", _sweep(selection, "delete", dry_run), dry_run, as_json)


def _sweep(selection: _Selection, action: Action, dry_run: bool) -> Sweep:
    store, queue, _, kind, wanted, limit = selection
    sweep = Sweep(action, selection.wants, dry_run)
    label = "Counting" if dry_run else {"retry": "Retrying", "delete": "Deleting"}[action]
    to_read = selection.total if any(wanted) else min(selection.total, limit or selection.total)
    try:
        run_with_progress(sweep.run(store, queue, kind, limit), to_read, label)
    except (QueueError, KeyboardInterrupt):
        if not dry_run:
            say(f"Stopped after at least {counted(sweep.done, 'job')}; the rest stay.", err=True)
        raise
    return sweep


def _report(
    selection: _Selection, action: Action, sweep: Sweep, dry_run: bool, as_json: bool
) -> None:
    past = {"retry": "retried", "delete": "deleted"}[action]
    if selection.filter.ids and not sweep.done:
        unreadable = "that entry is unreadable, so it cannot be retried"
        raise QueueError(unreadable if sweep.unreadable else printable(selection.nothing_found()))
    if as_json:
        counts = {past: sweep.done, "unreadable": sweep.unreadable}
        say_json({"queue": selection.queue, **counts, "dry_run": dry_run})
    elif not sweep.done and not sweep.unreadable:
        say(selection.nothing_found())
    else:
        verb = f"Would {action}" if dry_run else past.capitalize()
        say(f"{verb} {counted(sweep.done, f'{selection.kind} job')} of {selection.queue}.")
        if sweep.unreadable:
            say(f"Left {counted(sweep.unreadable, 'unreadable job')}, which no handler could run.")
        if action == "retry" and selection.view.paused:
            say("The queue is paused: they will wait for `qwp resume`.")
