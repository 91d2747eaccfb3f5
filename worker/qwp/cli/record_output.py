"""A job's or a batch's record, as `qwp job` prints it."""

from typing import Any

import click

from qwp.admin import record_text, records
from qwp.admin.display import clip, duration, timestamp
from qwp.admin.records import Unsuccessful
from qwp.cli.output import say, say_job, table
from qwp.records import BATCH_COUNTS, Record
from qwp.store import Store

_TEXT_LENGTH = 2000
_RESULT_LINES = 40
_MEMBERS_LISTED = 10
_MOST_MEMBERS_READ = 100_000


def say_record(store: Store, record: Record) -> None:
    status = record.status
    if explanation := record_text.explanation(record):
        say(explanation, "")
    result, whole = record_text.result(status, _TEXT_LENGTH, _RESULT_LINES)
    fields = {
        "job": clip(record.job, 200),
        "batch": record.batch_id,
        "progress": record_text.percent(status.progress),
        "message": not record.is_batch and clip(status.message, _TEXT_LENGTH),
        **(_batch_fields(store, record) if record.is_batch else {"attempts": str(status.attempts)}),
        "pushed": record.pushed_at and timestamp(record.pushed_at),
        "started": record.started_at and timestamp(record.started_at),
        "ended": record.ended_at and timestamp(record.ended_at),
        "record expires": record.expires_in is not None and f"in {duration(record.expires_in)}",
        "error": clip(status.error or "", _TEXT_LENGTH),
        "result": status.result is not None and result,
    }
    say_job({name: text for name, text in fields.items() if text})
    if not whole:
        say("The result is cut short; --json prints it whole.", err=True)
    if record.is_batch:
        _say_members(_unsuccessful(store, record))


def _batch_fields(store: Store, batch: Record) -> dict[str, str]:
    counts = [f"{count:,} {name}" for name, count in record_text.counts(batch.status).items()]
    fields = {"jobs": f"{batch.status.total:,} in all: {', '.join(counts)}"}
    if then := records.then_job(store, batch):
        name = f"{clip(then.job, 200)} {then.status.id}"
        fields["then"] = f"{name} {record_text.predicate(then)} in {then.queue}"
    elif batch.then and not batch.status.ended:
        queue, name = batch.then
        when = record_text.when_then_is_queued(batch)
        fields["then"] = f"{clip(name, 200)} will be queued in {queue} {when}"
    return fields


def _unsuccessful(store: Store, batch: Record) -> Unsuccessful:
    return records.unsuccessful(store, batch, _MEMBERS_LISTED, 0, _MOST_MEMBERS_READ)


def _say_members(found: Unsuccessful) -> None:
    if found.members:
        some = ", among them" if len(found.members) < found.total else ""
        say(f"{found.total:,} did not succeed{some}:")
        rows = [
            (each.id, each.state, each.attempts, record_text.first_line(each.error) or "-")
            for each in (member.status for member in found.members)
        ]
        click.echo(table(("id", "state", "attempts", "error"), rows))
    if found.unread_from:
        say(f"Only the first {found.unread_from:,} of its jobs were read.", err=True)


def as_json(store: Store, record: Record) -> dict[str, Any]:
    of_status = "state", "ended", "progress", "message", "result", "error", "attempts"
    of_record = "cancel_requested", "batch_id", "pushed_at", "started_at", "ended_at"
    return {
        **{name: getattr(record.status, name) for name in of_status},
        **{name: getattr(record, name) for name in of_record},
        "batch": _batch_as_json(store, record) if record.is_batch else None,
    }


def _batch_as_json(store: Store, batch: Record) -> dict[str, Any]:
    then = records.then_job(store, batch)
    return {
        **{name: getattr(batch.status, name) for name in BATCH_COUNTS},
        "then": then and _briefly(then),
        "unsuccessful": [_briefly(member) for member in _unsuccessful(store, batch).members],
    }


def _briefly(record: Record) -> dict[str, Any]:
    return {"id": record.status.id, "state": record.status.state, "error": record.status.error}
