"""Deleting one tenant's jobs from a flooded queue that is in use."""

import json
import subprocess
import threading
import time
from collections.abc import Iterable
from itertools import product

from benchmarks.harness import Bench, BenchmarkError, Figures, job_json
from benchmarks.probe import CAPACITY
from benchmarks.scenario import Fact, Scenario, Target
from tests.support.worker import QWP, clean_environment

PENDING, FAILED = "queue:bench:pending", "queue:bench:failed"
SIZES = (100_000, 1_000_000)
RATE = 1000  # jobs a second, of the worker and of the producer
FLOODER = 1047
GROUP = "pending", "list", "bench", "--group"


def tenants_job(number: int, system_id: int) -> str:
    return job_json(number).replace('{"n":', f'{{"system_id":{system_id},"n":')


def flood(bench: Bench, key: str, count: int) -> None:
    """Jobs with odd numbers are the flooder's, so that no two of them are neighbours."""
    for start in range(0, count, 5000):
        numbers = range(start, min(start + 5000, count))
        bench.redis.lpush(key, *(tenants_job(n, FLOODER if n % 2 else 768) for n in numbers))


class Producer(threading.Thread):
    """Pushes another tenant's jobs, numbered on from the flood's, until it is stopped."""

    def __init__(self, bench: Bench, first: int) -> None:
        super().__init__(daemon=True)
        self._redis, self.next, self.stopped = bench.redis, first, threading.Event()

    def run(self) -> None:
        while not self.stopped.wait(10 / RATE):
            self._redis.lpush(PENDING, *(tenants_job(self.next + n, 768) for n in range(10)))
            self.next += 10


def timed(bench: Bench, *arguments: str) -> tuple[float, str]:
    """Run a command. Returns its seconds, start-up included, and its output."""
    started = time.perf_counter()
    environment = clean_environment(QUEUE_REDIS_URL=bench.url)
    result = subprocess.run([QWP, *arguments], env=environment, capture_output=True, text=True)
    if result.returncode:
        raise BenchmarkError(f"qwp {' '.join(arguments)} failed:\n{result.stderr}")
    return time.perf_counter() - started, result.stdout


def delete(bench: Bench, kind: str, *more_flags: str) -> tuple[float, int]:
    flags = f"--system-id={FLOODER}", "--yes", "--json", *more_flags
    seconds, printed = timed(bench, kind, "delete", "bench", *flags)
    return seconds, json.loads(printed)["deleted"]


def check(bench: Bench, flooded: int, pushed: int, deleted: int) -> None:
    """The jobs that ran, then those that wait, must be all the others, once each and in order."""
    timed(bench, "pause", "bench")
    bench.wait(lambda: not bench.redis.llen("queue:bench:processing"), "the worker to be idle")
    runs, times = bench.probe.runs[: min(pushed, CAPACITY)], bench.probe.times
    ran = [number for number, count in enumerate(runs) for _ in range(count)]
    ran.sort(key=lambda number: times[number])
    waiting = [json.loads(job)["payload"]["n"] for job in bench.redis.lrange(PENDING, 0, -1)][::-1]

    def others(numbers: Iterable[int]) -> list[int]:
        return [number for number in numbers if number >= flooded or number % 2 == 0]

    if others(ran) + waiting != others(range(pushed)):
        raise BenchmarkError("a job was lost, repeated or reordered, or one of the flood was left")
    if deleted != flooded // 2 - (len(ran) - len(others(ran))):
        raise BenchmarkError(f"{deleted} is not the number of jobs that were deleted")


def one_round(bench: Bench, size: int) -> Figures:
    count = bench.scaled(size)
    flood(bench, PENDING, count)
    yield f"{size:,}: count by name and tenant (s)", timed(bench, *GROUP)[0]
    yield f"{size:,}: find a job by its id (s)", timed(bench, "job", f"{count - 1:032x}")[0]
    bench.start_qwp(more_flags=[f"--rate-limit=bench={RATE}/s"])
    bench.wait_for_jobs(1)
    producer = Producer(bench, count)
    producer.start()
    dry_run, _ = delete(bench, "pending", "--dry-run")
    bench.reset_slow_log()
    try:
        seconds, deleted = delete(bench, "pending")
    finally:
        producer.stopped.set()
        producer.join()
    longest = bench.longest_command_ms()
    check(bench, count, producer.next, deleted)
    yield f"{size:,}: delete (s)", seconds
    yield f"{size:,}: delete, less a dry run (s)", seconds - dry_run
    yield f"{size:,}: jobs deleted", deleted
    yield f"{size:,}: the longest script (ms)", longest


def flooded_queue(bench: Bench) -> Figures:
    """`qwp pending delete` takes every other job of a queue, at 190 bytes each.

    A worker and a producer each go on at 1,000 jobs a second. A run counts only if all other jobs
    ran once or still wait, in order. Times are of the whole command; a dry run is its start-up and
    its count. For comparison, `qwp failed delete` takes half of 100,000 jobs from a list that is
    at rest, seeking each one by its position.
    """
    for _, size in product(bench.rounds, SIZES):
        with bench.run():
            yield from one_round(bench, size)
    with bench.run():
        flood(bench, FAILED, bench.scaled(100_000))
        yield "100,000: delete from `failed` (s)", delete(bench, "failed")[0]


SCENARIOS = {
    "flood": Scenario(
        "A flooded queue",
        flooded_queue,
        [
            Fact(
                "among 1,000,000, count by name and tenant / find one by its id",
                ["1,000,000: count by name and tenant (s)", "1,000,000: find a job by its id (s)"],
                " s",
            ),
            Target("delete half of 100,000", "100,000: delete (s)", "at most", 1.4, " s"),
            Target("delete half of 1,000,000", "1,000,000: delete (s)", "at most", 57, " s"),
            Target(
                "its longest script", "1,000,000: the longest script (ms)", "at most", 100, " ms"
            ),
            Fact("delete half of 100,000 from `failed`", "100,000: delete from `failed` (s)", " s"),
        ],
        rounds=1,
    )
}
