"""Jobs a second, beside the peers."""

import sys
from itertools import product
from typing import NamedTuple

from benchmarks import peers
from benchmarks.harness import Bench, BenchmarkError, Figures
from benchmarks.scenario import Fact, Medians, Scenario, Target, Value, ratio

KINDS, CONCURRENCIES = ("sync", "async"), (1, 32)
PEER_CONTENDERS = [(peer, kind) for peer, kinds in peers.PEERS.items() for kind in kinds]
CONTENDERS = [*(("qwp", kind) for kind in KINDS), *PEER_CONTENDERS]
# Sized so that every run lasts a second or two.
OUR_JOBS = {1: 10_000, 32: 50_000}
PEER_JOBS = {"Taskiq": 3000, "BullMQ": 2000, "Celery": 1500, "Dramatiq": 4000}
IO_JOBS, IO_CONCURRENCY = 6400, 64
IDEAL_IO_RATE = IO_CONCURRENCY / 0.02
PUSHES = {"push": ("sync_job", 3000), "push_many": ("sync_job", 30_000)}


def rate_name(contender: str, concurrency: int) -> str:
    return f"{contender}, concurrency {concurrency} (jobs/s)"


def worker_rate(bench: Bench, job: str, jobs: int, concurrency: int) -> float:
    count = bench.scaled(jobs)
    with bench.run():
        bench.fill(count, job)
        bench.start_qwp(concurrency, job)
        return bench.drain(count)


def push_rate(bench: Bench, method: str) -> float:
    job, jobs = PUSHES[method]
    with bench.run():
        rate = bench.produce("qwp", job, bench.scaled(jobs), method)
        if bench.redis.llen("queue:bench:pending") != bench.scaled(jobs):
            raise BenchmarkError(f"{method} did not queue every job once")
        return rate


class Cost(NamedTuple):
    """Redis's µs for a push and for its job, and the worker's rate."""

    push: float
    job: float
    rate: float


def push_and_job(bench: Bench, jobs: int, method: str = "push", concurrency: int = 1) -> Cost:
    """Push a backlog with our client, and then drain it."""
    count = bench.scaled(jobs)
    began = bench.redis_cpu_seconds()
    bench.produce("qwp", "sync_job", count, method)
    pushed = bench.redis_cpu_seconds()
    bench.start_qwp(concurrency)
    rate = bench.drain(count)
    ended = bench.redis_cpu_seconds()
    return Cost(1e6 * (pushed - began) / count, 1e6 * (ended - pushed) / count, rate)


def loopback(bench: Bench) -> Figures:
    """One worker process drains a backlog of tiny no-op jobs from a Redis on loopback, and logs
    only warnings. The bare loop settles and reserves a batch with one script call, decodes each
    job's JSON and keeps one histogram, with no lease, timeout or thread.
    """
    for _, (concurrency, jobs) in product(bench.rounds, OUR_JOBS.items()):
        for kind in KINDS:
            rate = worker_rate(bench, f"{kind}_job", jobs, concurrency)
            yield rate_name(f"qwp {kind}", concurrency), rate
        count = bench.scaled(jobs)
        with bench.run():
            bench.fill(count)
            bench.start([sys.executable, "-m", "benchmarks.contenders.bare_loop"], concurrency)
            yield rate_name("bare loop", concurrency), bench.drain(count)
        for peer, kind in PEER_CONTENDERS:
            count = bench.scaled(PEER_JOBS[peer])
            with bench.run():
                bench.produce(peer, f"{kind}_job", count)
                bench.start_peer(peer, concurrency)
                bench.wait_for_jobs(count)
                yield rate_name(f"{peer} {kind}", concurrency), bench.rate(count)


def lead_over_peers(concurrency: int, comparison: str, bound: float) -> Target:
    rivals = [rate_name(" ".join(each), concurrency) for each in PEER_CONTENDERS]

    def lead(kind: str) -> Value:
        ours = rate_name(f"qwp {kind}", concurrency)
        return lambda medians: medians[ours] / max(medians[rival] for rival in rivals)

    what = f"`def` / `async def` at {concurrency}, against the fastest peer"
    return Target(what, list(map(lead, KINDS)), comparison, bound, "x")


def share_of_bare_loop(concurrency: int) -> Target:
    bare = rate_name("bare loop", concurrency)
    shares = [ratio(rate_name(f"qwp {kind}", concurrency), bare, 100) for kind in KINDS]
    what = f"`def` / `async def` at {concurrency}, against the bare loop"
    return Target(what, shares, "at least", 75, "%")


def io(bench: Bench) -> Figures:
    """Jobs that wait 20 ms, 64 at once, on loopback. The ideal is 3,200 a second."""
    for _, kind in product(bench.rounds, KINDS):
        yield f"{kind} (jobs/s)", worker_rate(bench, f"{kind}_io", IO_JOBS, IO_CONCURRENCY)


def share_of_ideal(kind: str) -> Value:
    return lambda medians: 100 * medians[f"{kind} (jobs/s)"] / IDEAL_IO_RATE


def push(bench: Bench) -> Figures:
    """One producer pushes jobs one after another, or all in one call, with no worker running."""
    for _ in bench.rounds:
        for method in PUSHES:
            yield f"qwp {method} (jobs/s)", push_rate(bench, method)
        for peer, kinds in peers.PEERS.items():
            with bench.run():
                yield f"{peer} (jobs/s)", bench.produce(peer, f"{kinds[0]}_job", bench.scaled(1500))
        with bench.run():
            yield "BullMQ addBulk (jobs/s)", bench.produce("BullMQ", "bulk", bench.scaled(3000))


def push_against_peers(medians: Medians) -> float:
    return medians["qwp push (jobs/s)"] / max(medians[f"{peer} (jobs/s)"] for peer in peers.PEERS)


PUSH, PUSH_MANY = (f"qwp {method} (jobs/s)" for method in PUSHES)
SCENARIOS = {
    "loopback": Scenario(
        "On loopback",
        loopback,
        [
            lead_over_peers(1, "at least", 1.5),
            lead_over_peers(32, "at least", 6),
            *map(share_of_bare_loop, CONCURRENCIES),
        ],
    ),
    "io": Scenario(
        "Jobs of 20 ms",
        io,
        [
            Target(
                "64 at once, `def` / `async def`, of the ideal rate",
                list(map(share_of_ideal, KINDS)),
                "at least",
                90,
                "%",
            )
        ],
    ),
    "push": Scenario(
        "Pushing",
        push,
        [
            Fact("`push` / `push_many`", [PUSH, PUSH_MANY], " jobs/s"),
            Target("`push` against the fastest peer", push_against_peers, "above", 1, "x"),
            Target("`push_many` against `push`", ratio(PUSH_MANY, PUSH), "at least", 10, "x"),
        ],
    ),
}
