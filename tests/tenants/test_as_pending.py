"""Jobs in tenants' lists are pending jobs: counted, unique, trimmed, paused, deleted and merged."""

import json
import time
from datetime import UTC, datetime

import pytest

import qwp
from qwp.protocol import TenantsView, WorkerState
from qwp.store.pages import Pages
from qwp.store.tally import Tally
from qwp.store.walk import Walk
from tests.support.tenants import job_of, jobs_of, tenant_keys


def view(store):
    return store.snapshot(["q"]).queues["q"]


def merge(store):
    tally = Tally()
    for _ in store.tenants.merge("q", tally):
        pass
    return tally.done


def test_a_snapshot_counts_sorted_and_unsorted_jobs(consumer, lpush, store):
    worker = consumer(tenant_concurrency=["q=2"])
    lpush(*jobs_of("a", 50))
    worker.take(9)
    lpush(*jobs_of("b", 5), *jobs_of("c", 1))
    worker.sort()
    lpush(*jobs_of("d", 4))

    assert view(store).pending == 48 + 5 + 1 + 4
    assert view(store).tenants == TenantsView("system_id", 54, startable=3, waiting=3, limited=1)


@pytest.mark.parametrize(("rate", "startable"), [("q=3/h", 0), ("q=3/s", 3)])
def test_jobs_at_a_rate_limit_count_as_startable_a_second_ahead(
    consumer, lpush, store, rate, startable
):
    lpush(*jobs_of("a", 50))
    consumer(tenant_rate_limit=[rate]).take(9)

    assert view(store).tenants.startable == startable


def test_what_many_tenants_could_start_is_estimated_from_a_few(consumer, lpush, store, calls):
    lpush(*(job for tenant in range(1000) for job in jobs_of(f"{tenant}-", 3)))
    consumer(tenant_concurrency=["q=2"]).sort()

    assert view(store).tenants.startable == 2000
    assert calls[-1].commands.total() < 300


@pytest.mark.parametrize(
    "written", [int, str, lambda seconds: datetime.fromtimestamp(seconds, UTC).isoformat()]
)
def test_the_oldest_wait_is_that_of_any_tenants_next_job(consumer, lpush, store, written):
    worker, now = consumer(), int(time.time())
    ages = {"a0": 900, "b0": 600, "a1": 300}
    lpush(*(job_of(name[0], name, created_at=written(now - age)) for name, age in ages.items()))
    worker.sort()

    assert view(store).oldest_wait == pytest.approx(900, abs=60)
    if written in (int, str):  # Redis cannot compare dates, so those tell only of one tenant
        worker.take(1)
        assert view(store).oldest_wait == pytest.approx(600, abs=60)


def test_a_delayed_job_waits_from_its_due_time(consumer, store, redis_server):
    worker, now = consumer(), int(time.time())
    redis_server.client.zadd(
        "queue:q:delayed", {job_of("a", "a0", created_at=now - 900): now - 300}
    )
    store.queues.promote(["q"])
    worker.sort()
    store.queues.promote(["q"])  # it drops the times of an empty `pending`, in every release

    assert view(store).oldest_wait == pytest.approx(300, abs=60)
    assert merge(store) == 1
    assert view(store).oldest_wait == pytest.approx(300, abs=60)
    worker.take(1)
    assert list(worker.reply.runnable_since.values()) == [(now - 300) * 1000]


def test_a_unique_key_is_held_until_its_job_starts(consumer, client, store):
    def push():
        return client.push("q", "ok", {"system_id": 1}, unique_key="once")

    worker, first = consumer(), push()
    worker.sort()
    assert push() == first
    merge(store)
    assert push() == first

    worker.take(1)
    assert push() != first


def test_a_paused_queue_gives_no_job(consumer, lpush, store):
    worker = consumer()
    lpush(*jobs_of("a", 1))
    worker.sort()

    store.queues.set_paused("q", True)
    assert worker.take(1) == []
    store.queues.set_paused("q", False)
    assert worker.take(1) == ["a0"]


def test_trimming_drops_the_oldest_of_all_tenants(consumer, lpush, store, redis_server):
    worker, start = consumer(), int(time.time()) - 100
    ids = "a0", "b0", "a1", "c0", "a2", "c1"
    lpush(*(job_of(name[0], name, created_at=start + n) for n, name in enumerate(ids)))
    worker.sort()

    with qwp.Client(redis_server.url, max_len=4, trim_every=1, trim_overflow_pct=0) as client:
        newest = client.push("q", "ok", {"system_id": "b"})

    assert (view(store).pending, view(store).trimmed_total) == (4, 3)
    assert worker.take(9) == ["a2", newest, "c0", "c1"]
    assert tenant_keys(redis_server.client) == []


def test_among_jobs_of_one_second_trimming_drops_the_flood(consumer, lpush, redis_server):
    worker, second = consumer(), int(time.time()) - 5
    lpush(*jobs_of("flood", 300, created_at=second), *jobs_of("a", 2, created_at=second))
    worker.sort()

    with qwp.Client(redis_server.url, max_len=10, trim_every=1) as client:
        client.push("q", "ok")

    assert {"a0", "a1"} < set(worker.take(10))


def test_jobs_are_deleted_from_a_tenants_list(consumer, lpush, store, redis_server):
    worker = consumer()
    lpush(*jobs_of("a", 3000), *jobs_of("b", 2))
    worker.sort()

    for tenant, kept in (b"a", {"a1", "a2500"}), (b"b", set()):
        walk = Walk(Pages(store._redis, "q", "pending", tenant))
        for page in walk:
            jobs = [each for each in page if json.loads(each.data)["id"] not in kept]
            list(store.waiting.delete_pending("q", walk, jobs, Tally()))

    assert (view(store).pending, view(store).deleted_total) == (2, 3000)
    assert view(store).tenants.waiting == 1
    assert worker.take(9) == ["a1", "a2500"]
    assert tenant_keys(redis_server.client) == []


def test_merging_puts_each_tenants_jobs_in_order_before_newer_ones(
    consumer, lpush, store, redis_server, calls
):
    start = int(time.time()) - 100
    older = [*jobs_of("b", 2500, created_at=start), *jobs_of("a", 2500, created_at=start + 1)]
    lpush(*older)
    consumer().sort()
    lpush(*jobs_of("c", 1))

    assert merge(store) == 5000

    pending = redis_server.client.lrange("queue:q:pending", 0, -1)
    assert [job.decode() for job in reversed(pending)] == older + jobs_of("c", 1)
    assert tenant_keys(redis_server.client) == []
    assert calls.most("rpush") <= 2000


def test_jobs_are_merged_unasked_only_if_none_of_their_workers_sees_them(consumer, lpush, store):
    def merged():
        store.tenants.merge_stranded("q")
        return view(store).tenants is None

    fair = consumer()
    lpush(*jobs_of("a", 3))
    fair.sort()

    fair.beat(WorkerState.DRAINING)
    consumer(fair_by="", queues=["other"])
    consumer(fair_by="", queues=[], forward_unknown_to="q")
    assert not merged()
    fair.beat()
    consumer(fair_by="")
    assert not merged()
    fair.beat(WorkerState.DRAINING)
    assert merged()


def test_a_keeper_that_takes_no_jobs_is_relieved(consumer):
    first, second = consumer(), consumer()
    assert (first.beat().keeper, second.beat().keeper) == (True, False)

    first.beat(WorkerState.DRAINING)

    assert (second.beat().keeper, first.beat(WorkerState.DRAINING).keeper) == (True, False)


def test_tenant_states_read_a_running_job_once(consumer, lpush, store, calls):
    lpush(*jobs_of("a", 200))
    consumer().take(100)
    rules = store.tenants.rules("q")
    store.tenants.states("q", rules)
    calls.clear()

    assert [each.running for each in store.tenants.states("q", rules)] == [100]
    assert calls.most("hget") == 0


def test_tenant_states_say_who_waits_runs_and_is_limited(consumer, lpush, store):
    worker = consumer(tenant_concurrency=["q=2"], tenant_rate_limit=["q=3/h"])
    lpush(*jobs_of("a", 5), *jobs_of("b", 5), *jobs_of("c", 1))
    worker.take(9)
    worker.settle("b0", "b1")
    worker.take(9)

    found = {each.name: each for each in store.tenants.states("q", store.tenants.rules("q"))}

    assert {name: (s.waiting, s.running, s.at_concurrency) for name, s in found.items()} == {
        b"a": (3, 2, True),
        b"b": (2, 1, False),
        b"c": (0, 1, False),
    }
    assert found[b"b"].rate_opens_in == pytest.approx(3600, abs=60)
    assert found[b"c"].rate_opens_in is None
