"""What a job's record costs Redis, and that a job without one costs what it did before."""

import json
from itertools import product
from operator import itemgetter
from statistics import median
from typing import Literal, NamedTuple

from benchmarks.harness import ROOT, Bench, BenchmarkError, Figures, job_json
from benchmarks.scenario import Scenario, Target
from tests.support.releases import Release

BEFORE = Release("26e7ab293f2d4d50e68fd3a320a1404479f8a4dc")  # the last commit without records
JOB, KEEP_SECONDS = "sync_result", 3600
JOBS = {1: 6000, 32: 15_000}  # by concurrency
SAMPLES = 2  # a round, so that each side goes first once
SPANS = "the job alone", "with its push"


class Way(NamedTuple):
    name: str
    method: Literal["push", "push_many", "push_batch", "LPUSH"]
    has_record: bool = False


# The way to push before records, and today's ways that are compared with it.
COMPARISONS = {
    Way("push, before", "push"): [
        Way("push, no record", "push"),
        Way("push, a record", "push", has_record=True),
    ],
    Way("LPUSH, before", "LPUSH"): [Way("LPUSH, a record", "LPUSH", has_record=True)],
    Way("push_many, before", "push_many"): [Way("a batch's member", "push_batch", has_record=True)],
}


def push(bench: Bench, way: Way, count: int) -> None:
    keywords = {"keep_result": KEEP_SECONDS} if way.has_record else {}
    if way.method != "LPUSH":
        bench.produce("qwp", JOB, count, way.method, json.dumps(keywords))
        return
    for number in range(count):
        job = json.loads(job_json(number, JOB)) | keywords
        bench.redis.lpush("queue:bench:pending", json.dumps(job, separators=(",", ":")))


def check_records(bench: Bench, expected: int) -> None:
    """Void the run unless so many records hold a result."""
    with bench.redis.pipeline(transaction=False) as pipeline:
        for key in bench.redis.keys("qwp:job:*"):
            pipeline.hget(key, "result")
        found = sum(b"export.csv" in (result or b"") for result in pipeline.execute())
    if found != expected:
        raise BenchmarkError(f"{found} records hold a result, instead of {expected}")


def cost(bench: Bench, way: Way, concurrency: int) -> dict[str, float]:
    """Redis's µs for a job, over each of the spans."""
    count = bench.scaled(JOBS[concurrency])
    with bench.using_code(BEFORE.root if way in COMPARISONS else ROOT), bench.run():
        began = bench.redis_cpu_seconds()
        push(bench, way, count)
        pushed = bench.redis_cpu_seconds()
        bench.start_qwp(concurrency, JOB)
        bench.drain(count)
        ended = bench.redis_cpu_seconds()
        check_records(bench, count if way.has_record else 0)
    seconds = ended - pushed, ended - began
    return {span: 1e6 * each / count for span, each in zip(SPANS, seconds, strict=True)}


def case(way: Way, concurrency: int, span: str) -> str:
    return f"{way.name}, concurrency {concurrency}, {span}"


def records(bench: Bench) -> Figures:
    """Redis's CPU time for a job that returns a small result. A producer pushes a backlog, one job
    a call except for `push_many` and a batch, and then one worker drains it. "Before" is the code
    of commit `26e7ab2`, the last without records. The two take turns, and a share compares each of
    today's measurements with the one of "before" next to it.
    """
    for _, concurrency, (before, ways) in product(bench.rounds, JOBS, COMPARISONS.items()):
        samples = []
        for sample in range(1 if bench.quick else SAMPLES):
            order = [before, *ways][:: -1 if sample % 2 else 1]
            samples.append({way: cost(bench, way, concurrency) for way in order})
        for span in SPANS:
            microseconds = median(costs[before][span] for costs in samples)
            yield f"{case(before, concurrency, span)} (µs)", microseconds
            for way in ways:
                share = median(costs[way][span] / costs[before][span] for costs in samples)
                yield f"{case(way, concurrency, span)} (% of before)", 100 * share


def target(way: Way, concurrency: int, span: str) -> Target:
    what, bound = case(way, concurrency, span), 200 if way.has_record else 105
    return Target(what, itemgetter(f"{what} (% of before)"), "at most", bound, "%")


TARGETS = [
    target(way, concurrency, span)
    for ways in COMPARISONS.values()
    for way, concurrency, span in product(ways, JOBS, SPANS)
]
SCENARIOS = {"records": Scenario("The cost of a record", records, TARGETS)}
