"""`qwp job`."""

import itertools
from typing import Any

import click

from qwp.admin import failures, search
from qwp.admin.display import clip, printable
from qwp.admin.search import Found, Search, Whereabouts
from qwp.cli.filters import LISTED, not_blank
from qwp.cli.options import REDIS, with_settings
from qwp.cli.output import json_option, say, say_job, say_json_list, table, with_progress
from qwp.cli.queue_names import look_up
from qwp.config.settings import Settings
from qwp.errors import QueueError
from qwp.store import Store


@click.command()
@click.argument("job_id", metavar="ID", callback=not_blank)
@click.option("--queue", "queues", multiple=True, help="Look only here. May be repeated.")
@json_option
@with_settings(*REDIS)
def job(settings: Settings, job_id: str, queues: tuple[str, ...], as_json: bool) -> None:
    """Find a job by its id, or the start of it, in any queue and any state.

    One job is shown whole, and several as a table. The exit code is 1 if there is none.

    \b
    qwp job 3f9a1c
    """
    store = Store(settings)
    for queue in queues:
        look_up(store, queue)
    looking = Search(store, queues or store.queues.discover(), job_id, only_ids=True)
    found, more = _best(looking)
    for queue, error in looking.broken.items():
        say(f"{queue} could not be searched: {error}", err=True)
    if not found:
        if as_json:
            say_json_list([])
        message = f"no job has an id that starts with {clip(job_id, 100)!r}"
        raise QueueError(printable(f"{message}; one that has succeeded leaves no record"))

    snapshot = store.snapshot([each.queue for each in found])
    located = list(zip(found, search.whereabouts(store, snapshot, found), strict=True))
    details = [search.describe(each, where, snapshot) for each, where in located]
    if as_json:
        say_json_list(itertools.starmap(_as_json, located))
    elif len(found) == 1:
        [(one, where)] = located
        say(f"{one.summary.id or 'An entry'} is {where.state} in {one.queue}: {details[0]}", "")
        say_job(failures.fields(one.entry.data))
    else:
        rows = [
            (clip(each.summary.id, 64), clip(each.summary.job, 64), each.queue, where.state, detail)
            for (each, where), detail in zip(located, details, strict=True)
        ]
        click.echo(table(("id", "job", "queue", "state", "where"), rows))
    if more:
        say(f"These are the first {LISTED} that match; give more of the id.", err=True)


def _best(looking: Search) -> tuple[list[Found], bool]:
    """The jobs with this very id, or else those that start with it; and whether there are more."""
    exact, longer = list[Found](), list[Found]()
    for found in itertools.chain.from_iterable(with_progress(looking, looking, "Searching")):
        if len(kept := exact if found.match == "id" else longer) <= LISTED:
            kept.append(found)
    best = exact or longer
    return search.latest(best[:LISTED]), len(best) > LISTED


def _as_json(found: Found, where: Whereabouts) -> dict[str, Any]:
    return {
        "id": found.summary.id,
        "queue": found.queue,
        "state": where.state,
        "position": found.entry.position if found.kind == "pending" else None,
        "due_at": found.entry.due_at if found.kind == "delayed" else None,
        "worker": where.worker,
        "job": failures.fields(found.entry.data),
    }
