"""Jobs a second, beside the peers."""

import sys
from itertools import product

from benchmarks import peers
from benchmarks.harness import Bench, BenchmarkError, Figures
from benchmarks.scenario import Medians, Scenario, Target

KINDS = ("sync", "async")
PEER_CONTENDERS = [(peer, kind) for peer, kinds in peers.PEERS.items() for kind in kinds]
CONTENDERS = [*(("qwp", kind) for kind in KINDS), *PEER_CONTENDERS]
# Sized so that every run lasts a second or two.
OUR_JOBS = {1: 10_000, 32: 50_000}
PEER_JOBS = 4000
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


def throughput(bench: Bench) -> Figures:
    """One worker process drains a backlog of no-op jobs. The first tenth is warm-up."""
    for _, (concurrency, jobs) in product(bench.rounds, OUR_JOBS.items()):
        for kind in KINDS:
            rate = worker_rate(bench, f"{kind}_job", jobs, concurrency)
            yield rate_name(f"qwp {kind}", concurrency), rate
        count = bench.scaled(jobs)
        with bench.run():
            bench.fill(count)
            bench.start([sys.executable, "-m", "benchmarks.contenders.bare_loop"], concurrency)
            yield rate_name("bare loop", concurrency), bench.drain(count)
        count = bench.scaled(PEER_JOBS)
        for peer, kind in PEER_CONTENDERS:
            with bench.run():
                bench.produce(peer, f"{kind}_job", count)
                bench.start_peer(peer, concurrency)
                bench.wait_for_jobs(count)
                yield rate_name(f"{peer} {kind}", concurrency), bench.rate(count)


def lead_over_peers(kind: str, concurrency: int, comparison: str, bound: float) -> Target:
    def lead(medians: Medians) -> float:
        rivals = (rate_name(" ".join(each), concurrency) for each in PEER_CONTENDERS)
        return medians[rate_name(f"qwp {kind}", concurrency)] / max(medians[r] for r in rivals)

    what = f"{kind}, concurrency {concurrency}, against the fastest peer"
    return Target(what, lead, comparison, bound, "x")


def throughput_targets(kind: str, concurrency: int, lead: float) -> list[Target]:
    def share(medians: Medians) -> float:
        ours, bare = (rate_name(each, concurrency) for each in (f"qwp {kind}", "bare loop"))
        return 100 * medians[ours] / medians[bare]

    what = f"{kind}, concurrency {concurrency}, against the bare loop"
    return [
        lead_over_peers(kind, concurrency, "at least", lead),
        Target(what, share, "at least", 75, "%"),
    ]


def io(bench: Bench) -> Figures:
    """Jobs that wait 20 ms, 64 at once. The ideal is 3,200 a second."""
    for _, kind in product(bench.rounds, KINDS):
        yield f"{kind} (jobs/s)", worker_rate(bench, f"{kind}_io", IO_JOBS, IO_CONCURRENCY)


def io_target(kind: str) -> Target:
    def share(medians: Medians) -> float:
        return 100 * medians[f"{kind} (jobs/s)"] / IDEAL_IO_RATE

    return Target(f"{kind}, against the ideal rate", share, "at least", 90, "%")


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


def many_against_one(medians: Medians) -> float:
    return medians["qwp push_many (jobs/s)"] / medians["qwp push (jobs/s)"]


SCENARIOS = {
    "loopback": Scenario(
        "No-op jobs",
        throughput,
        [
            target
            for (concurrency, lead), kind in product(((1, 1.5), (32, 6)), KINDS)
            for target in throughput_targets(kind, concurrency, lead)
        ],
        plot=True,
    ),
    "io": Scenario("I/O jobs", io, [io_target(kind) for kind in KINDS]),
    "push": Scenario(
        "Pushing",
        push,
        [
            Target("push against the fastest peer", push_against_peers, "above", 1, "x"),
            Target("push_many against push", many_against_one, "at least", 10, "x"),
        ],
        plot=True,
    ),
}
