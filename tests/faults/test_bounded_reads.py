"""Looking at large jobs, or at many queues, takes many short calls instead of one long one."""

import json
import time

import pytest
from click.testing import CliRunner

from qwp.admin import activity
from qwp.cli.reclaim import reclaim
from qwp.protocol import WorkerInfo, WorkerState
from qwp.store import pages, scripts
from qwp.store.inspector import Inspector
from qwp.store.workers import Workers
from tests.support.calls import BUDGET, MIB
from tests.support.harness import entry
from tests.support.php_jobs import fill, ids_in


def large(job_id, size=MIB, **fields):
    return entry(f"{job_id:>02}", payload=["x" * size], **fields)


@pytest.fixture
def start_job(redis_server, store):
    """Have the live worker "w" reserve a job."""
    store.workers.beat("w", WorkerInfo(), WorkerState.WORKING, [1])
    redis_server.client.sadd("qwp:queues", "q")
    exchange = store.exchange("w", 1)
    exchange.call([], 1)  # learns the queues

    def start(job):
        redis_server.client.rpush("queue:q:pending", job)
        assert len(exchange.call([], 1)[1]) == 1

    return start


def run_reclaim(redis_server, *flags):
    return CliRunner().invoke(reclaim, ["q", f"--redis-url={redis_server.url}", *flags]).output


def test_python_and_the_scripts_have_the_same_budget():
    assert pages.BYTE_BUDGET == BUDGET
    assert "BYTE_BUDGET = 4 * 1048576\n" in scripts.read("lib/budget")


def test_running_jobs_are_read_in_batches_and_only_once(store, start_job, calls):
    for number in range(12):
        start_job(large(number))
    calls.clear()

    assert len(activity.running_jobs(store, store.snapshot())["w"]) == 12
    assert calls.largest < BUDGET + MIB

    cache = {}
    activity.running_jobs(store, store.snapshot(), cache)
    start_job(entry("12"))
    calls.clear()
    listed = activity.running_jobs(store, store.snapshot(), cache)["w"]
    assert sorted(int(job.id) for job in listed) == list(range(13))
    assert calls.received < MIB


def test_reclaiming_among_large_running_jobs(redis_server, start_job, calls):
    for number in range(0, 20, 2):
        start_job(large(number))
        fill(redis_server, "q:processing", [large(number + 1)])
    fill(redis_server, "q:processing", [large(0)])  # PHP holds a twin of one of ours
    calls.clear()

    assert len(run_reclaim(redis_server, "--dry-run").splitlines()) == 1 + 11 + 1
    assert "Moved 11 jobs" in run_reclaim(redis_server)

    assert sorted(map(int, ids_in(redis_server, "q:processing"))) == list(range(0, 20, 2))
    assert list(map(int, ids_in(redis_server, "q:pending"))) == [*range(1, 20, 2), 0]
    assert calls.largest < BUDGET + MIB
    assert calls.most("hvals", "hgetall") == 0


@pytest.mark.parametrize("size", [10, 5 * MIB])
def test_a_job_that_starts_during_a_reclaim_is_spared(redis_server, start_job, monkeypatch, size):
    job, running = large(1, size), Workers.running
    fill(redis_server, "q:processing", [job])

    def and_then_we_reserve_it(*arguments, **keywords):
        monkeypatch.undo()
        found = list(running(*arguments, **keywords))
        redis_server.client.rpop("queue:q:processing")
        start_job(job)
        return found

    monkeypatch.setattr(Workers, "running", and_then_we_reserve_it)

    assert "Moved 0 jobs" in run_reclaim(redis_server)
    assert ids_in(redis_server, "q:processing") == ["01"]


def test_waiting_jobs_are_read_in_batches(redis_server, settings, store, calls):
    for number in range(12):
        fill(redis_server, "q:pending", [large(number)])
        redis_server.client.zadd("queue:q:delayed", {large(number): number})
    inspector = Inspector(settings)

    def ids(jobs):
        return [int(json.loads(job)["id"]) for job in jobs]

    assert ids(inspector.pending("q", 10)) == [11, 10, 9, 8, 7, 4, 3, 2, 1, 0]
    assert [score for _, score in inspector.delayed("q", 100)] == list(range(12))[::-1]
    assert calls.largest < BUDGET + MIB
    for kind in "pending", "delayed":
        assert ids(found.data for found in store.queues.waiting("q", kind, 10)) == list(range(10))
    assert calls.largest < BUDGET + MIB
    inspector.close()


def test_no_call_is_about_all_of_2000_queues(redis_server, store, calls):
    names = sorted(f"queue-{number}" for number in range(2000))
    redis_server.client.sadd("qwp:queues", *names)
    store.workers.beat("w", WorkerInfo(), WorkerState.WORKING, [1])
    calls.clear()

    assert store.queues.known() == names
    assert calls.largest < 0.6 * len("".join(names))
    snapshot = store.snapshot()
    assert (sorted(snapshot.queues), list(snapshot.workers)) == (names, ["w"])
    assert calls.most("zcard") <= 100
    assert store.failed.claim_cycle([], 60)[0] == names
    assert store.failed.claim_cycle([], 60)[0] == []
    assert calls.most("hset") <= 250


def test_a_snapshot_reads_large_oldest_jobs_a_few_at_a_time_and_once(redis_server, store, calls):
    names = [f"q{number}" for number in range(12)]
    for name in names:
        fill(redis_server, f"{name}:pending", [large(1, 10**6, created_at=time.time() - 600)])
    store.workers.beat("w", WorkerInfo(), WorkerState.WORKING, [1])

    for reads_at_most in 5, 0:
        calls.clear()
        snapshot = store.snapshot(names)
        assert all(snapshot.queues[name].oldest_wait > 599 for name in names)
        assert list(snapshot.workers) == ["w"]
        assert calls.most("lindex") <= reads_at_most

    # A worker takes one, and a push keeps the length as it was.
    redis_server.client.rpoplpush("queue:q0:pending", "queue:q0:processing")
    fill(redis_server, "q0:pending", [entry("new", created_at=time.time())])
    assert store.snapshot(names).queues["q0"].oldest_wait < 599


def test_a_unique_push_reads_few_of_the_large_jobs_at_the_front(redis_server, client, calls):
    fill(redis_server, "q:pending", [large(n, 2 * MIB, created_at=1) for n in range(10)])
    first = client.push("q", "ok", unique_key='","id":"abc"')
    fill(redis_server, "q:pending", ["{}"] * 100_000)

    assert client.push("q", "ok", unique_key='","id":"abc"') == first
    assert calls.most("lindex") <= 3
