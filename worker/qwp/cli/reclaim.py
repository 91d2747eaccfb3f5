"""`qwp reclaim`."""

from collections.abc import Iterator

import click

from qwp.admin import failures
from qwp.admin.display import clip, counted
from qwp.cli.filters import yes_option
from qwp.cli.options import REDIS, with_settings
from qwp.cli.output import (
    confirm,
    is_interactive,
    json_option,
    run_with_progress,
    say,
    say_json,
    table,
)
from qwp.cli.queue_names import look_up_readable
from qwp.config.settings import Settings
from qwp.store import Store

_LISTED = 20


@click.command()
@click.argument("queue")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Only the N oldest.")
@click.option("--dry-run", is_flag=True, help="Show them, and change nothing.")
@yes_option
@json_option
@with_settings(*REDIS)
def reclaim(
    settings: Settings, queue: str, limit: int | None, dry_run: bool, yes: bool, as_json: bool
) -> None:
    """Requeue jobs that dead PHP workers left in processing.

    Stop the queue's PHP workers first: a job that one is still running looks the same, and would
    run twice. Jobs held by `qwp worker` are never touched; they are recovered automatically.
    """
    store = Store(settings)
    view = look_up_readable(store, queue)
    wanted = min(view.ownerless, limit or view.ownerless)
    moved = wanted if dry_run else 0

    def steps(among: set[int] | None) -> Iterator[int]:
        nonlocal moved
        # A pass can miss entries that shift as our own jobs end, so repeat until one finds none.
        before = None
        while before != moved:
            before = moved
            for _ in store.ownerless.find(queue, wanted - moved, reclaim=True, among=among):
                moved += 1
                yield 1

    if wanted and not dry_run:
        chosen = None
        if not yes and is_interactive():
            # A job that a PHP worker starts during the question is surely running: spare it.
            found = [hash(data) for data in store.ownerless.find(queue, wanted)]
            chosen, wanted = set(found), len(found)
            jobs = counted(wanted, "job")
            confirm(f"Any that a PHP worker is still running will run twice. Requeue {jobs}?")
            store.close()  # a proxy may have dropped the connection while we waited for the answer
        run_with_progress(steps(chosen), wanted, "Reclaiming")
    if as_json:
        say_json({"queue": queue, "reclaimed": moved, "dry_run": dry_run})
    elif not wanted:
        say(f"{queue} has no ownerless jobs in processing.")
    elif dry_run:
        oldest = map(failures.read, store.ownerless.find(queue, min(wanted, _LISTED)))
        if rows := [
            (clip(j.id, 64), clip(j.job, 60), clip(j.system_id or "-", 64)) for j in oldest
        ]:
            click.echo(table(("id", "job", "system_id"), rows))
        say(f"Would move {counted(wanted, 'job')} of {queue} from processing to pending.")
    else:
        say(f"Moved {counted(moved, 'job')} of {queue} from processing to pending.")
    if view.orphaned:
        held = counted(view.orphaned, "job")
        say(f"The next worker to serve {queue} will recover {held} of silent workers.", err=True)
