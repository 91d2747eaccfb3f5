"""Empty queues cost next to nothing, and no queue is forgotten or passed over."""

import signal

import psutil
import pytest

from tests.support.command_log import CommandLog, commands_run, ports_of
from tests.support.harness import entry
from tests.support.wait import wait_until

EMPTY_QUEUES = [f"tenant{number}" for number in range(2000)]
SLOW_HANDLERS = """
    import time
    from pathlib import Path

    def slow(payload, job):
        with Path("queues.txt").open("a") as file:
            print(job.queue, file=file)
        time.sleep(0.1)

    HANDLERS = {"slow": slow}
"""


def wait_for_heartbeat_after(harness, seconds):
    """The harness's own way takes snapshots, which read every queue."""
    then_ms = 1000 * (harness.now() + seconds)
    wait_until(lambda: harness.redis.zcount("qwp:workers", then_ms, "+inf"), interval=0.1)


def run_jobs(client, count, queue="q"):
    total = client.processed_total(queue) + count
    client.push_many(queue, "ok", [{}] * count)
    wait_until(lambda: client.processed_total(queue) == total, interval=0.005)


def commands_for_jobs(harness, client):
    """What a new worker without --queues costs: for a backlog, and for single pushes."""
    worker = harness.start("--log-level=warning")
    run_jobs(client, 1)
    wait_for_heartbeat_after(harness, 0)
    at_first = commands_run(harness.redis)
    run_jobs(client, 500)
    after_backlog = commands_run(harness.redis)
    for _ in range(100):
        run_jobs(client, 1)
    after_pushes = commands_run(harness.redis)
    assert worker.stop() == 0
    return after_backlog - at_first, after_pushes - after_backlog


def test_a_job_costs_about_the_same_among_2000_known_queues(harness, client):
    backlog_alone, pushes_alone = commands_for_jobs(harness, client)
    harness.redis.sadd("qwp:queues", *EMPTY_QUEUES)

    backlog, pushes = commands_for_jobs(harness, client)

    assert backlog < 3 * backlog_alone
    assert pushes < 3 * pushes_alone


def test_idle_workers_seldom_look_at_2000_empty_queues_but_find_what_php_adds(harness, client):
    harness.redis.sadd("qwp:queues", *EMPTY_QUEUES)
    for worker in [harness.start("--sleep=3600") for _ in range(3)]:
        worker.wait_ready()
    wait_for_heartbeat_after(harness, 1)
    began, before = harness.now(), commands_run(harness.redis)

    # Spread out, so that finding them all takes a whole pass over the queues.
    pushed, delayed = EMPTY_QUEUES[::400], EMPTY_QUEUES[200::400]
    for queue in pushed:
        harness.redis.lpush(f"queue:{queue}:pending", entry(queue, queue=queue))
    for queue in delayed:
        harness.redis.zadd(f"queue:{queue}:delayed", {entry(queue, queue=queue): int(began)})
    harness.wait_for_runs(len(pushed + delayed))
    wait_for_heartbeat_after(harness, began + 5 - harness.now())

    assert sorted(harness.run_ids()) == sorted(pushed + delayed)
    # All three workers together run less than a command a second for each queue.
    assert (commands_run(harness.redis) - before) / (harness.now() - began) < len(EMPTY_QUEUES)


def test_a_backlog_does_not_hide_jobs_in_long_empty_queues(harness, client, start_worker):
    def served():
        file = harness.folder / "queues.txt"
        return file.read_text().split() if file.exists() else []

    harness.redis.sadd("qwp:queues", *EMPTY_QUEUES)
    client.push_many("q", "slow", [{}] * 1000)
    start_worker(handlers=SLOW_HANDLERS)
    wait_until(lambda: len(served()) >= 10)
    ours, pushed, delayed = EMPTY_QUEUES[100::700], EMPTY_QUEUES[::700], EMPTY_QUEUES[300::700]

    for queue in ours:
        client.push(queue, "slow")
    for queue in pushed:
        harness.redis.lpush(f"queue:{queue}:pending", entry(queue, "slow", queue=queue))
    for queue in delayed:
        harness.redis.zadd(f"queue:{queue}:delayed", {entry(queue, "slow", queue=queue): 1})
    before = len(served())
    wait_until(lambda: {*ours, *pushed, *delayed} <= set(served()), what="a job of each queue")

    # At most ten jobs start in a second, and fewer on a busy machine.
    jobs_ahead = {queue: served().index(queue) - before for queue in ours + pushed + delayed}
    assert max(jobs_ahead[queue] for queue in ours) < 30
    assert max(jobs_ahead.values()) < 110


def test_one_worker_promotes_for_all_and_another_takes_over_when_it_dies(harness, client):
    client.push("q", "ok", delay_seconds=86400)
    flags = "--queues=q", "--lease=3600"
    workers = [harness.start(*flags).wait_ready() for _ in range(2)]
    harness.wait_for_heartbeats_after(0)
    log = CommandLog(harness.redis)
    harness.wait_for_heartbeats_after(1)
    ports = {
        call.port
        for call in log.take()
        if any(b"queue:q:delayed" in command for command in call.inside)
    }
    [promoter] = [worker for worker in workers if ports & ports_of(psutil.Process(worker.pid))]

    promoter.kill()
    job_id = client.push("q", "ok", delay_seconds=0.1)

    assert [run["id"] for run in harness.wait_for_runs(1)] == [job_id]


def test_500_queues_that_come_and_go_leave_no_threads_or_connections(harness, client):
    worker = harness.start("--log-level=warning")
    run_jobs(client, 1)
    wait_for_heartbeat_after(harness, 0)
    [executor] = worker.executors()

    def in_use():
        return executor.num_threads(), harness.redis.info("clients")["connected_clients"]

    threads, connections = in_use()
    queues = EMPTY_QUEUES[:500]
    for queue in queues:
        client.push(queue, "ok")
    harness.wait_for_runs(1 + len(queues))
    wait_until(lambda: in_use()[0] > threads + 10, what="the new queues to be watched")

    # Half are forgotten, and half only stay empty.
    harness.redis.srem("qwp:queues", *queues[::2])

    def retired():
        now = in_use()
        return now[0] <= threads + 3 and now[1] <= connections + 3

    wait_until(retired, timeout=90, what="threads and connections to go", interval=0.5)
    assert worker.executors() == [executor]
    run_jobs(client, 1, queues[0])
    run_jobs(client, 1, queues[1])


def test_a_new_queue_is_served_when_another_is_forgotten_at_the_same_moment(harness, client):
    worker = harness.start("--sleep=3600").wait_ready()
    run_jobs(client, 1, "old")
    run_jobs(client, 1, "old")

    worker.signal_all(signal.SIGSTOP)  # so that it never sees the set with another size
    harness.redis.srem("qwp:queues", "old")
    client.push("new", "ok")
    worker.signal_all(signal.SIGCONT)

    wait_until(lambda: client.processed_total("new"), timeout=30, what="the new queue's job")


@pytest.mark.parametrize("flags", [["--queues=a,b,c,d"], []], ids=["named", "discovered"])
def test_queues_take_turns_though_each_job_gets_a_new_executor(harness, client, flags):
    for queue in "abcd":
        client.push_many(queue, "ok", [{}] * 5)

    harness.start(*flags, "--max-jobs=1")

    queues = [run["queue"] for run in harness.wait_for_runs(5)]
    assert sorted(queues[:4]) == list("abcd")
    assert queues[4] == queues[0]


@pytest.mark.parametrize("limits", ["q=4/h,q=2/s", "q=2/s,q=4/h"])
def test_two_rate_limits_on_one_queue_both_hold(harness, client, store, limits):
    client.push_many("q", "hold", [{}] * 10)

    harness.start("--queues=q", f"--rate-limit={limits}", "--concurrency=10")
    harness.wait_for_runs(4)
    harness.wait_for_heartbeats_after(1.2)

    starts = sorted(job.owner.reserved_at_ms for job in store.workers.running("q"))
    assert len(starts) == 4
    assert starts[2] - starts[0] >= 1000 and starts[3] - starts[1] >= 1000
