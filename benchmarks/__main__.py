"""The command line of the benchmarks."""

import contextlib
import signal
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import click

from benchmarks import peers, report, results
from benchmarks.harness import ROOT, Bench, BenchmarkError
from benchmarks.scenarios import SCENARIOS
from tests.support.redis_server import RedisServer
from tests.support.tools import CACHE

FILE = click.Path(dir_okay=False, path_type=Path)
NEED_PEERS = {"network", "loopback", "push"}


@click.command(epilog=f"Scenarios: {', '.join(SCENARIOS)}.")
@click.argument("names", nargs=-1, type=click.Choice(list(SCENARIOS)), metavar="[SCENARIO]...")
@click.option("--rounds", type=click.IntRange(1, 50), help="Default: 3, or 1 with --quick.")
@click.option("--quick", is_flag=True, help="A tenth of the jobs: shows that it works, no more.")
@click.option("--results", "saved", type=FILE, help="The JSON file. Default: one in the cache.")
@click.option("--report", "reporting", is_flag=True, help="Run nothing: write the saved results.")
@click.option(
    "--page", type=FILE, default=ROOT / "docs/benchmarks.md", help="What --report writes."
)
def main(
    names: tuple[str, ...],
    rounds: int | None,
    quick: bool,
    saved: Path | None,
    reporting: bool,
    page: Path,
) -> None:
    """Measure the worker beside its peers, and print each figure against its target.

    Runs every scenario unless some are named. Exits 1 if a job was lost or repeated, but not for
    a missed target.
    """
    saved = saved or CACHE / "bench" / ("quick.json" if quick else "results.json")
    if reporting:
        if not saved.exists():
            raise click.ClickException(f"there are no results in {saved}: run the benchmarks first")
        report.write_page(page, results.load(saved))
        click.echo(f"Wrote {page}")
        return
    if not find_spec("hiredis"):
        raise click.ClickException("every contender runs with hiredis: pip install hiredis")
    names = names or tuple(SCENARIOS)
    if NEED_PEERS.intersection(names):
        peers.install()
    measured = run(names, rounds or (1 if quick else 3), quick, saved)
    click.echo(f"\n{report.targets_table(measured, 'simple')}\n")
    click.echo(f"{sum(result.seconds for result in measured.values()):.0f} s. Saved in {saved}")
    if failed := [name for name in names if name not in measured]:
        raise click.ClickException(f"no figures for {', '.join(failed)}: see above")


def run(names: tuple[str, ...], rounds: int, quick: bool, saved: Path) -> dict[str, results.Result]:
    measured = {}
    with (
        tempfile.TemporaryDirectory(prefix="qwp-bench-") as folder,
        RedisServer(Path(folder), "--save", "") as server,
    ):
        bench = Bench(server, Path(folder), rounds, quick)
        machine = results.describe_machine(server.client.info("server")["redis_version"])
        if quick:
            machine += " (--quick: a tenth of the jobs that the figures name)"
        click.echo(machine)
        for name in names:
            click.echo(f"\n{name} ", nl=False)
            started = time.monotonic()
            try:
                figures = measure(name, bench)
            except BenchmarkError as error:
                click.echo(f"FAILED: {error}")
                continue
            seconds = round(time.monotonic() - started, 1)
            measured[name] = results.Result(figures, machine, results.today(), seconds)
            results.save(saved, name, measured[name])
            click.echo(f" {seconds:.0f} s\n{report.figures_table(measured[name], 'simple')}")
    return measured


def measure(name: str, bench: Bench) -> dict[str, list[float]]:
    figures: dict[str, list[float]] = {}
    # Closed on the way out, so that Ctrl-C between two figures stops the scenario's workers.
    with contextlib.closing(SCENARIOS[name].measure(bench)) as scenario:
        for figure, value in scenario:
            figures.setdefault(figure, []).append(value)
            click.echo(".", nl=False)
    return figures


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main(prog_name="python -m benchmarks")
    except BenchmarkError as error:
        sys.exit(f"Error: {error}")
