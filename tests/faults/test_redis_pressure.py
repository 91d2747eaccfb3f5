"""A Redis that is full, crowded, or holds keys of the wrong type."""

import os
import signal
import time

import pytest

import qwp
from qwp.runtime.supervisor.periodic_task import PeriodicTask
from qwp.store import Store
from qwp.store.keys import KEYS
from tests.support.harness import SHORT_LEASE, entry
from tests.support.wait import wait_until


def calls(redis, command):
    return redis.info("commandstats").get(f"cmdstat_{command}", {"calls": 0})["calls"]


def test_workers_drain_a_full_redis_and_a_push_says_that_it_is_full(harness, client):
    client.push("q", "fail", max_attempts=2)
    client.push("q", "ok", delay_seconds=0.01)
    client.push_many("q", "ok", [{}] * 50)
    harness.redis.config_set("maxmemory", 1)

    with pytest.raises(qwp.RedisError, match="is full"):
        client.push("q", "ok")
    harness.run_burst()

    view = harness.view()
    assert (view.processed_total, view.pending, view.processing, view.delayed) == (51, 0, 0, 0)
    assert [job["attempts"] for job in harness.jobs("failed")] == [2]


@pytest.mark.parametrize(("policy", "warns"), [("allkeys-lru", True), ("volatile-lru", False)])
def test_a_policy_that_can_evict_jobs_gets_a_warning_at_start(harness, policy, warns):
    harness.redis.config_set("maxmemory-policy", policy)

    assert (f"eviction policy is {policy}" in harness.run_burst().log) == warns


def test_no_key_that_a_job_depends_on_can_expire(harness, client):
    client.push("q", "fail", max_attempts=1)
    client.push("q", "hold")
    client.push("q", "ok", unique_key="one")
    client.push("q", "ok", delay_seconds=600)
    harness.start("--rate-limit=q=100/s")
    harness.wait_for_runs(2)

    expiring = [key for key in harness.redis.scan_iter() if harness.redis.ttl(key) >= 0]

    assert [key.rpartition(b":")[0] for key in expiring] == [b"qwp:sender"]


def test_100_000_jobs_due_at_once_are_promoted_in_bounded_batches(harness, store):
    fill = "for n = 1, 100000 do redis.call('ZADD', KEYS[1], n, string.format(ARGV[1], n)) end"
    harness.redis.eval(fill, 1, "queue:q:delayed", entry("%d"))
    store.queues.set_paused("q", True)
    assert 0 < store.queues.promote(["q"]).moved["q"] <= 1000
    lengths = set()

    def all_pending():
        lengths.add(harness.redis.llen("queue:q:pending"))
        return 100_000 in lengths

    harness.start("--queues=q")
    wait_until(all_pending, interval=0.005)

    assert len(lengths) > 3  # Redis answered in between
    assert calls(harness.redis, "evalsha") >= 100
    assert harness.view().delayed == 0
    assert harness.redis.lindex("queue:q:pending", -1).decode() == entry("1")


def test_twenty_workers_share_one_scan_of_a_million_keys(harness, client, settings):
    fill = """
        for batch = 1, 1000 do
          local pairs = {}
          for n = 1, 1000 do pairs[2 * n - 1], pairs[2 * n] = batch * 1000 + n, 0 end
          redis.call('MSET', unpack(pairs))
        end"""
    harness.redis.config_set("save", "")
    harness.redis.eval(fill, 0)
    harness.redis.execute_command("ACL", "SETUSER", "default", "-keys")
    began = time.monotonic()
    # Two whole workers, and the queue discovery of eighteen more.
    workers = [harness.start(), harness.start()]
    stores = [Store(settings) for _ in range(18)]
    tasks = [PeriodicTask("discover queues", store.queues.scan_step) for store in stores]
    try:
        for worker in workers:
            worker.wait_ready()
        wait_until(lambda: calls(harness.redis, "scan") > 100)
        client.push_many("q", "ok", [{}] * 20)
        harness.wait_for(processed_total=20)
        scans, elapsed = calls(harness.redis, "scan"), time.monotonic() - began
    finally:
        for task, store in zip(tasks, stores, strict=True):
            task.stop()
            task.join(10)
            store.close()

    assert scans <= 50 * elapsed + 20  # one scanner takes a step every 20 ms
    assert scans < 2000  # the jobs did not wait for the pass to end
    assert harness.redis.acl_log() == []


@pytest.mark.parametrize("kind", ["pending", "processing", "delayed", "failed"])
def test_a_key_of_the_wrong_type_stops_only_its_queue(harness, client, kind):
    client.push("broken", "fail", max_attempts=1)
    harness.redis.set(f"queue:broken:{kind}", "text")
    cause = f"queue:broken:{kind} is a string"
    worker = harness.start("--queues=broken,q")
    wait_until(lambda: cause in worker.log)

    client.push_many("q", "ok", [{}] * 3)

    harness.wait_for(processed_total=3)
    assert cause in harness.view("broken").error
    harness.redis.delete(f"queue:broken:{kind}")
    client.push("broken", "ok")
    harness.wait_for("broken", processed_total=1, processing=0, failed=int(kind != "pending"))


@pytest.mark.parametrize("kind", ["owners", "rate"])
def test_jobs_stay_pending_while_a_key_that_reserving_needs_is_broken(harness, client, kind):
    jobs = client.push_many("q", "ok", [{}] * 3)
    key = KEYS[kind].format("q")
    harness.redis.set(key, "text")
    worker = harness.start("--queues=q", "--concurrency=2", "--rate-limit=q=100/s")

    wait_until(lambda: f"{key} is a string" in worker.log)

    assert [job["id"] for job in harness.jobs("pending")] == jobs
    harness.redis.delete(key)
    harness.wait_for(processed_total=3, processing=0)


@pytest.mark.parametrize("kind", ["unique_jobs", "runnable_since"])
def test_jobs_run_though_a_key_of_notes_about_them_is_broken(harness, client, kind):
    client.push("q", "ok")
    client.push("q", "ok", unique_key="k")
    harness.redis.set(KEYS[kind].format("q"), "text")

    worker = harness.start("--queues=q", "--concurrency=4")

    wait_until(lambda: harness.redis.get("queue:q:metrics:processed_total") == b"2")
    assert (len(harness.runs()), "cannot go on" in worker.log) == (2, False)


def test_a_crashed_job_that_could_not_be_put_back_returns_once_the_key_is_mended(harness, client):
    client.push("q", "hold")
    worker = harness.start("--queues=q", f"--lease={SHORT_LEASE}")
    [run] = harness.wait_for_runs(1)
    harness.redis.set("queue:q:pending", "text")
    os.kill(run["pid"], signal.SIGKILL)
    wait_until(lambda: "queue:q:pending is a string" in worker.log)

    harness.redis.delete("queue:q:pending")
    harness.open_gate()

    harness.wait_for(processed_total=1, processing=0)


def test_a_push_to_a_key_of_the_wrong_type_raises(harness, client):
    harness.redis.set("queue:q:pending", "text")

    with pytest.raises(qwp.RedisError, match="WRONGTYPE"):
        client.push("q", "ok")
