"""How soon a job starts, and what waiting for one costs."""

import json
import random
import statistics
import threading
import time

import qwp
from benchmarks.harness import Bench, BenchmarkError, Figures, job_json
from benchmarks.scenario import Scenario, Target

IDLE_WORKERS = {"one named queue": ("bench",), "discovering queues": ()}


def start_idle_worker(bench: Bench, queues: tuple[str, ...] = ("bench",)) -> None:
    """Job 0 shows that the worker is up."""
    bench.fill(1)
    bench.start_qwp(queues=queues)
    bench.wait_for_jobs(1)
    bench.wait_for_acknowledgements(1)
    time.sleep(0.3)


def waits_ms(bench: Bench) -> list[float]:
    """For each of a series of jobs, the time from its push to its start."""
    pauses = random.Random(1)
    count = bench.scaled(400)
    with bench.run():
        start_idle_worker(bench)
        pushed = {}
        for number in range(1, count + 1):
            job = job_json(number)
            pushed[number] = time.time()
            bench.redis.lpush("queue:bench:pending", job)
            time.sleep(pauses.uniform(0.005, 0.015))
        bench.drain(count + 1)
        return [1000 * (bench.probe.times[n] - at) for n, at in pushed.items()]


def latency(bench: Bench) -> Figures:
    """From just before a bare `LPUSH` to the handler's first line, on an idle worker."""
    for _ in bench.rounds:
        waits = waits_ms(bench)
        yield "median (ms)", statistics.median(waits)
        yield "p99 (ms)", statistics.quantiles(waits, n=100, method="inclusive")[98]


def idle(bench: Bench) -> Figures:
    """What `MONITOR` sees of an idle worker. A script call is one command sent."""
    seconds = 2 if bench.quick else 10
    for name, queues in IDLE_WORKERS.items():
        with bench.run():
            start_idle_worker(bench, queues)
            for _ in bench.rounds:
                senders = watch_commands(bench, seconds)
                in_scripts = senders.count("lua")
                yield f"sent, {name} (commands/s)", (len(senders) - in_scripts) / seconds
                yield f"run inside scripts, {name} (commands/s)", in_scripts / seconds


def watch_commands(bench: Bench, seconds: float) -> list[str]:
    """The kind of client behind each command that Redis runs in the coming seconds."""
    senders = []
    with bench.redis.monitor() as monitor:
        bench.redis.echo("begin")  # opens the connection for "end", so that is not counted
        while monitor.next_command()["command"] != "ECHO begin":
            pass
        timer = threading.Timer(seconds, bench.redis.echo, ["end"])
        timer.start()
        while (seen := monitor.next_command())["command"] != "ECHO end":
            senders.append(seen["client_type"])
        timer.join()
    return senders


def delayed(bench: Bench) -> Figures:
    """How late delayed jobs start, half from `qwp.push` and half from a bare `ZADD`."""
    delays = random.Random(1)
    count = bench.scaled(100)
    key = "queue:bench:delayed"
    for _ in bench.rounds:
        with bench.run(), qwp.Client(bench.url) as client:
            start_idle_worker(bench)
            for number in range(1, count + 1):
                delay = delays.uniform(1, 3)
                if number % 2:
                    client.push("bench", "sync_job", {"n": number}, delay_seconds=delay)
                else:
                    bench.redis.zadd(key, {job_json(number): time.time() + delay})
            entries = bench.redis.zrange(key, 0, -1, withscores=True)
            due = {json.loads(job)["payload"]["n"]: score for job, score in entries}
            bench.drain(count + 1)
            lateness = [1000 * (bench.probe.times[n] - at) for n, at in due.items()]
            if min(lateness) < -1:
                raise BenchmarkError(f"a delayed job ran {-min(lateness):.0f} ms early")
            yield "median (ms)", statistics.median(lateness)
            yield "latest (ms)", max(lateness)


SENT = [f"sent, {name} (commands/s)" for name in IDLE_WORKERS]
SCENARIOS = {
    "latency": Scenario(
        "Push to start",
        latency,
        [Target("median / p99", ["median (ms)", "p99 (ms)"], "under", 10, " ms")],
    ),
    "idle": Scenario(
        "An idle worker",
        idle,
        [Target("commands sent, with a named queue / discovering", SENT, "under", 5, " a second")],
        rounds=1,
    ),
    "delayed": Scenario(
        "Delayed jobs",
        delayed,
        [Target("lateness, median / worst", ["median (ms)", "latest (ms)"], "under", 100, " ms")],
    ),
}
