"""What a job's record costs Redis."""

import json
from itertools import product

from benchmarks.harness import Bench, BenchmarkError, Figures, job_json
from benchmarks.scenario import Scenario, Target

JOB, KEEP_SECONDS = "sync_result", 3600
JOBS = {1: 4000, 32: 10_000}  # by concurrency
SPANS = "the job alone", "with its push"
# Each way of pushing a job with a record, and the way without one that it is compared with.
METHODS = {"push": "push", "LPUSH": "LPUSH", "push_batch": "push_many"}


def push(bench: Bench, method: str, has_record: bool, count: int) -> None:
    keywords = {"keep_result": KEEP_SECONDS} if has_record else {}
    if method != "LPUSH":
        bench.produce("qwp", JOB, count, method, json.dumps(keywords))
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


def cost(bench: Bench, method: str, has_record: bool, concurrency: int) -> dict[str, float]:
    """Redis's µs for a job, over each of the spans."""
    count = bench.scaled(JOBS[concurrency])
    with bench.run():
        began = bench.redis_cpu_seconds()
        push(bench, method, has_record, count)
        pushed = bench.redis_cpu_seconds()
        bench.start_qwp(concurrency, JOB)
        bench.drain(count)
        ended = bench.redis_cpu_seconds()
        check_records(bench, count if has_record else 0)
    seconds = ended - pushed, ended - began
    return {span: 1e6 * each / count for span, each in zip(SPANS, seconds, strict=True)}


def figure(method: str, concurrency: int, span: str) -> str:
    return f"{method}, concurrency {concurrency}, {span} (times a plain job)"


def records(bench: Bench) -> Figures:
    """Redis's CPU time for a job with a record, over that for a plain job measured just before it.
    A producer pushes a backlog, and then one worker drains it. Each job returns a small result. A
    batch's member is compared with a job of `push_many`.
    """
    for _, concurrency, (method, plain_method) in product(bench.rounds, JOBS, METHODS.items()):
        plain = cost(bench, plain_method, False, concurrency)
        recorded = cost(bench, method, True, concurrency)
        for span in SPANS:
            yield figure(method, concurrency, span), recorded[span] / plain[span]


TARGETS = [
    Target(
        f"Redis's time at concurrency {concurrency}, {span}, by `push` / `LPUSH` / a batch",
        [figure(method, concurrency, span) for method in METHODS],
        "at most",
        2,
        "x",
    )
    for concurrency, span in product(JOBS, SPANS)
]
SCENARIOS = {"records": Scenario("A record, against none", records, TARGETS)}
