"""`qwp pending merge`."""

from collections.abc import Iterator

import click

from qwp.admin.display import counted
from qwp.admin.outcome import ActionOutcome
from qwp.cli.options import REDIS, with_settings
from qwp.cli.output import json_option, reporting_a_stop, run_with_progress, say, say_json
from qwp.cli.queue_names import look_up_readable
from qwp.config.settings import Settings
from qwp.store import Store


@click.command()
@click.argument("queue")
@json_option
@with_settings(*REDIS)
def merge(settings: Settings, queue: str, as_json: bool) -> None:
    """Move the jobs in tenants' lists back to the front of pending.

    Workers with --fair-by move jobs to those lists, which PHP and older workers do not see. Stop
    them first, or they will sort the jobs again. It is safe to interrupt, and to run again.

    \b
    qwp pending merge emails
    """
    store = Store(settings)
    view, outcome = look_up_readable(store, queue), ActionOutcome("merge", queue)
    if view.tenants:
        with reporting_a_stop(outcome):
            steps = _merge(store, outcome, view.tenants.jobs)
            run_with_progress(steps, view.tenants.jobs, "Merging")
    if as_json:
        say_json({"queue": queue, "merged": outcome.done})
    elif outcome.done:
        say(*outcome.finished())
    else:
        say(f"{queue} has no jobs in tenants' lists, so there is nothing to merge.")
    fields = store.snapshot([queue]).fair_by_fields(queue)
    if sorters := fields.total() - fields[""]:
        say(
            f"Warning: {queue} has {counted(sorters, 'live worker')} with --fair-by, so its jobs "
            "will be sorted again. Merge once no such worker is left.",
            err=True,
        )


def _merge(store: Store, outcome: ActionOutcome, jobs: int) -> Iterator[int]:
    """Yields how many each call has merged. Past `jobs`, workers must be sorting them again."""
    shown = 0
    for _ in store.tenants.merge(outcome.queue, outcome):
        if outcome.done > jobs:
            break
        yield outcome.done - shown
        shown = outcome.done
    yield min(outcome.done, jobs) - shown
