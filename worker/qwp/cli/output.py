"""Printing for the commands. Control characters in jobs' text are escaped here."""

import contextlib
import json
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

import click
from tabulate import tabulate

from qwp.admin.display import printable
from qwp.admin.failures import as_text
from qwp.admin.outcome import ActionOutcome
from qwp.errors import QueueError

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


_Step = TypeVar("_Step")


class Progress(Protocol):
    @property
    def read(self) -> int: ...
    @property
    def total(self) -> int: ...


def say(*lines: str, err: bool = False) -> None:
    for line in lines:
        click.echo(printable(line), err=err)


def say_job(fields: dict[str, Any]) -> None:
    for name, value in fields.items():
        lines = as_text(name, value).split("\n")
        if len(lines) == 1:
            say(f"{name}: {lines[0]}")
        else:
            say(f"{name}:", *(f"    {line}" for line in lines))
    click.echo()


def say_groups(headers: Sequence[str], rows: Sequence[Sequence[str | int]], limit: int) -> None:
    click.echo(table(headers, rows[:limit]))
    if len(rows) > limit:
        say(f"These are the {limit} largest of {len(rows):,}; see --limit.", err=True)


def say_json(value: object) -> None:
    click.echo(json.dumps(value))  # ASCII, so control characters come out escaped


def say_json_list(values: Iterable[object]) -> None:
    """As `say_json`, for values that are too large to hold all at once."""
    opening = "["
    for value in values:
        click.echo(opening + json.dumps(value), nl=False)
        opening = ", "
    click.echo("[]" if opening == "[" else "]")


def table(headers: Sequence[str], rows: Iterable[Sequence[str | int]]) -> str:
    """At least one row. Counts go to the right; text stays as it is, even if it is digits."""
    rows = list(rows)
    return tabulate(
        [[f"{c:,}" if isinstance(c, int) else printable(c) for c in row] for row in rows],
        [header.upper() for header in headers],
        tablefmt="plain",
        disable_numparse=True,
        colalign=["right" if isinstance(cell, int) else "left" for cell in rows[0]],
    )


def is_interactive() -> bool:
    return sys.stdin.isatty()


def confirm(question: str) -> None:
    click.confirm(printable(question), abort=True, err=True)


def run_with_progress(steps: Iterable[int], total: int, label: str) -> None:
    """Run through `steps`, with a progress bar if stderr is a terminal."""
    if not sys.stderr.isatty():
        for _ in steps:
            pass
        return
    with click.progressbar(
        length=total,
        label=label,
        show_pos=True,
        file=sys.stderr,
        update_min_steps=max(total // 200, 1),
    ) as bar:
        for step in steps:
            bar.update(step)
        bar.update_min_steps = 0  # or the last few steps would never be drawn
        bar.update(0)


def with_progress(
    steps: Iterable[_Step], progress: Progress, label: str, beside_output: bool = False
) -> Iterator[_Step]:
    """The steps, with a bar if stderr is a terminal; with `beside_output`, unless stdout is too."""
    if not sys.stderr.isatty() or (beside_output and sys.stdout.isatty()) or not progress.total:
        yield from steps
        return
    with click.progressbar(
        length=progress.total, label=label, show_pos=True, file=sys.stderr
    ) as bar:
        for step in steps:
            bar.length = progress.total
            bar.update(progress.read - bar.pos)
            yield step


@contextlib.contextmanager
def reporting_a_stop(outcome: ActionOutcome) -> Iterator[None]:
    """Say what an action has done if an error, Ctrl-C or SIGTERM ends it."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except (QueueError, KeyboardInterrupt):
        say("", " ".join(outcome.cut_off()), err=True)
        raise
    finally:
        signal.signal(signal.SIGTERM, before)
