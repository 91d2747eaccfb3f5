"""Writes results into docs/benchmarks.md, a scenario at a time. All else on the page is kept."""

import json
import re
import subprocess
from pathlib import Path

from benchmarks import peers
from benchmarks.harness import ROOT, BenchmarkError
from benchmarks.results import Result
from benchmarks.scenarios import SCENARIOS
from benchmarks.sections import SECTIONS, Panels
from benchmarks.tables import ROW_HEADERS, cells, markdown, markdown_row

OTHERS, MACHINES = "other figures", "machines"  # the parts that scenarios share


def summary(name: str, result: Result) -> list[tuple[str, ...]]:
    """A scenario's rows in the table of other figures."""
    scenario = SCENARIOS[name]
    rows = (cells(row, result.medians) for row in scenario.rows)
    return [(f"{scenario.title}: {what}", *rest, f"`{name}`") for what, *rest in rows]


def write_page(page: Path, results: dict[str, Result]) -> None:
    text = page.read_text()
    for name, result in results.items():
        try:
            if name in SECTIONS:
                section = SECTIONS[name](result)
                parts = section.parts
                if section.plot:
                    draw(page.parent / f"images/bench-{name}.svg", section.plot)
            else:
                parts = {OTHERS: with_rows(find_part(text, OTHERS)[1], name, result)}
        except KeyError as missing:
            raise BenchmarkError(f"the saved {name} has no {missing}: run it again") from None
        parts[MACHINES] = with_machine(find_part(text, MACHINES)[1], name, result)
        for part, content in parts.items():
            start, end = find_part(text, part).span(1)
            text = f"{text[:start]}\n{content}\n\n{text[end:]}"
    page.write_text(text)


def find_part(text: str, part: str) -> re.Match[str]:
    """Its first group is what stands between the part's markers."""
    begin, end = f"<!-- generated: {part} -->", "<!-- end -->"
    # It stops at any other marker, so that a lost one cannot cost the prose that follows.
    if found := re.search(f"{re.escape(begin)}((?:(?!<!--).)*){end}", text, re.DOTALL):
        return found
    raise BenchmarkError(f"the page must have {begin} and, after it, {end}")


def with_rows(table: str, name: str, result: Result) -> str:
    """The table of other figures, with one scenario's rows replaced."""
    lines = [markdown([*ROW_HEADERS, "scenario"], [])]
    for each in SCENARIOS:
        if each == name:
            lines += map(markdown_row, summary(name, result))
        else:
            lines += (line for line in table.splitlines() if line.endswith(f"| `{each}` |"))
    return "\n".join(lines)


def with_machine(listing: str, name: str, result: Result) -> str:
    """The list of when and where each scenario was measured, with one scenario moved."""
    runs = {
        scenario: run
        for run, scenarios in re.findall(r"^- (.*?): (`.*`)$", listing, re.MULTILINE)
        for scenario in re.findall(r"`(.+?)`", scenarios)
    } | {name: f"{result.date}, on {result.machine}"}
    grouped: dict[str, list[str]] = {}
    for scenario in filter(runs.__contains__, SCENARIOS):
        grouped.setdefault(runs[scenario], []).append(f"`{scenario}`")
    return "\n".join(f"- {run}: {', '.join(names)}" for run, names in grouped.items())


def draw(path: Path, panels: Panels) -> None:
    peers.install()  # matplotlib is among their packages
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [peers.PYTHON, "-m", "benchmarks.plot", str(path.absolute())]
    subprocess.run(command, input=json.dumps(panels), text=True, cwd=ROOT, check=True)
