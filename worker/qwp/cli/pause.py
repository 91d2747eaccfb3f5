"""`qwp pause` and `qwp resume`."""

import click

from qwp.admin.display import counted
from qwp.cli.options import REDIS, with_settings
from qwp.cli.output import say
from qwp.cli.queue_names import UnknownQueueError, look_up
from qwp.config.settings import Settings
from qwp.errors import QueueError
from qwp.protocol import QueueView
from qwp.store import Store


@click.command()
@click.argument("queue")
@click.option("--force", is_flag=True, help="Pause it even if its name looks mistyped.")
@with_settings(*REDIS)
def pause(settings: Settings, queue: str, force: bool) -> None:
    """Stop workers from starting a queue's jobs.

    Running jobs finish, and producers can still push. PHP workers do not see the pause.
    """
    store = Store(settings)
    try:
        view = look_up(store, queue)
    except UnknownQueueError as unknown:
        if unknown.looks_mistyped and not force:
            raise QueueError(f"{unknown} To pause it anyway, add --force.") from None
        say(f"Warning: so far, {unknown}", err=True)
        view = QueueView()
    if not store.queues.set_paused(queue, True):
        say(f"{queue} was already paused.")
    else:
        finishing = f" {counted(view.owned, 'running job')} will finish." if view.owned else ""
        say(f"Paused {queue}.{finishing}")


@click.command()
@click.argument("queue")
@with_settings(*REDIS)
def resume(settings: Settings, queue: str) -> None:
    """Let workers start a paused queue's jobs again."""
    store = Store(settings)
    view = look_up(store, queue)
    if store.queues.set_paused(queue, False):
        say(f"Resumed {queue}, with {counted(view.pending, 'job')} pending.")
    else:
        say(f"{queue} was not paused.")
