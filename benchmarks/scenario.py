"""What a scenario is: something that yields named figures, and the targets that they must meet."""

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from benchmarks.harness import Bench, Figures

Medians = dict[str, float]
COMPARISONS = {
    "at least": operator.ge,
    "above": operator.gt,
    "under": operator.lt,
    "at most": operator.le,
}


class Target(NamedTuple):
    what: str
    figure: Callable[[Medians], float]
    comparison: str
    bound: float
    unit: str

    def is_met(self, medians: Medians) -> bool:
        return bool(COMPARISONS[self.comparison](self.figure(medians), self.bound))


class Scenario(NamedTuple):
    """`measure` yields each name once a round; its docstring describes it in the report."""

    title: str
    measure: Callable[[Bench], Figures]
    targets: Sequence[Target] = ()
    plot: bool = False
