"""What a worker costs Redis follows its own jobs, however many run elsewhere or were abandoned."""

import signal
from collections import Counter

import psutil
import pytest

from tests.support.command_log import CommandLog, ports_of
from tests.support.harness import SHORT_LEASE
from tests.support.wait import wait_until

HANDLERS = """
    import asyncio

    async def long(payload):
        await asyncio.sleep(3600)

    HANDLERS = {"long": long}
"""
READS_A_WHOLE_HASH = b"HKEYS", b"HVALS", b"HGETALL", b"HSCAN"


@pytest.fixture
def start(start_worker):
    return lambda *flags: start_worker(*flags, handlers=HANDLERS)


def wait_for_length(harness, kind, length):
    """Without snapshots, which would fill the command log."""
    key = f"queue:q:{kind}"
    wait_until(lambda: harness.redis.llen(key) == length, what=f"{length} jobs in {key}")


def test_nothing_reads_through_9600_running_jobs(harness, client, store, start):
    client.push_many("q", "long", [{}] * 9600)
    start("--queues=q", "--processes=10", "--concurrency=960").wait_ready()
    wait_for_length(harness, "processing", 9600)
    log = CommandLog(harness.redis)

    def check(step):
        calls = log.take(own=True)
        commands = [command for call in calls for command in call.commands]
        over_all_jobs = [
            command
            for command in commands
            if command[0].upper() in READS_A_WHOLE_HASH and command[1] == b"qwp:owners:q"
        ]
        assert not over_all_jobs, step
        assert 0 < max(len(call.inside) for call in calls) < 500, step

    client.push_many("q", "long", [{}] * 4)
    flags = "--queues=q", "--concurrency=2", "--consumer-name"
    workers = {name: start(*flags, name) for name in ("crashing", "dying")}
    wait_for_length(harness, "processing", 9604)
    check("starting and reserving")

    store.queues.set_paused("q", True)
    snapshot = store.snapshot()
    assert sorted(worker.held for worker in snapshot.workers.values()) == [2, 2, 9600]
    assert (snapshot.queues["q"].owned, snapshot.queues["q"].orphaned) == (9604, 0)
    check("a snapshot")

    workers["crashing"].executors()[0].kill()
    wait_for_length(harness, "pending", 2)
    check("a crashed executor")

    workers["dying"].kill()
    store.workers.expire(next(id for id, seen in snapshot.workers.items() if seen.name == "dying"))
    wait_for_length(harness, "pending", 4)
    check("a dead worker")

    assert workers["crashing"].stop() == 0
    check("leaving")
    assert harness.view().owned == 9600


def test_one_worker_recovers_for_all(harness, client, store, start):
    client.push_many("q", "long", [{}] * 1000)
    dead = start("--queues=q", "--concurrency=1000", f"--lease={SHORT_LEASE}")
    wait_for_length(harness, "processing", 1000)
    store.queues.set_paused("q", True)
    survivors = [start("--queues=q") for _ in range(3)]
    for worker in survivors:
        worker.wait_ready()
    log = CommandLog(harness.redis)

    dead.kill()
    [dead_id] = [id for id, seen in store.snapshot().workers.items() if seen.held]
    # They are stopped until the lease has lapsed, so that all of them notice at once.
    for worker in survivors:
        worker.signal_all(signal.SIGSTOP)
    store.workers.expire(dead_id)
    wait_until(lambda: harness.view().orphaned == 1000)
    for worker in survivors:
        worker.signal_all(signal.SIGCONT)
    wait_for_length(harness, "pending", 1000)

    readers = {
        call.port
        for call in log.take()
        for command in call.inside
        if command[:2] in ([b"HGET", b"qwp:owners:q"], [b"HMGET", b"qwp:owners:q"])
    }
    assert sum(bool(readers & ports_of(psutil.Process(worker.pid))) for worker in survivors) == 1
    assert {job["recoveries"] for job in harness.jobs("pending")} == {1}


def test_a_dead_worker_on_a_queue_that_nobody_serves_disturbs_nobody(harness, client, store, start):
    client.push("q", "long")
    dead = start("--queues=q", "--consumer-name=dead", f"--lease={SHORT_LEASE}")
    start("--queues=other").wait_ready()
    wait_for_length(harness, "processing", 1)
    dead.kill()
    log = CommandLog(harness.redis)

    def scripts_in_three_seconds():
        log.clear()
        then_ms = 1000 * (harness.now() + 3)
        wait_until(lambda: harness.redis.zcount("qwp:workers", then_ms, "+inf"), interval=0.1)
        return [call for call in log.take() if call.is_script]

    before = scripts_in_three_seconds()  # its lease has yet to lapse
    wait_until(lambda: not harness.workers()["dead"].live)
    harness.wait_for_heartbeats_after(1)
    after = scripts_in_three_seconds()

    routine = {script for script, calls in Counter(c.words[1] for c in before).items() if calls > 1}
    # One search is allowed, as every worker makes one now and then.
    assert len([call for call in after if call.words[1] not in routine]) <= 1
    assert harness.view().orphaned == 1

    # Said to be dead, or a worker that has just started would give it some seconds to reconnect.
    store.workers.expire(next(id for id, seen in store.snapshot().workers.items() if seen.held))
    start("--queues=q")
    wait_until(lambda: [job.get("recoveries") for job in harness.jobs("processing")] == [1])
