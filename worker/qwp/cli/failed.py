"""`qwp failed list`, `retry` and `delete`."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import click

from qwp.admin import failures
from qwp.admin.chosen import Chosen, each_once
from qwp.admin.display import clip, counted, printable, timestamp
from qwp.admin.failures import BulkChange, FailedAction, Filter
from qwp.admin.outcome import ActionOutcome
from qwp.cli.filters import LISTED, dry_run_option, idle_dry_run_option, with_filters, yes_option
from qwp.cli.options import Command
from qwp.cli.output import (
    confirm,
    is_interactive,
    json_option,
    reporting_a_stop,
    run_with_progress,
    say,
    say_groups,
    say_job,
    say_json,
    say_json_list,
    table,
)
from qwp.errors import QueueError
from qwp.protocol import QueueView
from qwp.store import Store
from qwp.store.failed import FailedKind


class _Selection(NamedTuple):
    store: Store
    queue: str
    view: QueueView
    kind: FailedKind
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


def _with_selection(command: Callable[..., None]) -> Command:
    """Give a command the queue and the filters, and pass it a selection in their place."""

    @click.option("--exhausted", is_flag=True, help="Use the exhausted list in place of failed.")
    @with_filters
    @functools.wraps(command)
    def run(
        store: Store, queue: str, view: QueueView, wanted: Filter, limit: int | None, **rest: Any
    ) -> None:
        kind: FailedKind = "exhausted" if rest.pop("exhausted") else "failed"
        command(_Selection(store, queue, view, kind, wanted, limit), **rest)

    return run


@click.group()
def failed() -> None:
    """List, retry or delete failed and exhausted jobs."""


@failed.command("list")
@click.option("--group", is_flag=True, help="Count them by job and cause.")
@idle_dry_run_option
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
        groups = failures.groups(map(failures.read, found))
        if as_json:
            say_json([{"job": g.job, "cause": g.cause, "count": g.size} for g in groups[:limit]])
        elif groups:
            rows = [(g.size, clip(g.job, 60) or "-", g.cause) for g in groups]
            say_groups(("jobs", "job", "cause"), rows, limit or LISTED)
        else:
            say(selection.nothing_found())
    elif as_json:
        say_json_list(map(failures.fields, itertools.islice(found, limit)))
    elif wanted.ids:
        data = None
        for data in itertools.islice(found, limit or LISTED):
            say_job(failures.fields(data))
        if data is None:
            raise QueueError(printable(selection.nothing_found()))
    elif not (shown := list(map(_row, itertools.islice(found, limit or LISTED)))):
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


@failed.command()
@dry_run_option
@json_option
@_with_selection
def retry(selection: _Selection, dry_run: bool, as_json: bool) -> None:
    """Queue failed jobs again, oldest first.

    Each gets all its attempts and automatic requeues back. Unreadable entries stay where they are.

    \b
    qwp failed retry emails --error "connection refused" --dry-run
    """
    _change(selection, "retry", dry_run, as_json)


@failed.command()
@dry_run_option
@yes_option
@json_option
@_with_selection
def delete(selection: _Selection, dry_run: bool, yes: bool, as_json: bool) -> None:
    """Delete failed jobs for good, oldest first.

    At a terminal it asks first, unless the jobs are named by --id.
    With no filter, it deletes them all.

    \b
    qwp failed delete emails --exhausted --system-id 768
    """
    asks = is_interactive() and not (dry_run or yes or selection.filter.ids)
    _change(selection, "delete", dry_run, as_json, asks)


def _change(
    selection: _Selection, action: FailedAction, dry_run: bool, as_json: bool, asks: bool = False
) -> None:
    store, queue, _, kind, wanted, limit = selection
    outcome = ActionOutcome(action, queue, f"{kind} job")
    wants: Callable[[bytes], bool] = selection.wants
    to_read = selection.total if any(wanted) else min(selection.total, limit or selection.total)
    if dry_run or asks:
        chosen = Chosen()
        counting = BulkChange(kind, action, wants, outcome).preview(store, chosen, limit)
        run_with_progress(counting, to_read, "Counting")
        outcome.asked = limit = len(chosen)
        if asks and chosen:
            confirm(f"Delete {counted(len(chosen), outcome.noun)} of {queue} for good?")
            wants = each_once(chosen.counts(), hash)
    if not dry_run:
        label = "Retrying" if action == "retry" else "Deleting"
        with reporting_a_stop(outcome):
            run_with_progress(
                BulkChange(kind, action, wants, outcome).run(store, limit), to_read, label
            )
    _report(selection, outcome, dry_run, as_json)


def _report(selection: _Selection, outcome: ActionOutcome, dry_run: bool, as_json: bool) -> None:
    count = outcome.asked if dry_run else outcome.done
    if selection.filter.ids and not count:
        unreadable = "that entry is unreadable, so it cannot be retried"
        raise QueueError(unreadable if outcome.unreadable else printable(selection.nothing_found()))
    if as_json:
        done = "retried" if outcome.verb == "retry" else "deleted"
        counts = {done: count, "unreadable": outcome.unreadable}
        say_json({"queue": selection.queue, **counts, "dry_run": dry_run})
    elif not (count or outcome.asked or outcome.unreadable):
        say(selection.nothing_found())
    else:
        say(
            *(
                [outcome.dry_run_sentence(), *outcome.left_unreadable()]
                if dry_run
                else outcome.finished()
            )
        )
        if outcome.verb == "retry" and selection.view.paused:
            say("The queue is paused: they will wait for `qwp resume`.")
