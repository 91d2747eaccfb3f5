"""What taking turns by tenant costs, and what it gives."""

import time
from itertools import product

from benchmarks.harness import Bench, Figures
from benchmarks.scenario import Fact, Scenario, Target, Value, ratio
from benchmarks.scenarios.flood import PENDING, tenants_job

FAIR = "--fair-by=system_id"
JOBS, CONCURRENCY = 100_000, 32
LIMITS = "--tenant-concurrency=bench=32", "--tenant-rate-limit=bench=100000/s"
# Name -> how many tenants, and the worker's flags.
WAYS = {
    "no turns": (10, ()),
    "10 tenants": (10, (FAIR,)),
    "10,000 tenants": (10_000, (FAIR,)),
    "10 tenants, with both limits": (10, (FAIR, *LIMITS)),
    "10,000 tenants, with both limits": (10_000, (FAIR, *LIMITS)),
}
FLOODS = 20_000, 1_000_000


def fill(bench: Bench, numbers: range, tenants: int, job: str) -> None:
    for start in range(0, len(numbers), 5000):
        jobs = (tenants_job(n, n % tenants) for n in numbers[start : start + 5000])
        bench.redis.lpush(PENDING, *(each.replace('"sync_job"', f'"{job}"') for each in jobs))


def cost(bench: Bench) -> Figures:
    """One worker drains 100,000 no-op jobs at concurrency 32. They are dealt out over the tenants.

    The clock starts with the first job, so that sorting is counted. The limits are set so high
    that they hold nobody back. Redis's time is its CPU time for the whole run.
    """
    count = bench.scaled(JOBS)
    for _, kind, (name, (tenants, flags)) in product(bench.rounds, ("sync", "async"), WAYS.items()):
        if kind == "async" and LIMITS[0] in flags:
            continue  # the limits are Redis's work, which is the same for both kinds
        with bench.run():
            fill(bench, range(count), tenants, f"{kind}_job")
            before = bench.redis_cpu_seconds()
            bench.start_qwp(CONCURRENCY, f"{kind}_job", more_flags=flags)
            bench.drain(count)
            times = bench.probe.times[:count]
            yield f"{kind}, {name} (jobs/s)", (count - 1) / (max(times) - min(times))
            if kind == "sync":
                spent = bench.redis_cpu_seconds() - before
                yield redis_time(name), spent / count * 1e6


def rate_lost(kind: str, tenants: str) -> Value:
    kept = ratio(f"{kind}, {tenants} tenants (jobs/s)", f"{kind}, no turns (jobs/s)", 100)
    return lambda medians: 100 - kept(medians)


def redis_time(way: str) -> str:
    return f"{way}: Redis's time for a job (µs)"


def behind_a_flood(bench: Bench) -> Figures:
    """One tenant's jobs, and then one of another's, appear in `pending` at one instant.

    They are pushed with `LPUSH` to another key, which is then renamed, so that the worker has no
    head start. It has four slots, and each job takes 20 ms. Without turns, the last job would wait
    100 s, or 83 minutes.
    """
    for _, size in product(bench.rounds, FLOODS):
        count = bench.scaled(size)
        with bench.run():
            fill(bench, range(count), 1, "sync_io")
            bench.redis.lpush(PENDING, tenants_job(count, 1).replace("sync_job", "sync_io"))
            bench.redis.rename(PENDING, "flood")
            bench.start_qwp(4, "sync_io", more_flags=[FAIR])
            bench.wait(lambda: bench.redis.keys("qwp:idle:*"), "the worker to be idle")
            bench.reset_slow_log()
            before, pushed_at = bench.redis.info("memory")["used_memory"], time.time()
            bench.redis.rename("flood", PENDING)
            bench.wait(lambda: bench.probe.runs[count], "the other tenant's job")  # noqa: B023
            yield f"behind {size:,}: its end (s)", bench.probe.times[count] - pushed_at
            grown = bench.redis.info("memory")["used_memory"] - before
            longest = bench.longest_command_ms()
            yield f"behind {size:,}: the longest script (ms)", longest
            if size == max(FLOODS):
                yield f"behind {size:,}: memory added for a job (bytes)", grown / count


SCENARIOS = {
    "fairness": Scenario(
        "Turns by tenant",
        cost,
        [
            *(
                Target(
                    f"rate lost with {tenants} tenants, `def` / `async def`",
                    [rate_lost(kind, tenants) for kind in ("sync", "async")],
                    "at most",
                    25,
                    "%",
                )
                for tenants in ("10", "10,000")
            ),
            Target(
                "Redis's time with 10,000 tenants against 10",
                ratio(redis_time("10,000 tenants"), redis_time("10 tenants")),
                "at most",
                1.5,
                "x",
            ),
            Fact(
                "Redis's time with no turns / 10 / 10,000 tenants / each with both limits",
                list(map(redis_time, WAYS)),
                " µs",
            ),
        ],
    ),
    "turns": Scenario(
        "Behind another tenant's flood",
        behind_a_flood,
        [
            Target("a job ends, behind 20,000", "behind 20,000: its end (s)", "at most", 2, " s"),
            Fact("behind 1,000,000", "behind 1,000,000: its end (s)", " s"),
            Fact(
                "memory added for a waiting job",
                "behind 1,000,000: memory added for a job (bytes)",
                " bytes",
            ),
        ],
        rounds=1,
    ),
}
