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


def test_lua_tells_apart_owners_whose_names_start_alike(redis_server, store):
    wanted = own(redis_server.client, "w", 1)
    own(redis_server.client, "w", 11)
    own(redis_server.client, "w1", 1)
    store.workers.beat("w", WorkerInfo(), WorkerState.WORKING, [1, 11])

    assert store.snapshot().workers["w"].held == 2
    assert [job.owner for job in store.workers.retire("w", 1)] == [wanted]


def test_lua_groups_orphans_by_worker_and_executor(redis_server, store):
    redis = redis_server.client
    own(redis, "w", 1)
    alone = {own(redis, "w", 2): True, own(redis, "lost", 1): True}
    alone |= {own(redis, "lost", 2, position): False for position in (1, 2)}

    orphans = store.workers.orphans(worker="w", executors=[1])

    assert {job.owner: job.alone for job in orphans} == alone
