"""The `qwp` command. Each subcommand is imported only when it is asked for."""

import errno
import importlib
import io
import sys
from typing import Any

import click

from qwp.errors import QueueError, SettingError
from qwp.signals import accept_sigterm

# command -> module:function, in qwp.cli
_COMMANDS = {
    "worker": "worker:worker",
    "push": "push:push",
    "stats": "stats:stats",
    "workers": "workers:workers",
    "tenants": "tenants:tenants",
    "schedules": "schedules:schedules",
    "job": "job:job",
    "cancel": "cancel:cancel",
    "pending": "waiting:pending",
    "delayed": "waiting:delayed",
    "failed": "failed:failed",
    "pause": "pause:pause",
    "resume": "pause:resume",
    "reclaim": "reclaim:reclaim",
    "doctor": "doctor:doctor",
    "dashboard": "dashboard:dashboard",
    "dev": "dev:dev",
    "db-metrics": "db_metrics:db_metrics",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, _, function = _COMMANDS[cmd_name].partition(":")
        command: click.Command = getattr(importlib.import_module(f"qwp.cli.{module}"), function)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except QueueError as error:
            failure = click.ClickException(str(error))
            failure.exit_code = 2 if isinstance(error, SettingError) else 1  # type: ignore[misc]
            raise failure from None
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            raise click.ClickException("the disk is full, so the output is not whole") from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="queueworkerpool")
def main() -> None:
    """Run, feed and inspect a Redis job queue.

    Exit codes: 0 done, 1 failed, 2 a wrong flag or setting.
    """
    accept_sigterm()
    # Windows writes to a pipe or file in a code page, which may lack a job's characters.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
