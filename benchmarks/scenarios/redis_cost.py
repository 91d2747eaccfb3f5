"""Whether Redis's CPU time stays flat as idle executors, running jobs, queues and workers grow."""

import time
from contextlib import ExitStack, closing
from itertools import product
from typing import NamedTuple

import qwp
from benchmarks.harness import Bench, BenchmarkError, Figures
from benchmarks.scenario import Fact, Scenario, Target, Value, ratio
from benchmarks.scenarios.scale import start_workers
from benchmarks.stand_in import StandIn
from qwp.config.settings import load
from qwp.store import Store

PUSH_EVERY = 0.005
UPKEEP_SECONDS = 20  # some upkeep recurs only every 15 s
LONG_JOBS = 10_000
SETTLE_SECONDS = 2  # for what a worker does only once, after it starts


class RedisLoad(NamedTuple):
    """What Redis does in a second."""

    cpu_ms: float
    commands: float


def watch(bench: Bench, seconds: float) -> RedisLoad:
    """Redis's load in the coming seconds, during which we send it nothing."""

    def commands() -> int:
        return int(bench.redis.info("stats")["total_commands_processed"])

    commands_before = commands()
    cpu_before, began = bench.redis_cpu_seconds(), time.monotonic()
    time.sleep(seconds / 10 if bench.quick else seconds)
    cpu, elapsed = bench.redis_cpu_seconds() - cpu_before, time.monotonic() - began
    return RedisLoad(1000 * cpu / elapsed, (commands() - commands_before) / elapsed)


def check(bench: Bench, workers: int, running: int = 0) -> None:
    """Void the run unless so many workers are live, and hold so many jobs."""
    with closing(Store(load({"redis_url": bench.url}, environ={}))) as store:
        snapshot = store.snapshot(["bench"])
    live = [worker for worker in snapshot.workers.values() if worker.live]
    queue = snapshot.queues["bench"]
    found = len(live), queue.processing, queue.pending + queue.failed + queue.orphaned
    if found != (workers, running, 0):
        raise BenchmarkError(
            f"expected {workers} live workers with {running} jobs, but found {len(live)}: {queue}"
        )


def wait_until_idle(bench: Bench, executors: int) -> None:
    bench.wait(
        lambda: bench.redis.info("clients")["blocked_clients"] >= executors,
        "every executor to be idle",
    )


def acknowledged(bench: Bench) -> int:
    return int(bench.redis.get("queue:bench:metrics:processed_total") or 0)


def trickle_cost(bench: Bench, count: int) -> float:
    """Redis's µs for a push and its job, when each is pushed after the last has run."""
    bench.probe.clear()
    total = acknowledged(bench) + count
    with qwp.Client(bench.url) as client:
        before = bench.redis_cpu_seconds()
        for number in range(count):
            pushed_at = time.monotonic()
            client.push("bench", "sync_job", {"n": number})
            time.sleep(max(pushed_at + PUSH_EVERY - time.monotonic(), 0))
            # The probe is in shared memory, so waiting on it costs Redis nothing.
            bench.wait(lambda: bench.probe.runs[number], f"job {number}", 0.001)  # noqa: B023
        cpu = bench.redis_cpu_seconds() - before
    bench.wait_for_acknowledgements(total)
    bench.wait_for_jobs(count)
    return 1e6 * cpu / count


def backlog_cost(bench: Bench, count: int) -> float:
    """Redis's µs for each job of a backlog."""
    bench.probe.clear()
    total = acknowledged(bench) + count
    with qwp.Client(bench.url) as client:
        before = bench.redis_cpu_seconds()
        client.push_many("bench", "sync_job", [{"n": number} for number in range(count)])
        bench.wait_for_jobs(count)
        cpu = bench.redis_cpu_seconds() - before
    bench.wait_for_acknowledgements(total)
    return 1e6 * cpu / count


def idle_executors(bench: Bench) -> Figures:
    """Redis's CPU time for a push and its job. Jobs are pushed 5 ms apart, each after the last has
    run. Each executor is a default worker of its own, and the time includes all their upkeep
    meanwhile, which is also given alone.
    """
    for executors in 1, 50:
        workers = bench.scaled(executors)
        with bench.run():
            start_workers(bench, workers)
            wait_until_idle(bench, workers)
            time.sleep(SETTLE_SECONDS)
            for _ in bench.rounds:
                cost, upkeep = trickle_cost(bench, bench.scaled(1000)), watch(bench, 2)
                check(bench, workers)
                yield f"idle executors: {executors} (µs/job)", cost
                yield f"idle executors: {executors}, upkeep alone (ms/s)", upkeep.cpu_ms


def running_jobs(bench: Bench) -> Figures:
    """Redis's CPU time over 20 s in which no job starts or ends. Twelve workers of 1,000 slots are
    first idle, and then hold 10,000 `async def` jobs that sleep.
    """
    workers, slots = (3, 400) if bench.quick else (12, 1000)
    with bench.run():
        for _ in range(workers):
            bench.start_qwp(slots, "async_long", more_flags=["--job-timeout=3600"])
        wait_until_idle(bench, workers)
        for jobs in 0, LONG_JOBS:
            count = jobs and bench.scaled(jobs)
            bench.fill(count, "async_long")
            bench.wait_for_jobs(count)
            time.sleep(SETTLE_SECONDS)
            for _ in bench.rounds:
                upkeep = watch(bench, UPKEEP_SECONDS)
                bench.wait_for_jobs(count)  # none has run again
                check(bench, workers, count)
                yield f"running: {jobs:,} (ms/s)", upkeep.cpu_ms


def known_queues(bench: Bench) -> Figures:
    """One default worker without `--queues`, and jobs in one queue; the others have long been
    empty. Redis's CPU time includes the pushes and the upkeep meanwhile. Single jobs are pushed
    5 ms apart, each after the last has run. Commands inside scripts count.
    """
    for queues in 1, 2000:
        names = ["bench", *(f"empty{number}" for number in range(1, bench.scaled(queues)))]
        with bench.run():
            bench.redis.sadd("qwp:queues", *names)
            bench.fill(1)
            bench.start_qwp(queues=())
            bench.wait_for_acknowledgements(1)
            time.sleep(SETTLE_SECONDS)
            for _ in bench.rounds:
                figure = f"queues: {queues:,}, {{}}".format
                yield f"{figure('single jobs')} (µs/job)", trickle_cost(bench, bench.scaled(1000))
                yield f"{figure('a backlog')} (µs/job)", backlog_cost(bench, bench.scaled(3000))
                # Every queue is looked at within 10 s.
                yield f"{figure('idle')} (commands/s)", watch(bench, 10).commands
                check(bench, workers=1)
                if bench.redis.scard("qwp:queues") != len(names):
                    raise BenchmarkError(f"the {len(names)} queues are no longer all known")


def busy_workers(bench: Bench) -> Figures:
    """Redis's CPU time over 20 s for 300 workers, each with 32 long jobs in its 32 slots. The
    workers are stand-ins in one process. Each runs the supervisor's own heartbeat, recovery and
    promotion, in threads and on connections of its own, and has reserved its jobs with the
    executor's own call. No handler runs. A round counts only if every lease stayed live, and every
    stand-in sent at least nine tenths of its heartbeats.
    """
    workers, slots = bench.scaled(300), 32
    with bench.run(), ExitStack() as stack:
        bench.fill(workers * slots)
        stand_ins = []
        for _ in range(workers):
            stand_ins.append(stack.enter_context(closing(StandIn(bench.url, slots))))
            stand_ins[-1].fill_slots()
            stand_ins[-1].start_upkeep()
            time.sleep(1 / workers)  # heartbeats that came together would cost Redis less
        time.sleep(SETTLE_SECONDS)
        for _ in bench.rounds:
            before, began = [each.heartbeats for each in stand_ins], time.monotonic()
            upkeep = watch(bench, UPKEEP_SECONDS)
            sent = [each.heartbeats - then for each, then in zip(stand_ins, before, strict=True)]
            seconds = time.monotonic() - began
            if min(sent) < int(0.9 * seconds) or not all(each.healthy for each in stand_ins):
                raise BenchmarkError(
                    f"a stand-in failed or fell behind: {min(sent)} heartbeats in {seconds:.0f} s"
                )
            if (keepers := sum(each.is_keeper for each in stand_ins)) != 1:
                raise BenchmarkError(f"{keepers} stand-ins do the shared upkeep, instead of one")
            check(bench, workers, workers * slots)
            yield "upkeep (% of a core)", upkeep.cpu_ms / 10
            yield "upkeep (commands/s)", upkeep.commands
            yield "heartbeats (per s)", sum(sent) / seconds


def ending_jobs(bench: Bench) -> Figures:
    """Redis's CPU time for the call that acknowledges one job, which must find it in `processing`.
    The jobs are held by stand-ins: see the scenario `busy-workers`.
    """
    count, others = 100, bench.scaled(LONG_JOBS)
    # How many jobs are reserved before those that end, and how many after.
    cases = {"no others": (0, 0), "10,000 older": (others, 0), "10,000 newer": (0, others)}
    for _, (case, (older, newer)) in product(bench.rounds, cases.items()):
        with bench.run(), ExitStack() as stack:
            bench.fill(older + count + newer)
            slots = [1000] * (older // 1000) + [count] + [1000] * (newer // 1000)
            stand_ins = [stack.enter_context(closing(StandIn(bench.url, each))) for each in slots]
            for stand_in in stand_ins:
                stand_in.fill_slots()
            time.sleep(0.5)  # a job that has only just started is known to be among the newest
            before = bench.redis_cpu_seconds()
            stand_ins[older // 1000].end_jobs()
            cpu = bench.redis_cpu_seconds() - before
            bench.wait_for_acknowledgements(count)
            check(bench, len(stand_ins), older + newer)
            yield f"{case} running (µs/job)", 1e6 * cpu / count


def growth(figure: str, many: str, few: str) -> Value:
    """`figure` with `many` in place of its braces, over the same with `few`."""
    return ratio(figure.format(many), figure.format(few))


ENDINGS = [f"{case} running (µs/job)" for case in ("no others", "10,000 older", "10,000 newer")]
SCENARIOS = {
    "idle-executors": Scenario(
        "50 idle executors",
        idle_executors,
        [
            Target(
                "Redis's time for a push and its job, against 1",
                growth("idle executors: {} (µs/job)", "50", "1"),
                "at most",
                1.5,
                "x",
            )
        ],
        rounds=1,
    ),
    "running-jobs": Scenario(
        "10,000 running jobs",
        running_jobs,
        [
            Target(
                "Redis's upkeep, against none",
                growth("running: {} (ms/s)", "10,000", "0"),
                "at most",
                2,
                "x",
            )
        ],
        rounds=1,
    ),
    "known-queues": Scenario(
        "2,000 empty queues",
        known_queues,
        [
            Target(
                "Redis's time for a single job / one of a backlog, against none",
                [
                    growth(f"queues: {{}}, {how} (µs/job)", "2,000", "1")
                    for how in ("single jobs", "a backlog")
                ],
                "at most",
                3,
                "x",
            )
        ],
        rounds=1,
    ),
    "busy-workers": Scenario(
        "300 busy workers",
        busy_workers,
        [Target("Redis's upkeep, of a core", "upkeep (% of a core)", "under", 10, "%")],
        rounds=1,
    ),
    "ending-jobs": Scenario(
        "Ending a job",
        ending_jobs,
        [Fact("Redis's time, alone / among 10,000 older / newer", ENDINGS, " µs")],
    ),
}
