"""`qwp cancel`."""

import click

from qwp.admin import cancelling
from qwp.admin.display import printable
from qwp.cli.filters import pasted_id
from qwp.cli.options import REDIS, with_settings
from qwp.cli.output import json_option, say, say_json
from qwp.config.settings import Settings
from qwp.errors import QueueError
from qwp.store import Store

_WITHOUT_A_RECORD = (
    "Give the whole id; `qwp job` finds it from its start. A job that was pushed without "
    "keep_result can be deleted while it waits: `qwp pending delete QUEUE --id ID`, or "
    "`qwp delayed delete QUEUE --id ID`."
)


@click.command()
@click.argument("job_id", metavar="ID", callback=pasted_id)
@json_option
@with_settings(*REDIS)
def cancel(settings: Settings, job_id: str, as_json: bool) -> None:
    """Cancel a job that has a record, or a batch.

    A waiting job never starts, and a running one is told to stop. The exit code is 1 if it has
    already ended, or has no record.

    \b
    qwp cancel 3f9a1c0b7e5d4a26b8c1f0e9d7a6b5c4
    """
    done = cancelling.cancel(Store(settings), job_id)
    if as_json:
        say_json({"id": done.id, "outcome": done.outcome})
    if not done.accepted:
        advice = f" {_WITHOUT_A_RECORD}" if done.queue is None else ""
        raise QueueError(printable(done.message + advice))
    if not as_json:
        say(done.message)
    if done.warning:
        say(f"Warning: {done.warning}", err=True)
