"""The command line of the benchmarks."""

import contextlib
import inspect
import signal
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import click

from benchmarks import peers, report, results, tables
from benchmarks.harness import ROOT, Bench, BenchmarkError
from benchmarks.scenarios import SCENARIOS
from tests.support.redis_server import RedisServer
from tests.support.tools import CACHE

FILE = click.Path(dir_okay=False, path_type=Path)
NEED_PEERS = {"network", "loopback", "push"}
METHODS = "\n\n".join(
    f"{name} (rounds: {scenario.rounds}). {' '.join(inspect.getdoc(scenario.measure).split())}"
    for name, scenario in SCENARIOS.items()
)


@click.command(epilog=f"The scenarios, and their methods:\n\n{METHODS}")
@click.argument("names", nargs=-1, type=click.Choice(list(SCENARIOS)), metavar="[SCENARIO]...")
@click.option(
    "--rounds", type=click.IntRange(1, 50), help="Default: each scenario's own, or 1 with --quick."
)
@click.option("--quick", is_flag=True, help="A tenth of the jobs: shows that it works, no more.")
@click.option("--results", "saved", type=FILE, help="The JSON file. Default: one in the cache.")
@click.option(
    "--report", "reporting", is_flag=True, help="Run nothing: put saved results on the page."
)
@click.option(
    "--page",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    default=ROOT / "docs/benchmarks.md",
    help="What --report writes.",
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

    Runs, or reports, every scenario unless some are named. Exits 1 if a job was lost or repeated,
    but not for a missed target.
    """
    saved = saved or CACHE / "bench" / ("quick.json" if quick else "results.json")
    if reporting:
        found = results.load(saved)
        chosen = {name: found[name] for name in names or SCENARIOS if name in found}
        if not chosen or set(names) - set(chosen):
            missing = ", ".join(name for name in names if name not in chosen) or "any scenario"
            raise click.ClickException(f"{saved} has no results for {missing}: run it first")
        report.write_page(page, chosen)
        click.echo(f"Wrote {', '.join(chosen)} to {page}")
        return
    if not find_spec("hiredis"):
        raise click.ClickException("every contender runs with hiredis: pip install hiredis")
    names = names or tuple(SCENARIOS)
    if NEED_PEERS.intersection(names):
        peers.install()
    measured = run(names, rounds or (1 if quick else None), quick, saved)
    rows = [row for name, result in measured.items() for row in report.summary(name, result)]
    click.echo(f"\n{tables.plain([*tables.ROW_HEADERS, 'scenario'], rows)}\n")
    click.echo(f"{sum(result.seconds for result in measured.values()):.0f} s. Saved in {saved}")
    if failed := [name for name in names if name not in measured]:
        raise click.ClickException(f"no figures for {', '.join(failed)}: see above")


def run(
    names: tuple[str, ...], rounds: int | None, quick: bool, saved: Path
) -> dict[str, results.Result]:
    measured = {}
    with (
        tempfile.TemporaryDirectory(prefix="qwp-bench-") as folder,
        RedisServer(Path(folder), "--save", "") as server,
    ):
        machine = results.describe_machine(server.client.info("server")["redis_version"])
        if quick:
            machine += " (--quick: a tenth of the jobs that the figures name)"
        click.echo(machine)
        for name in names:
            click.echo(f"\n{name} ", nl=False)
            bench = Bench(server, Path(folder), rounds or SCENARIOS[name].rounds, quick)
            started = time.monotonic()
            try:
                figures = measure(name, bench)
            except BenchmarkError as error:
                click.echo(f"FAILED: {error}")
                continue
            seconds = round(time.monotonic() - started, 1)
            measured[name] = results.Result(figures, machine, results.today(), seconds)
            results.save(saved, name, measured[name])
            click.echo(f" {seconds:.0f} s\n{tables.every_figure(measured[name])}")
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
