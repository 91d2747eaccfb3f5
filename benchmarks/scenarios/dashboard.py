"""The dashboard with a long list of failed jobs."""

import http.client
import time

from benchmarks.harness import Bench, BenchmarkError, Figures, job_json
from benchmarks.scenario import Fact, Scenario
from tests.support.wait import free_port
from tests.support.worker import QWP

KEY = "queue:bench:failed"
FIRST, LATER = "the first view, which reads them all (ms)", "a later view (ms)"


def failed_json(number: int) -> str:
    error = f"ConnectionRefusedError: no answer for order {number} of guest{number}@example.com"
    fields = f',"last_error":"{error}","traceback":"{"x" * 900}"}}'
    return job_json(number, f"job_{number % 5}").removesuffix("}") + fields


def milliseconds(port: int, path: str, expected: str) -> float:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    started = time.perf_counter()
    connection.request("GET", path)
    page = connection.getresponse().read().decode()
    taken = time.perf_counter() - started
    connection.close()
    if expected not in page:
        raise BenchmarkError(f"{path} does not show {expected!r}")
    return 1000 * taken


def is_up(port: int) -> bool:
    try:
        return bool(milliseconds(port, "/healthz", "ok"))
    except ConnectionRefusedError:
        return False


def one_round(bench: Bench) -> Figures:
    count, port, path = bench.scaled(100_000), free_port(), "/failed?queue=bench"
    for start in range(0, count, 1000):
        bench.redis.lpush(KEY, *map(failed_json, range(start, start + 1000)))
    bench.redis.sadd("qwp:queues", "bench")
    bench.start([QWP, "dashboard", f"--port={port}"])
    bench.wait(lambda: is_up(port), "the dashboard")
    yield FIRST, milliseconds(port, path, f"{count:,} jobs")
    yield LATER, milliseconds(port, path, f"{count:,} jobs")
    matching = f"{count // 5:,} matching jobs"
    yield "filtered (ms)", milliseconds(port, f"{path}&job=job_1&search=order", matching)
    bench.redis.rpop(KEY, 25)
    bench.redis.lpush(KEY, failed_json(count))
    yield "after jobs have come and gone (ms)", milliseconds(port, path, f"{count - 24:,} jobs")
    yield "memory (MiB PSS)", bench.pss_mib()


def failed_page(bench: Bench) -> Figures:
    """The page of failed jobs, grouped by cause, with 100,000 of 1 KB whose errors all differ."""
    for _ in bench.rounds:
        with bench.run():
            yield from one_round(bench)


SCENARIOS = {
    "dashboard": Scenario(
        "The dashboard",
        failed_page,
        [
            Fact("100,000 failed jobs, the first / a later view", [FIRST, LATER], " ms"),
            Fact("its memory then", "memory (MiB PSS)", " MiB"),
        ],
        rounds=1,
    )
}
