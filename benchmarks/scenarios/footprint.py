"""What a worker costs: memory, start-up time and Redis's CPU."""

import time
from operator import itemgetter

from benchmarks.harness import Bench, Figures
from benchmarks.scenario import Medians, Scenario, Target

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
    """Redis's CPU time for a job, and so the jobs that would fill the one core it runs on."""
    for _ in bench.rounds:
        with bench.run():
            count = bench.scaled(2000)
            before = bench.redis_cpu_seconds()
            bench.produce("qwp", "sync_job", count)
            push = (bench.redis_cpu_seconds() - before) / count
            yield "one push (µs/job)", 1e6 * push
        for concurrency, jobs in ((1, 4000), (32, 20_000)):
            with bench.run():
                count = bench.scaled(jobs)
                bench.fill(count)
                before = bench.redis_cpu_seconds()
                bench.start_qwp(concurrency)
                bench.drain(count)
                work = (bench.redis_cpu_seconds() - before) / count
                yield f"reserve and settle, concurrency {concurrency} (µs/job)", 1e6 * work
                yield (
                    f"a full core, with pushes, concurrency {concurrency} (jobs/s)",
                    1 / (push + work),
                )


SCENARIOS = {
    "memory": Scenario(
        "Memory",
        memory,
        [
            Target(
                "a default worker",
                itemgetter("default worker, after 10,000 jobs (MiB PSS)"),
                "under",
                80,
                " MiB",
            ),
            Target("growth from 100,000 jobs to a million", memory_growth, "under", 2, " MiB"),
        ],
        plot=True,
    ),
    "startup": Scenario(
        "Start-up",
        startup,
        [Target("start to first job", itemgetter("start to first job (s)"), "under", 0.7, " s")],
    ),
    "redis-cpu": Scenario("What one Redis carries", redis_cpu),
}
