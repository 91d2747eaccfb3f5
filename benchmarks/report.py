"""Tables for the terminal, and the generated part of docs/benchmarks.md."""

import inspect
import json
import subprocess
from pathlib import Path

from tabulate import tabulate

from benchmarks import peers
from benchmarks.harness import ROOT, BenchmarkError
from benchmarks.results import Result
from benchmarks.scenarios import SCENARIOS

BEGIN = "<!-- begin: written by python -m benchmarks --report -->"
END = "<!-- end: written by python -m benchmarks --report -->"
# Comparisons with earlier code are repeated more often than the rest, so each has its own part.
OWN_PARTS = "records", "release"
METHOD = """\
Contenders take turns in every round, and ratios compare medians. A run counts only if each of its
jobs ran once. `qwp worker` has leases, timeouts and metrics on, and prefetches nothing. The peers
acknowledge after the job, store no results and prefetch where they can (`benchmarks/peers.py`).
All log at warning and use hiredis. The bare loop is one script call that settles and reserves a
batch, a JSON decode and one histogram, with no lease, timeout or thread."""


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.{1 if abs(value) >= 10 else 2}f}"


def figures_table(result: Result, form: str) -> str:
    rows = [
        (name, number(result.medians[name]), f"{number(min(values))} to {number(max(values))}")
        for name, values in result.figures.items()
    ]
    rounds = max(map(len, result.figures.values()))
    headers = ("figure", "median", f"range of {rounds}") if rounds > 1 else ("figure", "value")
    cells = [row[: len(headers)] for row in rows]
    align = ("left", "right", "right")[: len(headers)]
    return tabulate(cells, headers, form, disable_numparse=True, colalign=align)


def targets_table(results: dict[str, Result], form: str) -> str:
    rows = [
        (
            f"{scenario.title}: {target.what}",
            number(target.figure(results[name].medians)) + target.unit,
            f"{target.comparison} {target.bound:g}{target.unit}",
            "met" if target.is_met(results[name].medians) else "MISSED",
        )
        for name, scenario in SCENARIOS.items()
        if name in results
        for target in scenario.targets
    ]
    headers = ("what", "measured", "target", "result")
    return tabulate(rows, headers, form, disable_numparse=True) if rows else ""


def write_page(page: Path, results: dict[str, Result]) -> None:
    """Rewrite each of the page's generated parts, if there are results for it."""
    if others := {name: results[name] for name in SCENARIOS if name in results.keys() - OWN_PARTS}:
        parts = [f"Measured on {machine}." for machine in {r.machine: 0 for r in others.values()}]
        parts += [METHOD, "## Targets", targets_table(others, "pipe")]
        for name, result in others.items():
            parts += section(page, name, result)
        write_between(page, BEGIN, END, parts)
    for name in OWN_PARTS:
        if name in results:
            parts = [
                *section(page, name, results[name]),
                targets_table({name: results[name]}, "pipe"),
                f"Measured on {results[name].machine}.",
            ]
            begin, end = (marker.replace(" -->", f", from {name} -->") for marker in (BEGIN, END))
            write_between(page, begin, end, parts)


def section(page: Path, name: str, result: Result) -> list[str]:
    """One scenario's paragraphs. Its plot, if it has one, is drawn beside the page."""
    scenario = SCENARIOS[name]
    about = inspect.getdoc(scenario.measure) or ""
    parts = [f"## {scenario.title}", about, f"`python -m benchmarks {name}`, {result.date}:"]
    if scenario.plot:
        image = f"images/bench-{name}.svg"
        draw(page.parent / image, scenario.title, result)
        parts.append(f"![{scenario.title}: the table below as a plot]({image})")
    return [*parts, figures_table(result, "pipe")]


def write_between(page: Path, begin: str, end: str, parts: list[str]) -> None:
    """Replace what stands between the markers. A page without them gets them at its end."""
    text = page.read_text() if page.exists() else "# Benchmarks\n"
    if begin not in text and end not in text:
        text += f"\n{begin}\n{end}\n"
    before, _, rest = text.partition(begin)
    _, found, after = rest.partition(end)
    if not found:
        raise BenchmarkError(f"{page} must have {begin} and, after it, {end}")
    page.write_text(before + "\n\n".join([begin, *parts, end]) + after)


def draw(path: Path, title: str, result: Result) -> None:
    peers.install()  # matplotlib is among their packages
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [peers.PYTHON, "-m", "benchmarks.plot", str(path.absolute()), title]
    subprocess.run(command, input=json.dumps(result.figures), text=True, cwd=ROOT, check=True)
