"""What a longer backlog, more queues, more workers and larger payloads do to the rate."""

import time
from itertools import product

from benchmarks.harness import Bench, Figures
from benchmarks.scenario import Fact, Medians, Scenario, Target
from qwp.config.settings import load
from qwp.store import Store

QUEUES, WORKERS = (1, 10, 100), (1, 5, 50)


def growth(bench: Bench) -> Figures:
    """The first 50,000 jobs of a backlog, at concurrency 32, and the worker's memory then."""
    count = bench.scaled(50_000)
    for _, backlog in product(bench.rounds, (100_000, 1_000_000)):
        with bench.run():
            bench.fill(bench.scaled(backlog))
            bench.start_qwp(32)
            bench.wait_for_jobs(count)
            memory = bench.pss_mib()
            yield f"{backlog:,} waiting (jobs/s)", bench.rate(count)
            yield f"{backlog:,} waiting (MiB PSS)", memory


def rate_change(medians: Medians) -> float:
    return 100 * abs(
        medians["1,000,000 waiting (jobs/s)"] / medians["100,000 waiting (jobs/s)"] - 1
    )


def memory_change(medians: Medians) -> float:
    return abs(medians["1,000,000 waiting (MiB PSS)"] - medians["100,000 waiting (MiB PSS)"])


def queues(bench: Bench) -> Figures:
    """One worker, with its backlog dealt out over the queues."""
    sizes = ((1, 4000), (32, 20_000))
    for _, (concurrency, jobs), number in product(bench.rounds, sizes, QUEUES):
        names = [f"bench{index}" for index in range(number)]
        count = bench.scaled(jobs)
        with bench.run():
            bench.fill(count, queues=names)
            bench.start_qwp(concurrency, queues=names)
            yield f"queues: {number}, concurrency {concurrency} (jobs/s)", bench.drain(count, names)


def workers(bench: Bench) -> Figures:
    """Workers at concurrency 1 on one queue, all sharing this machine's cores with Redis."""
    count = bench.scaled(8000)
    for number in WORKERS:
        with bench.run():
            start_workers(bench, number)
            for done in bench.rounds:
                bench.probe.clear()
                before = bench.redis_cpu_seconds()
                bench.fill(count)
                bench.wait_for_jobs(count)
                bench.wait_for_acknowledgements(count * (done + 1))
                cpu = bench.redis_cpu_seconds() - before
                yield f"workers: {number} (jobs/s)", bench.rate(count)
                yield f"workers: {number} (Redis µs/job)", 1e6 * cpu / count


def start_workers(bench: Bench, number: int) -> None:
    store = Store(load({"redis_url": bench.url}, environ={}))
    for started in range(1, number + 1):
        bench.start_qwp()
        if started % 5 == 0 or started == number:
            bench.wait(
                lambda: len(store.snapshot(["bench"]).workers) == started,  # noqa: B023
                f"{started} workers",
            )
    store.close()
    time.sleep(1)  # a heartbeat can come before the handlers are loaded


def payloads(bench: Bench) -> Figures:
    """One worker at concurrency 32."""
    for _, (kilobytes, jobs) in product(bench.rounds, ((1, 15_000), (100, 1500))):
        count = bench.scaled(jobs)
        with bench.run():
            bench.fill(count, padding=1000 * kilobytes)
            bench.start_qwp(32)
            yield f"{kilobytes} KB (jobs/s)", bench.drain(count)


SCENARIOS = {
    "growth": Scenario(
        "A backlog of 1,000,000",
        growth,
        [
            Target("the rate's difference from 100,000", rate_change, "under", 10, "%"),
            # PSS moves by some hundreds of KiB between identical runs.
            Target("the memory's difference", memory_change, "under", 1, " MiB"),
        ],
    ),
    "queues": Scenario(
        "1 / 10 / 100 busy queues",
        queues,
        [
            Fact(
                f"concurrency {concurrency}",
                [f"queues: {n}, concurrency {concurrency} (jobs/s)" for n in QUEUES],
                " jobs/s",
            )
            for concurrency in (1, 32)
        ],
    ),
    "workers": Scenario(
        "1 / 5 / 50 workers",
        workers,
        [Fact("on this one machine", [f"workers: {n} (jobs/s)" for n in WORKERS], " jobs/s")],
    ),
    "payloads": Scenario(
        "Payloads of 1 KB / 100 KB",
        payloads,
        [Fact("concurrency 32", ["1 KB (jobs/s)", "100 KB (jobs/s)"], " jobs/s")],
    ),
}
