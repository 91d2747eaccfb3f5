"""Today's code against the latest release's, in one run, so that both meet the same machine."""

from collections.abc import Callable
from functools import partial
from itertools import product
from operator import itemgetter, truediv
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
    samples: int = 1  # a round's figure is their median; short measurements vary more

    def figure(self, side: str) -> str:
        return f"{self.what}, {side} ({self.unit})"

    @property
    def share(self) -> str:
        return f"{self.what}, today's share (%)"

    def target(self) -> Target:
        """Today's code may be up to 10% worse."""
        comparison, bound = ("at least", 90) if self.unit == RATE else ("under", 110)
        return Target(self.what, itemgetter(self.share), comparison, bound, "%")


def worker_rate(what: str, job: str, jobs: int, concurrency: int, samples: int = 1) -> Measure:
    take = partial(speed.worker_rate, job=job, jobs=jobs, concurrency=concurrency)
    return Measure(f"{what}, concurrency {concurrency}", RATE, take, samples)


MEASURES = [
    *(
        worker_rate(f"{kind} no-op", f"{kind}_job", jobs, concurrency, samples=3)
        for (concurrency, jobs), kind in product(speed.OUR_JOBS.items(), speed.KINDS)
    ),
    *(
        worker_rate(f"{kind} I/O", f"{kind}_io", speed.IO_JOBS, speed.IO_CONCURRENCY)
        for kind in speed.KINDS
    ),
    *(Measure(name, RATE, partial(speed.push_rate, method=name), 3) for name in speed.PUSHES),
    Measure("push to start", "ms", lambda bench: median(promptness.waits_ms(bench))),
    Measure("start to first job", "s", footprint.seconds_to_first_job, 3),
    Measure("a default worker's memory", "MiB PSS", footprint.default_worker_mib),
]


def release(bench: Bench) -> Figures:
    """The latest release's code and today's take turns at each measurement, and at going first.
    They use the same Python, packages and Redis. The machine's speed drifts, so a share compares
    each of today's measurements with the release's next to it.
    """
    sides = [(RELEASED, LATEST.root), (TODAY, ROOT)]
    with bench.using_code(ROOT):
        footprint.seconds_to_first_job(bench)  # compiles the libraries and handlers that both use
    for round_number, (position, measure) in product(bench.rounds, enumerate(MEASURES)):
        values: dict[str, list[float]] = {side: [] for side, _ in sides}
        for sample in range(measure.samples):
            swapped = (round_number + position + sample) % 2
            for side, root in reversed(sides) if swapped else sides:
                with bench.using_code(root):
                    values[side].append(measure.take(bench))
        for side, samples in values.items():
            yield measure.figure(side), median(samples)
        yield measure.share, 100 * median(map(truediv, values[TODAY], values[RELEASED]))


SCENARIOS = {
    "release": Scenario("Against the release", release, [each.target() for each in MEASURES]),
}
