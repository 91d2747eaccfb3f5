"""A push wakes one idle executor, the watcher, and somebody always has the watch."""

import os
import signal
from collections import Counter

import pytest

from tests.support.command_log import CommandLog, blocked_ports, bytes_sent, ports_of
from tests.support.harness import SHORT_LEASE, entry
from tests.support.wait import wait_until

NO_POLLING = "--sleep=3600"  # so a job starts only if an executor is woken for it
POOL = "shop/pool"


def wait_until_idle(harness, *workers):
    """Until each of their executors is blocked in Redis."""
    executors = [executor for worker in workers for executor in worker.wait_ready().executors()]

    def all_blocked():
        blocked = blocked_ports(harness.redis)
        return all(ports_of(executor) & blocked for executor in executors)

    wait_until(all_blocked, what="idle executors", interval=0.1)


def start_idle(harness, count, *flags):
    workers = [harness.start("--queues=q", NO_POLLING, *flags) for _ in range(count)]
    wait_until_idle(harness, *workers)
    return workers


def start_in_line(harness, count, *flags):
    """Workers in pods 0, 1 and so on, each idle before the next starts. The first is watching."""
    workers = []
    for pod in range(count):
        in_pod = {"QUEUE_POOL": POOL, "QUEUE_POD": str(pod)}
        workers.append(harness.start("--queues=q", *flags, env=in_pod))
        wait_until_idle(harness, workers[-1])
    watching = blocked_ports(harness.redis, "blmove")
    assert not any(watching & ports_of(*worker.executors()) for worker in workers[1:])
    return workers


def push_one_by_one(harness, client, count):
    """Jobs that go on running, each pushed once the one before has started."""
    for started in range(1, count + 1):
        client.push("q", "hold")
        harness.wait_for_runs(started)


def test_a_push_costs_as_little_with_30_idle_executors_as_with_one(harness, client):
    workers = start_idle(harness, 3, "--processes=10")
    pushes, size = 6, 1_000_000
    payload = {"text": "x" * size}
    log, sent_before = CommandLog(harness.redis), bytes_sent(harness.redis)

    for number in range(1, pushes + 1):
        if number % 2:
            client.push("q", "ok", payload)
        else:
            harness.redis.lpush("queue:q:pending", entry(str(number), payload=payload))
        wait_until(lambda: client.processed_total("q") == number)  # noqa: B023

    # One executor gets a job twice: from the BLMOVE that wakes it, and when it reserves.
    assert (bytes_sent(harness.redis) - sent_before) / size < 3 * pushes
    ports = ports_of(*(executor for worker in workers for executor in worker.executors()))
    scripts = [call for call in log.take() if call.is_script and call.port in ports]
    # One to reserve, one to settle, and one by the executor that takes over the watch.
    assert 2 * pushes <= len(scripts) <= 5 * pushes


def test_a_trickle_fills_one_worker_before_the_next(harness, client):
    start_idle(harness, 4, "--concurrency=4")

    push_one_by_one(harness, client, 8)

    workers = [run["worker"] for run in harness.runs()]
    assert workers == [workers[0]] * 4 + [workers[-1]] * 4


def test_a_trickle_spreads_over_the_executors_of_one_worker(harness, client):
    start_idle(harness, 2, "--processes=3", "--concurrency=4")

    push_one_by_one(harness, client, 6)

    assert len({run["worker"] for run in harness.runs()}) == 1
    assert list(Counter(run["pid"] for run in harness.runs()).values()) == [2, 2, 2]


def test_a_burst_is_shared_among_the_executors_of_a_worker(harness, client):
    start_idle(harness, 1, "--processes=3", "--concurrency=8")

    client.push_many("q", "hold", [{}] * 6)

    assert len({run["pid"] for run in harness.wait_for_runs(6)}) == 3


def test_a_burst_wakes_as_many_executors_as_it_needs_every_time(harness, client):
    start_idle(harness, 2, "--processes=2", "--concurrency=2")

    for burst in range(1, 6):
        client.push_many("q", "hold", [{"gate": f"gate{burst}"}] * 8)
        harness.wait_for_runs(8 * burst)
        harness.open_gate(f"gate{burst}")
        harness.wait_for(processed_total=8 * burst)


def test_a_worker_that_shares_only_some_queues_is_woken_for_its_own(harness, client):
    workers = [harness.start(f"--queues={queues}", NO_POLLING) for queues in ("q,a", "q,b")]
    wait_until_idle(harness, *workers)

    client.push("b", "hold")
    harness.wait_for_runs(1)
    client.push("q", "hold")

    assert [run["worker"] for run in harness.wait_for_runs(2)] == [workers[1].pid, workers[0].pid]


@pytest.mark.parametrize("event", ["stops", "stands by", "loses its executor"])
def test_the_watch_is_handed_on_when_the_watcher(harness, client, store, event):
    # No lease lapses during this test, so that cannot be what mends it.
    watcher, other = start_in_line(harness, 2, NO_POLLING, "--lease=3600")

    if event == "stops":
        assert watcher.stop() == 0
    elif event == "stands by":
        store.workers.stand_by(POOL, ["0"], 600)
    else:
        watcher.executors()[0].kill()
    client.push_many("q", "hold", [{}] * 2)

    wait_until(lambda: other.pid in {run["worker"] for run in harness.runs()}, what="a job")


def test_a_watcher_that_drains_a_long_job_hands_the_watch_on(harness, client):
    watcher, other = start_in_line(harness, 2, NO_POLLING, "--lease=3600", "--concurrency=2")
    push_one_by_one(harness, client, 1)

    watcher.process.terminate()
    wait_until(lambda: blocked_ports(harness.redis, "blmove") & ports_of(*other.executors()))
    client.push("q", "ok")

    assert [run["worker"] for run in harness.wait_for_runs(2)] == [watcher.pid, other.pid]


@pytest.mark.parametrize(
    "flags",
    [(NO_POLLING, f"--lease={SHORT_LEASE}"), ("--sleep=1", "--lease=3600")],
    ids=["once its lease lapses", "within --sleep"],
)
def test_a_frozen_watcher_is_replaced(harness, client, flags):
    watcher, other = start_in_line(harness, 2, *flags)

    watcher.signal_all(signal.SIGSTOP)
    try:
        client.push("q", "ok")

        assert [run["worker"] for run in harness.wait_for_runs(1)] == [other.pid]
        wait_until(lambda: blocked_ports(harness.redis, "blmove") & ports_of(*other.executors()))
    finally:
        watcher.signal_all(signal.SIGKILL)


def test_a_watch_that_is_handed_to_a_dead_worker_moves_on(harness, client):
    first, dead, last = start_in_line(harness, 3, NO_POLLING, f"--lease={SHORT_LEASE}")

    dead.signal_all(signal.SIGKILL)
    push_one_by_one(harness, client, 2)

    assert [run["worker"] for run in harness.runs()] == [first.pid, last.pid]


def test_a_worker_whose_lease_lapsed_for_a_while_returns_to_the_line(harness, client):
    watcher, other = start_in_line(harness, 2, NO_POLLING, f"--lease={SHORT_LEASE}")
    other.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: harness.redis.zcard("qwp:leases") == 1, what="its lease to be forgotten")

    other.process.send_signal(signal.SIGCONT)

    push_one_by_one(harness, client, 2)
    assert {run["worker"] for run in harness.runs()} == {watcher.pid, other.pid}


def test_a_failover_that_gives_the_watch_back_to_an_ended_executor_is_mended(harness, client):
    [worker] = start_idle(harness, 1, "--lease=3600")
    [ended] = worker.executors()
    keys = [*harness.redis.keys("qwp:idle:*"), *harness.redis.keys("qwp:worker:*")]
    on_the_replica = {key: harness.redis.dump(key) for key in keys}
    [line, heartbeat], [watcher] = keys, harness.redis.zrange(keys[0], 0, -1)
    ended.kill()
    wait_until(lambda: harness.redis.zrange(line, 0, -1) not in ([], [watcher]))

    with harness.redis.pipeline() as failover:
        for key, value in on_the_replica.items():
            failover.restore(key, 0, value, replace=True)
        failover.client_pause(2500).execute()
    harness.wait_for_heartbeats_after(2)

    assert not harness.redis.hexists(heartbeat, "call:1")
    client.push("q", "ok")
    harness.wait_for(processed_total=1)


def test_a_watcher_whose_gil_is_held_loses_the_watch_to_its_replacement(harness, client):
    os.mkfifo(harness.folder / "fifo")
    [worker] = start_idle(harness, 1, "--concurrency=4")
    client.push("q", "hold_the_gil")
    frozen = harness.wait_for_runs(1)[0]["pid"]

    def replacement_is_idle():
        others = [executor for executor in worker.executors() if executor.pid != frozen]
        return ports_of(*others) & blocked_ports(harness.redis)

    wait_until(replacement_is_idle, interval=0.1)

    client.push("q", "ok")

    harness.wait_for(processed_total=1)


def test_workers_that_have_gone_leave_no_key_of_their_own_behind(harness, client):
    killed, stopped = start_in_line(harness, 2, f"--lease={SHORT_LEASE}", "--processes=2")
    push_one_by_one(harness, client, 1)
    killed.signal_all(signal.SIGKILL)
    harness.open_gate()
    harness.wait_for(processed_total=1)
    wait_until(lambda: harness.redis.zcard("qwp:leases") == 1, what="its lease to be forgotten")

    assert stopped.stop() == 0

    kinds = {key.decode().split(":")[1] for key in harness.redis.scan_iter("qwp:*")}
    assert kinds.isdisjoint({"held", "idle", "wake", "groups", "keepers", "owners", "leases"})
