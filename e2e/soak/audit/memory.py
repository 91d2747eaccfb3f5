"""Whether any process that lived long kept growing."""

from collections import defaultdict
from statistics import median
from typing import NamedTuple

from e2e.soak.audit.problem import Problem

MIB = 2**20
MOST_GROWTH = 2 * MIB
# A process is judged if it saw this share of all the jobs. Any other is mostly warming up.
LONG_LIFE = 0.1


class Life(NamedTuple):
    process: str
    runs: int
    early: float  # its memory in the second quarter of its runs, once it had warmed up
    late: float  # and in the last quarter


def growing(facts):
    lives = long_lives(facts)
    if not any(life.process.startswith("executor") for life in lives):
        yield Problem(f"no executor lived through {LONG_LIFE:.0%} of the jobs")
    for life in lives:
        if life.late - life.early > MOST_GROWTH:
            yield Problem(describe(life))


def long_lives(facts):
    sizes, runs = defaultdict(list), defaultdict(dict)
    for sample in facts.samples:
        process = sample.process
        for name, size in (
            (f"executor {process.pid} of {process.supervisor}", sample.executor),
            (f"supervisor {process.supervisor}", sample.supervisor),
        ):
            sizes[name].append(size)
            runs[name][process] = sample.runs
    lives = []
    for name, series in sizes.items():
        total, quarter = sum(runs[name].values()), len(series) // 4
        if quarter and total >= LONG_LIFE * len(facts.jobs):
            early, late = series[quarter : 2 * quarter], series[-quarter:]
            lives.append(Life(name, total, median(early), median(late)))
    return lives


def describe(life):
    sizes = f"{life.early / MIB:.1f} to {life.late / MIB:.1f} MiB"
    return f"{life.process} went from {sizes} in {life.runs:,} runs"
