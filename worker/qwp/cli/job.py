"""`qwp job`."""

import itertools
from typing import Any

import click

from qwp.admin import failures, record_text, records, search
from qwp.admin.display import clip, printable
from qwp.admin.search import Found, Location, Search
from qwp.cli import record_output
from qwp.cli.filters import LISTED, pasted_id
from qwp.cli.options import REDIS, with_settings
from qwp.cli.output import json_option, say, say_job, say_json_list, table, with_progress
from qwp.cli.queue_names import look_up
from qwp.config.settings import Settings
from qwp.errors import QueueError
from qwp.records import Record
from qwp.store import Store

_AFTER_SUCCESS = (
    "one that has succeeded leaves no record without keep_result, and a record takes the whole id"
)


@click.command()
@click.argument("job_id", metavar="ID", callback=pasted_id)
@click.option("--queue", "queues", multiple=True, help="Look only here. May be repeated.")
@json_option
@with_settings(*REDIS)
def job(settings: Settings, job_id: str, queues: tuple[str, ...], as_json: bool) -> None:
    """Show a job or a batch: where it is, and its progress and result if it has a record.

    The start of an id will do for a job that is in a list. One job is shown whole, and several as
    a table. The exit code is 1 if there is none.

    \b
    qwp job 3f9a1c
    """
    store = Store(settings)
    for queue in queues:
        look_up(store, queue)
    batch = records.batch_holding(store, job_id)
    record = records.find(store, job_id)
    found, more = ([], False) if batch else _search(store, job_id, queues, record)
    if record and _is_in(record, queues) and not any(each.match == "id" for each in found):
        found, more = [], False  # a whole id beats those that start with it
    if found:
        _show_found(store, found, as_json)
    elif (record := records.find(store, job_id)) and _is_in(record, queues):  # as it is by now
        _show_record(store, record, as_json)
    else:
        if as_json:
            say_json_list([])
        if batch:
            raise QueueError(record_text.not_queued_yet(batch))
        message = f"no job has an id that starts with {clip(job_id, 100)!r}"
        raise QueueError(printable(f"{message}; {_AFTER_SUCCESS}"))
    if more:
        say(f"These are the first {LISTED} that match; give more of the id.", err=True)


def _is_in(record: Record, queues: tuple[str, ...]) -> bool:
    return not queues or record.queue in queues


def _search(
    store: Store, job_id: str, queues: tuple[str, ...], record: Record | None
) -> tuple[list[Found], bool]:
    """A record says where to look, unless the person does: a producer may have reused the id."""
    if not record or queues:
        looking = Search(store, queues or store.queues.discover(), job_id, only_ids=True)
    elif kinds := search.lists_for(record):
        looking = Search(store, [record.queue], job_id, only_ids=True, kinds=kinds)
    else:
        return [], False
    best = _best(looking, only_one=bool(record) and not queues)
    for queue, error in looking.broken.items():
        say(f"{queue} could not be searched: {error}", err=True)
    return best


def _best(looking: Search, only_one: bool) -> tuple[list[Found], bool]:
    """The jobs with this very id, or else those that start with it; and whether there are more."""
    exact, longer = list[Found](), list[Found]()
    for found in itertools.chain.from_iterable(with_progress(looking, looking, "Searching")):
        kept = exact if found.match == "id" else longer
        if len(kept) <= LISTED:
            kept.append(found)
        if only_one and exact:
            break
    best = exact or longer
    return search.latest(best[:LISTED]), len(best) > LISTED


def _show_record(store: Store, record: Record, as_json: bool) -> None:
    """Of a batch, or of a job that was found in no list."""
    status = record.status
    if as_json:
        named = {"id": status.id, "queue": record.queue}
        place = dict.fromkeys(("position", "due_at", "worker"))
        known = {"job": named | {"job": record.job}, "record": record_output.as_json(store, record)}
        say_json_list([{**named, "state": status.state, **place, **known}])
    else:
        name = f"Batch {status.id}" if record.is_batch else status.id
        say(f"{name} {record_text.predicate(record)} in {record.queue}", "")
        record_output.say_record(store, record)


def _show_found(store: Store, found: list[Found], as_json: bool) -> None:
    snapshot = store.snapshot([each.queue for each in found])
    located = list(zip(found, search.locate(store, snapshot, found), strict=True))
    details = [search.describe(each, where, snapshot) for each, where in located]
    if as_json:
        say_json_list(_as_json(store, each, where) for each, where in located)
    elif len(found) == 1:
        [(one, where)] = located
        say(f"{one.summary.id or 'An entry'} is {where.state} in {one.queue}: {details[0]}", "")
        if record := _whole_record(store, where):
            record_output.say_record(store, record)
            say("Its entry in the list:")
        say_job(failures.fields(one.entry.data))
    else:
        rows = [
            (clip(each.summary.id, 64), clip(each.summary.job, 64), each.queue, where.state, detail)
            for (each, where), detail in zip(located, details, strict=True)
        ]
        click.echo(table(("id", "job", "queue", "state", "where"), rows))


def _whole_record(store: Store, where: Location) -> Record | None:
    """With its result, which it has if the job has succeeded since it was found."""
    return store.records.read(where.record.status.id) if where.record else None


def _as_json(store: Store, found: Found, where: Location) -> dict[str, Any]:
    record = _whole_record(store, where)
    return {
        "id": found.summary.id,
        "queue": found.queue,
        "state": where.state,
        "position": found.entry.position if found.kind == "pending" else None,
        "due_at": found.entry.due_at if found.kind == "delayed" else None,
        "worker": where.worker,
        "job": failures.fields(found.entry.data),
        "record": record and record_output.as_json(store, record),
    }
