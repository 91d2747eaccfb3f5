"""The flags with which commands choose among a queue's jobs, and confirm what they do to them."""

import functools
from collections.abc import Callable
from typing import Any

import click

from qwp.admin.failures import Filter
from qwp.admin.pasted import unwrapped
from qwp.cli.options import REDIS, Command, with_settings
from qwp.cli.queue_names import look_up_readable
from qwp.config.settings import Settings
from qwp.store import Store

LISTED = 50  # rows of a table, unless --limit is given

dry_run_option = click.option("--dry-run", is_flag=True, help="Count them, and change nothing.")
idle_dry_run_option = click.option(
    "--dry-run", is_flag=True, expose_value=False, help="Listing never changes anything."
)
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")


def not_blank(context: click.Context, option: click.Parameter, value: Any) -> Any:
    """An unset shell variable gives an empty filter, which would match every job. Refuse it."""
    if isinstance(value, tuple):
        return tuple(not_blank(context, option, each) for each in value)
    if value is not None and not value.strip():
        raise click.BadParameter("it is empty")
    return (value or "").strip()


def pasted_id(context: click.Context, option: click.Parameter, value: str) -> Any:
    return not_blank(context, option, unwrapped(value))


def with_filters(command: Callable[..., None]) -> Command:
    """Give a command the queue and the filters. It gets a store, queue, view, filter and limit."""
    text = functools.partial(click.option, callback=not_blank)

    @click.argument("queue")
    @text("--id", "ids", multiple=True, metavar="ID", help="Only this job. May be repeated.")
    @text("--job", metavar="NAME", help="Only jobs with this name.")
    @text("--system-id", metavar="ID", help="Only jobs whose payload has this system_id.")
    @text("--error", help="Only jobs with this text in the start of their error, in any case.")
    @click.option("--limit", type=click.IntRange(1, 2**31), metavar="N", help="At most N jobs.")
    @with_settings(*REDIS)
    @functools.wraps(command)
    def run(settings: Settings, queue: str, limit: int | None, **rest: Any) -> None:
        store = Store(settings)
        view = look_up_readable(store, queue)
        wanted = Filter(*(rest.pop(name) for name in ("ids", "job", "system_id", "error")))
        command(store, queue, view, wanted, limit, **rest)

    return run
