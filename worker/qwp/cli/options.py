"""Turning declared settings into flags."""

import functools
from collections.abc import Callable
from typing import Any, Literal, get_args

import click

from qwp.config.declaration import Declaration
from qwp.config.settings import DECLARATIONS, load

Command = Callable[..., Any]

REDIS = (
    "redis_url",
    "redis_ca_file",
    "redis_cert_file",
    "redis_key_file",
    "key_prefix",
    "push_side",
)


def _option(setting: Declaration) -> Callable[[Command], Command]:
    assert setting.flag
    default = int(setting.default) if setting.kind is bool else setting.default
    shown = "" if default in ("", ()) else f"; default: {default}"
    help_text = f"{setting.description}  [{setting.variable}{shown}]"
    if setting.kind is bool:  # --x, --x=1 and --x=0
        return click.option(
            setting.flag, is_flag=False, flag_value="1", metavar="[1|0]", help=help_text
        )
    metavar = {int: "N", float: "SECONDS", tuple: "A,B"}.get(setting.kind, "TEXT")
    if setting.kind is Literal:
        metavar = "|".join(get_args(get_args(setting.type)[0]))
    return click.option(
        setting.flag, metavar=metavar, help=help_text, multiple=setting.kind is tuple
    )


def with_settings(*names: str) -> Callable[[Command], Command]:
    """Give a command the flags of these settings, and pass it `settings` in their place."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**arguments: Any) -> Any:
            given = {name: arguments.pop(name) for name in names}
            for name, value in given.items():
                if isinstance(value, tuple):  # --queues=a --queues=b
                    given[name] = ",".join(value) if value else None
            return command(settings=load(given), **arguments)

        decorated: Command = run
        for setting in reversed(DECLARATIONS):
            if setting.name in names:
                decorated = _option(setting)(decorated)
        return decorated

    return decorate
