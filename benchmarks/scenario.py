"""What a scenario is: something that yields named figures, and the rows that sum them up."""

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from benchmarks.harness import Bench, Figures

Medians = dict[str, float]
# A figure's name, or a function that works a number out from several figures.
Value = str | Callable[[Medians], float]
COMPARISONS = {
    "at least": operator.ge,
    "above": operator.gt,
    "under": operator.lt,
    "at most": operator.le,
}


class Fact(NamedTuple):
    """A row of the report. A list of values stands side by side in it, as in "1.2 / 3.4"."""

    what: str
    figure: Value | list[Value]
    unit: str


class Target(NamedTuple):
    """A row each of whose values must meet a bound."""

    what: str
    figure: Value | list[Value]
    comparison: str
    bound: float
    unit: str

    def is_met_by(self, value: float) -> bool:
        return bool(COMPARISONS[self.comparison](value, self.bound))


class Scenario(NamedTuple):
    """`measure` yields each name once a round, and its docstring is its method in `--help`."""

    title: str
    measure: Callable[[Bench], Figures]
    rows: Sequence[Fact | Target]
    rounds: int = 3  # one is enough where a round is itself a long average


def values(row: Fact | Target, medians: Medians) -> list[float]:
    wanted = row.figure if isinstance(row.figure, list) else [row.figure]
    return [medians[each] if isinstance(each, str) else each(medians) for each in wanted]


def ratio(numerator: str, denominator: str, scale: float = 1) -> Value:
    return lambda medians: scale * medians[numerator] / medians[denominator]
