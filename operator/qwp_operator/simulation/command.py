"""The `qwp-operator simulate` command."""

import contextlib
import json
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import click
from tabulate import tabulate

from qwp.errors import SettingError
from qwp_operator.simulation.pods import Conditions
from qwp_operator.simulation.pool_file import read_pool_file
from qwp_operator.simulation.replay import Replay, Summary
from qwp_operator.simulation.trace import read_trace

_INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command(context_settings={"show_default": True})
@click.argument("trace", type=_INPUT)
@click.option("--pool", required=True, type=_INPUT, help="A manifest with one QueueWorkerPool.")
@click.option(
    "--pod-start-seconds",
    default=10.0,
    type=click.FloatRange(0, 3600),
    help="From asking for a pod until it takes jobs.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also draw the pods and the waits in this .svg, .png or .pdf file.",
)
def simulate(
    trace: Path, pool: Path, pod_start_seconds: float, as_json: bool, plot: Path | None
) -> None:
    """Replay TRACE through the operator's own policy, with no cluster or Redis.

    TRACE is a CSV with the columns arrival_seconds and duration_seconds.
    """
    if not pod_start_seconds >= 0:  # NaN is within every range
        raise click.BadParameter("it must be a number", param_hint="--pod-start-seconds")
    if plot and plot.suffix.lower() not in (".svg", ".png", ".pdf"):
        raise click.BadParameter("its name must end in .svg, .png or .pdf", param_hint="--plot")
    if plot and not find_spec("matplotlib"):
        raise click.ClickException("--plot needs matplotlib: pip install 'queueworkerpool[plot]'")
    with _errors_named_after(pool):
        simulated = read_pool_file(pool)
    with _errors_named_after(trace):
        jobs, start = read_trace(trace, simulated.settings.queues)
    if simulated.spec.scaling.windows and start is None:
        raise click.ClickException(
            f"{pool}: scaling.windows need the time of day, so the arrivals must be Unix times"
        )
    replay = Replay(simulated, jobs, Conditions(lambda: pod_start_seconds), start or 0)
    with _errors_named_after(pool):
        summary = replay.run()
    click.echo(json.dumps(summary._asdict()) if as_json else _table(summary, replay, len(jobs)))
    if plot:
        from qwp_operator.simulation.plot import draw

        with _errors_named_after(plot):
            draw(replay, trace.name, plot)


@contextlib.contextmanager
def _errors_named_after(path: Path) -> Iterator[None]:
    try:
        yield
    except SettingError as error:
        raise click.ClickException(f"{path}: {error}") from None
    except OSError as error:
        raise click.ClickException(f"{path}: {error.strerror}") from None


def _table(summary: Summary, replay: Replay, jobs: int) -> str:
    floor = summary.floor_pod_seconds
    # Rounded down, so that a missed target never reads as met.
    within = int(summary.within_target * 1000 + 1e-9) / 10
    rows = [
        ("jobs", f"{jobs:,}"),
        (f"started within {replay.target_seconds:,} s", f"{within:.1f}%"),
        ("95th percentile of the wait", f"{summary.p95_wait_seconds:,.1f} s"),
        ("pod-seconds", f"{summary.pod_seconds:,.0f}"),
        ("floor: the work alone", f"{floor:,.0f}"),
        ("pod-seconds over the floor", f"{summary.pod_seconds / floor:,.2f}" if floor else "-"),
        ("pod starts", f"{summary.pod_starts:,}"),
        ("most pods at once", f"{summary.max_pods:,}"),
    ]
    return tabulate(rows, tablefmt="plain", disable_numparse=True, colalign=("left", "right"))
