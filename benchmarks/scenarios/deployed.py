"""Workers as they are deployed: Redis across a network, default logging, and payloads of 1 KB."""

import time
from itertools import product
from operator import truediv
from statistics import median
from typing import NamedTuple

from benchmarks.harness import ROOT, Bench, Figures
from benchmarks.scenario import Fact, Medians, Scenario, Target
from benchmarks.scenarios.release import LATEST, RELEASED, TODAY
from benchmarks.scenarios.speed import (
    CONCURRENCIES,
    CONTENDERS,
    Cost,
    lead_over_peers,
    push_and_job,
    rate_name,
)

# For each concurrency, sized so that every run lasts two or three seconds.
JOBS = {
    "qwp": {1: 1500, 32: 25_000},
    "Taskiq": {1: 1500, 32: 4000},
    "BullMQ": {1: 600, 32: 600},
    "Celery": {1: 600, 32: 600},
    "Dramatiq": {1: 1500, 32: 6000},
}
PUSHES = 500


class Run(NamedTuple):
    rate: float
    round_trip_ms: float
    redis_us: float
    log_lines: float
    relay_percent: float


def drain(bench: Bench, system: str, kind: str, concurrency: int) -> Run:
    job = f"{kind}_job"
    count = bench.scaled(JOBS[system][concurrency])
    with bench.as_deployed(), bench.run():
        if system == "qwp":
            bench.produce(system, job, count, "push_many")
        else:
            bench.produce(system, job, count)
        with bench.across_a_network() as network, network.pinging():
            redis_before = bench.redis_cpu_seconds()
            if system == "qwp":
                bench.start_qwp(concurrency, job)
            else:
                bench.start_peer(system, concurrency)
            bench.wait_for_jobs(1)
            began, relay_before = time.time(), network.cpu_seconds()
            bench.wait_for_jobs(count)
            relay_share = (network.cpu_seconds() - relay_before) / (time.time() - began)
            if system == "qwp":
                bench.wait_for_acknowledgements(count)
            redis_seconds = bench.redis_cpu_seconds() - redis_before
            times = bench.probe.times[:count]
            return Run(
                bench.rate(count),
                1000 * network.round_trip(min(times), max(times)),
                1e6 * redis_seconds / count,
                bench.log_lines() / count,
                100 * relay_share,
            )


def push_cost(bench: Bench, system: str) -> float:
    """Redis's µs for one push across the network, with the system's own client."""
    count = bench.scaled(PUSHES)
    with bench.as_deployed(), bench.run(), bench.across_a_network():
        before = bench.redis_cpu_seconds()
        bench.produce(system, "sync_job", count)
        return 1e6 * (bench.redis_cpu_seconds() - before) / count


def network(bench: Bench) -> Figures:
    """One worker process drains a backlog of no-op jobs with payloads of 1 KB. A relay adds 1 ms
    to each round trip to Redis, and each system logs as it does by default, into a pipe that `cat`
    copies to a file. The round trip is the median of `PING`s sent through the relay during the run.
    Redis's time is its CPU time, for the whole run. Pushes are measured apart, one at a time.
    """
    for _ in bench.rounds:
        for concurrency, (system, kind) in product(CONCURRENCIES, CONTENDERS):
            run = drain(bench, system, kind, concurrency)
            case = f"{system} {kind}, concurrency {concurrency}"
            yield rate_name(f"{system} {kind}", concurrency), run.rate
            yield f"{case}, round trip (ms)", run.round_trip_ms
            yield f"{case}, limit (jobs/s)", 1000 * concurrency / run.round_trip_ms
            yield f"{case}, Redis (µs/job)", run.redis_us
            yield f"{case}, log (lines/job)", run.log_lines
            yield f"{case}, relay (% of a core)", run.relay_percent
        for system in JOBS:
            yield f"{system} push, Redis (µs/job)", push_cost(bench, system)


def cost_across_a_network(bench: Bench) -> Cost:
    with bench.as_deployed(), bench.run(), bench.across_a_network():
        return push_and_job(bench, 1500)


def cost_on_loopback(bench: Bench) -> Cost:
    with bench.run():
        return push_and_job(bench, 6000)


SETTINGS = {"1 ms away": cost_across_a_network, "on loopback": cost_on_loopback}


def redis_time(bench: Bench) -> Figures:
    """Redis's CPU time for a push and its job at concurrency 1, today and in the latest release.
    Each pushes a backlog with its own client, one job a call, and drains it with its own worker:
    as in the scenario `network`, and as in `loopback`. In a round each goes first once, and a share
    compares each of today's measurements with the release's next to it.
    """
    sides = [(RELEASED, LATEST.root), (TODAY, ROOT)]
    for _, (setting, measure) in product(bench.rounds, SETTINGS.items()):
        costs: dict[str, list[Cost]] = {RELEASED: [], TODAY: []}
        for side, root in *sides, *reversed(sides):
            with bench.using_code(root):
                costs[side].append(measure(bench))
        for side, samples in costs.items():
            yield f"{setting}, {side}, a push (µs)", median(each.push for each in samples)
            yield f"{setting}, {side}, its job (µs)", median(each.job for each in samples)
            yield f"{setting}, {side}, rate (jobs/s)", median(each.rate for each in samples)
        totals = ([each.push + each.job for each in costs[side]] for side in (TODAY, RELEASED))
        rates = ([each.rate for each in costs[side]] for side in (TODAY, RELEASED))
        yield f"{setting}, today's share of the time (%)", 100 * median(map(truediv, *totals))
        yield f"{setting}, today's share of the rate (%)", 100 * median(map(truediv, *rates))


def release_targets(setting: str) -> list[Target]:
    time_share, rate_share = (f"{setting}, today's share of the {x} (%)" for x in ("time", "rate"))
    return [
        Target(f"Redis's time, {setting}", time_share, "at most", 66.7, "%"),
        Target(f"the rate, {setting}", rate_share, "at least", 100, "%"),
    ]


def relay_percent(medians: Medians) -> float:
    return max(value for name, value in medians.items() if name.endswith("relay (% of a core)"))


SCENARIOS = {
    "network": Scenario(
        "Across a network",
        network,
        [
            lead_over_peers(1, "above", 1),
            lead_over_peers(32, "at least", 4),
            Fact("the relay's CPU, in the run that needs most", relay_percent, "% of a core"),
        ],
    ),
    "redis-time": Scenario(
        f"Against {RELEASED}",
        redis_time,
        [target for setting in SETTINGS for target in release_targets(setting)],
    ),
}
