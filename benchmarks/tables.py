"""Figures as text, for the terminal and for Markdown."""

from collections.abc import Iterable, Sequence

from tabulate import tabulate

from benchmarks.results import Result
from benchmarks.scenario import Fact, Medians, Target, values

ROW_HEADERS = "what", "figure", "target"


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.{1 if abs(value) >= 10 else 2}f}"


def span(rounds: list[float]) -> str:
    return f"{number(min(rounds))} to {number(max(rounds))}"


def cells(row: Fact | Target, medians: Medians) -> tuple[str, str, str]:
    """The cells under `ROW_HEADERS`."""
    measured = values(row, medians)
    figure = " / ".join(map(number, measured)) + row.unit
    if isinstance(row, Fact):
        return row.what, figure, ""
    verdicts = ["met" if row.is_met_by(value) else "MISSED" for value in measured]
    verdict = verdicts[0] if len(set(verdicts)) == 1 else " / ".join(verdicts)
    return row.what, figure, f"{row.comparison} {row.bound:g}{row.unit}: {verdict}"


def markdown_row(row: Sequence[str]) -> str:
    """Not padded, so that a change to one row leaves the others as they are."""
    return f"| {' | '.join(row)} |"


def markdown(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(map(markdown_row, [headers, ["---"] * len(headers), *rows]))


def plain(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return tabulate(rows, headers, disable_numparse=True)


def every_figure(result: Result) -> str:
    medians = result.medians
    rows = [(name, number(medians[name]), span(each)) for name, each in result.figures.items()]
    return plain(("figure", "median", "range"), rows)
