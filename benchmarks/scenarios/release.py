"""Today's code against the latest release's, in one run, so that both meet the same machine."""

from collections.abc import Callable
from functools import partial
from itertools import product
from statistics import median
from typing import NamedTuple

from benchmarks.harness import ROOT, Bench, Figures
from benchmarks.scenario import Scenario, Target
from benchmarks.scenarios import footprint, promptness, speed
from tests.support.releases import RELEASES

LATEST = RELEASES[-1]
RELEASED, TODAY = str(LATEST), "today"
RATE = "jobs/s"


class Measure(NamedTuple):
    what: str
    unit: str
    take: Callable[[Bench], float]

    def figure(self, side: str) -> str:
        return f"{self.what}, {side} ({self.unit})"

    @property
    def share(self) -> str:
        return f"{self.what}, today's share (%)"


def worker_rate(what: str, job: str, jobs: int, concurrency: int) -> Measure:
    take = partial(speed.worker_rate, job=job, jobs=jobs, concurrency=concurrency)
    return Measure(f"{what}, concurrency {concurrency}", RATE, take)


NO_OPS = [
    worker_rate(f"{kind} no-op", f"{kind}_job", jobs, concurrency)
    for (concurrency, jobs), kind in product(speed.OUR_JOBS.items(), speed.KINDS)
]
PUSHES = [Measure(name, RATE, partial(speed.push_rate, method=name)) for name in speed.PUSHES]
COSTS = [
    Measure("push to start", "ms", lambda bench: median(promptness.waits_ms(bench))),
    Measure("start to first job", "s", footprint.seconds_to_first_job),
    Measure("a default worker's memory", "MiB PSS", footprint.default_worker_mib),
]
MEASURES = [*NO_OPS, *PUSHES, *COSTS]


def release(bench: Bench) -> Figures:
    """The latest release's code and today's take turns at each measurement, and at going first.
    They use the same Python, packages and Redis. The machine's speed drifts, so a share compares
    each of today's measurements with the release's next to it.
    """
    sides = [(RELEASED, LATEST.root), (TODAY, ROOT)]
    with bench.using_code(ROOT):
        footprint.seconds_to_first_job(bench)  # compiles the libraries and handlers that both use
    for round_number, (position, measure) in product(bench.rounds, enumerate(MEASURES)):
        values = {}
        for side, root in reversed(sides) if (round_number + position) % 2 else sides:
            with bench.using_code(root):
                values[side] = measure.take(bench)
        for side, _ in sides:
            yield measure.figure(side), values[side]
        yield measure.share, 100 * values[TODAY] / values[RELEASED]


# Today's code may be up to 10% worse.
TARGETS = [
    Target(what, [measure.share for measure in measures], comparison, bound, "%")
    for what, measures, comparison, bound in (
        ("no-op rates, `def` / `async def` at 1, and at 32", NO_OPS, "at least", 90),
        ("`push` / `push_many`", PUSHES, "at least", 90),
        ("push to start / start-up / memory", COSTS, "under", 110),
    )
]
SCENARIOS = {"release": Scenario(f"Against {RELEASED}", release, TARGETS)}
