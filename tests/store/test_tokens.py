"""Lua's lib/tokens.lua and Python's OwnerToken agree on what a token says."""

import pytest

from qwp.config.settings import load
from qwp.protocol import OwnerToken, WorkerInfo, WorkerState

JOB = b'{"job":"a"}'


@pytest.fixture
def settings(redis_server):
    return load({"redis_url": redis_server.url, "queues": ["q"]}, environ={})


def own(redis, worker, executor, position=1):
    """Record an owner, with the fields in Python's order."""
    token = OwnerToken(worker, executor, call=3, reserved_at_ms=4000, position=position)
    redis.hset("qwp:owners:q", ":".join(map(str, token)), JOB)
    return token


def test_python_reads_each_field_of_the_tokens_that_lua_makes(redis_server, exchange):
    for _ in range(4):
        exchange.call([], 1)
    redis_server.client.lpush("queue:q:pending", JOB, JOB)

    reply, _ = exchange.call([], 2)

    [(_, tokens)] = reply.taken
    assert [OwnerToken.parse(token) for token in tokens] == [
        OwnerToken(worker="w", executor=7, call=5, reserved_at_ms=reply.now, position=position)
        for position in (1, 2)
    ]


def test_lua_tells_apart_workers_of_the_first_release_whose_names_start_alike(redis_server, store):
    redis = redis_server.client
    lost = {own(redis, "w", 1), own(redis, "w", 11)}
    own(redis, "w1", 1)
    redis.zadd("qwp:leases", {"w": 1, "w1": 2**50})

    assert {job.owner for job in store.workers.orphans().jobs} == lost


def test_an_executor_is_told_only_of_its_own_jobs_after_a_lost_reply(redis_server, store):
    store.workers.beat("w", WorkerInfo(), WorkerState.WORKING, [1, 11])
    redis_server.client.lpush("queue:q:pending", JOB, JOB)
    store.exchange("w", 11).call([], 1)
    lost, _ = store.exchange("w", 1).call([], 1)

    again, jobs = store.exchange("w", 1).call([], 1)

    assert (list(again.held), jobs) == (lost.places(), [])


def test_an_owner_whose_lease_was_deleted_is_found_by_sampling(redis_server, store):
    lost = own(redis_server.client, "lost", 1)

    assert store.workers.orphans().jobs == []
    assert [job.owner for job in store.workers.orphans(sample=["q"]).jobs] == [lost]
