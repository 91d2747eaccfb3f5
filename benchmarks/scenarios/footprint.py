"""What a worker costs: memory, start-up time and Redis's CPU."""

import time
from functools import partial
from itertools import product

from benchmarks.harness import Bench, Figures
from benchmarks.scenario import Fact, Medians, Scenario, Target
from benchmarks.scenarios.speed import CONCURRENCIES, PUSHES, push_and_job

MILESTONES = range(100_000, 1_000_001, 100_000)


def million_name(jobs: int) -> str:
    return f"concurrency 32, after {jobs:,} jobs (MiB PSS)"


def default_worker_mib(bench: Bench) -> float:
    with bench.run():
        bench.fill(bench.scaled(10_000))
        bench.start_qwp()
        bench.drain(bench.scaled(10_000))
        return bench.pss_mib()


def memory(bench: Bench) -> Figures:
    """All of a worker's processes together, once. The million jobs run at concurrency 32."""
    yield "default worker, after 10,000 jobs (MiB PSS)", default_worker_mib(bench)
    with bench.run():
        bench.fill(bench.scaled(MILESTONES[-1]))
        bench.start_qwp(32)
        for jobs in MILESTONES:
            bench.wait_for_jobs(bench.scaled(jobs))
            yield million_name(jobs), bench.pss_mib()
        bench.wait_for_acknowledgements(bench.scaled(MILESTONES[-1]))


def memory_growth(medians: Medians) -> float:
    return max(medians[million_name(n)] for n in MILESTONES) - medians[million_name(MILESTONES[0])]


def seconds_to_first_job(bench: Bench) -> float:
    with bench.run():
        bench.fill(1)
        started = time.time()
        bench.start_qwp()
        bench.wait_for_jobs(1)
        return bench.probe.times[0] - started


def startup(bench: Bench) -> Figures:
    """From starting `qwp worker` to the first line of a job that was waiting."""
    seconds_to_first_job(bench)  # the first start compiles bytecode
    for _ in range(3 * len(bench.rounds)):
        yield "start to first job (s)", seconds_to_first_job(bench)


def redis_cpu(bench: Bench) -> Figures:
    """Redis's CPU time for pushing a job of 1 KB, singly and in bulk, and for reserving and
    settling it. It is on loopback, so that one worker keeps Redis as busy as several would across a
    network: a Redis that sleeps between calls spends more on each.
    """
    runs = ("push", 1, 4000), ("push_many", 32, 20_000)
    for _, (method, concurrency, jobs) in product(bench.rounds, runs):
        with bench.as_deployed(), bench.run():
            cost = push_and_job(bench, jobs, method, concurrency)
        yield f"{method} (µs/job)", cost.push
        yield f"reserve and settle, concurrency {concurrency} (µs/job)", cost.job


def push_and_job_us(medians: Medians, method: str, concurrency: int) -> float:
    job = medians[f"reserve and settle, concurrency {concurrency} (µs/job)"]
    return medians[f"{method} (µs/job)"] + job


SCENARIOS = {
    "memory": Scenario(
        "Memory",
        memory,
        [
            Target(
                "a default worker",
                "default worker, after 10,000 jobs (MiB PSS)",
                "under",
                80,
                " MiB",
            ),
            Target("growth from 100,000 jobs to a million", memory_growth, "under", 2, " MiB"),
        ],
        rounds=1,
    ),
    "startup": Scenario(
        "Start-up",
        startup,
        [Target("to the first job", "start to first job (s)", "under", 0.7, " s")],
    ),
    "redis-cpu": Scenario(
        "What one Redis carries",
        redis_cpu,
        [
            Fact(
                f"`{method}` and its job, concurrency 1 / 32",
                [partial(push_and_job_us, method=method, concurrency=n) for n in CONCURRENCIES],
                " µs",
            )
            for method in PUSHES
        ],
    ),
}
