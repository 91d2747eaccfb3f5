"""The order in which tenants' jobs are reserved, and who counts as one tenant."""

import json

import pytest

from qwp.store.exchange import Settlement
from tests.support.calls import BUDGET, MIB
from tests.support.harness import entry
from tests.support.tenants import job_of, jobs_of, tenant_keys


@pytest.mark.parametrize("at_once", [1, 2, 4, 9])
def test_tenants_take_turns_however_many_slots_are_free(consumer, lpush, at_once):
    worker = consumer()
    lpush(*jobs_of("a", 5), *jobs_of("b", 1), *jobs_of("c", 3))

    taken = [job_id for _ in range(9) for job_id in worker.take(at_once)]

    assert taken == ["a0", "b0", "c0", "a1", "c1", "a2", "c2", "a3", "a4"]


def test_producers_may_push_to_the_right(consumer, redis_server):
    worker = consumer(push_side="right")
    redis_server.client.rpush("queue:q:pending", *jobs_of("a", 3), *jobs_of("b", 2))

    assert worker.take(9) == ["a0", "b0", "a1", "b1", "a2"]


def test_a_job_keeps_its_bytes(consumer, lpush, redis_server):
    worker = consumer()
    job = b'{ "id":"x", "job":"ok","payload":{"system_id":1,"n":12345678901234567890,"e":[]} }\n'
    lpush(job)
    worker.sort()

    worker.take(1)

    assert worker.held["x"][2] == job
    assert redis_server.client.lrange("queue:q:processing", 0, -1) == [job]


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("768", '"768"', True),
        ("768.0", '"768"', True),
        ("-5", '"-5"', True),
        ("9007199254740993", '"9007199254740993"', True),
        ("9007199254740993", "9007199254740992", False),
        ('"\\u00e9"', '"é"', True),
        ("null", '""', True),
        ("null", '{"id": 1}', True),
        ("0", "null", False),
        ('"0768"', "768", False),
        (f'"{"x" * 5000}1"', f'"{"x" * 5000}2"', False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_who_counts_as_one_tenant(consumer, lpush, one, other, same):
    worker = consumer(tenant_concurrency=["q=1"])
    for job_id, tenant in ("first", one), ("second", other):
        lpush(f'{{"id": "{job_id}", "job": "ok", "payload": {{"system_id": {tenant}}}}}')

    assert worker.take(2) == (["first"] if same else ["first", "second"])


def test_jobs_without_the_field_share_one_turn(consumer, lpush):
    worker = consumer()
    nested = {"order": {"system_id": 5}}
    lpush(entry("n0"), entry("n1", payload=nested), entry("n2", payload=None), *jobs_of("a", 3))

    assert worker.take(6) == ["n0", "a0", "n1", "a1", "n2", "a2"]


def test_an_entry_that_is_no_job_is_reserved_like_any_other(consumer, lpush):
    worker = consumer()
    entries = [b"\xff\x00", b"5", b"[" * 5000, b"", b'{"payload": {"system_id": "\xff"}}']
    lpush(*entries)

    assert sorted(worker.exchange.call([], 9)[1]) == sorted(entries)


def test_names_with_colons_do_not_mix_queues(consumer, lpush):
    worker = consumer(queues=["q", "q:a"])
    lpush(job_of("a:b", "of q"))
    lpush(job_of("b", "of q:a"), queue="q:a")
    worker.sort()

    worker.take(2)

    assert {job_id: held[0] for job_id, held in worker.held.items()} == {
        "of q": "q",
        "of q:a": "q:a",
    }


@pytest.mark.parametrize("left", [0, 100], ids=["all of them", "some"])
@pytest.mark.parametrize("recovered", [False, True], ids=["by their worker", "by another"])
def test_jobs_that_are_put_back_keep_their_place(consumer, lpush, store, left, recovered):
    worker, count = consumer(), 300 + left
    lpush(*jobs_of("a", count))
    worker.sort()
    newest_first = worker.take(300)[::-1]

    if recovered:
        store.workers.settle([Settlement(*worker.held[n][:2], "release") for n in newest_first])
    else:
        worker.settle(*newest_first, action="release")
    worker.sort()

    assert worker.take(count) == [f"a{number}" for number in range(count)]


def test_an_executor_leaves_a_flood_to_the_keeper_and_still_keeps_order(consumer, lpush, calls):
    worker = consumer()
    lpush(*jobs_of("a", 2))
    worker.take(1)
    lpush(*jobs_of("b", 1500))
    worker.settle("a0", action="release")

    assert worker.take(2) == ["a0", "a1"]
    assert calls[-1].commands["rpop"] == 0
    assert worker.take(1) == ["b0"]


def test_strict_order_waits_until_an_earlier_queue_is_sorted(consumer, lpush):
    worker = consumer(queues=["q", "low"], queue_order="strict", tenant_concurrency=["q=1"])
    lpush(*jobs_of("a", 500), *jobs_of("b", 1))
    lpush(job_of("c", "low"), queue="low")

    taken = worker.take(3)
    while worker.reply.cut_short and len(taken) < 3:
        taken += worker.take(3 - len(taken))

    assert taken == ["a0", "b0", "low"]


def test_a_call_passes_over_a_bounded_number_of_tenants(consumer, lpush, calls):
    worker = consumer(tenant_rate_limit=["q=1/h"])
    lpush(*(job_of(n, str(n)) for n in range(1000)))
    worker.sort()
    worker.take(1000)
    lpush(*(job_of(n, f"again {n}") for n in range(1001)))
    worker.sort()

    assert worker.take(1) == []
    assert worker.reply.cut_short
    assert calls[-1].commands["zadd"] < 300
    assert [job for _ in range(4) for job in worker.take(1)] == ["again 1000"]


@pytest.mark.parametrize("key", ["qwp:turns:q", "qwp:limited:q", "qwp:tenant-slots:q"])
def test_upkeep_makes_up_for_a_deleted_index(consumer, lpush, redis_server, key):
    worker = consumer(tenant_concurrency=["q=1"])
    lpush(*jobs_of("a", 2))
    worker.take(1)
    if key != "qwp:turns:q":
        redis_server.client.delete(key)
    worker.settle("a0")
    redis_server.client.delete(key)

    worker.sort()

    assert worker.take(1) == ["a1"]


def test_a_retry_goes_to_the_back_of_its_own_tenant(consumer, lpush):
    worker = consumer()
    lpush(*jobs_of("a", 2), *jobs_of("b", 3))
    worker.settle(*worker.take(1), action="retry")

    assert worker.take(9) == ["b0", "a1", "b1", "a0", "b2"]


def test_idle_tenants_leave_nothing_behind(consumer, lpush, client, redis_server):
    worker = consumer(tenant_concurrency=["q=2"])
    lpush(*jobs_of("a", 3), *jobs_of("b", 1))
    client.push("q", "ok", {"system_id": "c"}, unique_key="once")

    while taken := worker.take(9):
        assert tenant_keys(redis_server.client)
        worker.settle(*taken)

    assert client.processed_total("q") == 5
    assert tenant_keys(redis_server.client) == []


def test_a_list_of_the_wrong_type_is_named_and_loses_no_job(consumer, lpush, redis_server):
    worker = consumer()
    redis_server.client.set("qwp:tenant:1:q:a", "not a list")
    lpush(*jobs_of("a", 2), *jobs_of("b", 1))

    assert worker.take(9) == []
    assert "qwp:tenant:1:q:a is not a list" in worker.reply.problems["q"]
    redis_server.client.delete("qwp:tenant:1:q:a")
    assert worker.take(9) == ["b0", "a0", "a1"]


@pytest.mark.parametrize(
    "key", ["queue:q:processing", "qwp:owners:q", "qwp:tenants:q", "qwp:turns:q", "qwp:limited:q"]
)
def test_any_other_key_of_the_wrong_type_loses_no_job(consumer, lpush, redis_server, key):
    worker = consumer(tenant_concurrency=["q=9"])
    redis_server.client.set(key, "text")
    lpush(*jobs_of("a", 2))

    assert worker.take(9) == []
    assert "WRONGTYPE" in worker.reply.problems["q"]
    redis_server.client.delete(key)
    assert worker.take(9) == ["a0", "a1"]


def test_a_full_redis_is_drained(consumer, lpush, redis_server):
    worker = consumer(tenant_concurrency=["q=2"], tenant_rate_limit=["q=100/s"])
    lpush(*jobs_of("a", 3))
    redis_server.client.config_set("maxmemory", 1)

    worker.sort()
    worker.settle(*worker.take(9))

    assert worker.take(9) == ["a2"]


def test_sorting_and_reserving_stop_at_the_byte_budget(consumer, lpush, calls):
    worker = consumer()
    for number in range(12):
        lpush(json.dumps({"id": str(number), "payload": {"system_id": number, "x": "x" * MIB}}))

    worker.sort()
    assert calls.most("rpop") <= BUDGET // MIB
    assert len(worker.take(12)) == BUDGET // MIB
    assert worker.reply.cut_short


def test_a_call_does_no_more_with_many_tenants_than_with_few(consumer, lpush, calls):
    def commands_of_a_call(queue, tenants):
        worker = consumer(queues=[queue], tenant_concurrency=[f"{queue}=5"])
        jobs = (job_of(n % tenants, str(n), created_at=10**9 + n) for n in range(3 * tenants))
        lpush(*jobs, queue=queue)
        worker.sort()
        worker.take(1)
        worker.take(8)
        return calls[-1].commands.total()

    assert commands_of_a_call("many", 3000) == commands_of_a_call("few", 10)
