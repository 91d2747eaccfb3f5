"""The poller that idle pools share."""

import threading

import pytest

from qwp_operator.queues import pool_redis
from qwp_operator.queues.idle_poller import IdlePoller, IdlePool
from tests.operator.pools import connect
from tests.support.redis_server import RedisServer
from tests.support.wait import wait_until


@pytest.fixture
def watch():
    """Have one poller watch a queue. Returns the Event that it sets to wake the pool."""
    poller, pools = IdlePoller(), []

    def watch(url, queue):
        redis, woken = connect(url), threading.Event()
        seen = redis.snapshot([queue], 10, "shop/emails").queues
        poller.watch(woken, IdlePool(redis, 10, seen, woken.set))
        pools.append(woken)
        return woken

    yield watch
    for pool in pools:
        poller.forget(pool)
    wait_until(lambda: not any(thread.name == "idle-poller" for thread in threading.enumerate()))


def test_one_thread_wakes_only_the_pools_with_work(redis_server, watch):
    threads = threading.active_count()
    pools = [watch(redis_server.url, f"queue-{n}") for n in range(120)]
    assert threading.active_count() <= threads + 1
    redis_server.client.lpush("queue:queue-7:pending", "{}")
    redis_server.client.zadd("queue:queue-99:delayed", {"{}": 0})
    wait_until(lambda: pools[7].is_set() and pools[99].is_set())
    assert sum(pool.is_set() for pool in pools) == 2


def test_resuming_a_paused_queue_wakes_its_pool(redis_server, store, watch):
    store.queues.set_paused("emails", True)
    redis_server.client.lpush("queue:emails:pending", "{}")
    woken = watch(redis_server.url, "emails")
    store.queues.set_paused("emails", False)
    wait_until(woken.is_set)


def test_a_redis_that_hangs_delays_no_pool_of_another(redis_server, watch, tmp_path, monkeypatch):
    monkeypatch.setattr(pool_redis, "_TIMEOUT", 3600)  # so the hung call outlasts any wait here
    healthy = watch(redis_server.url, "emails")
    with RedisServer(tmp_path / "hanging") as hanging:
        stuck = watch(hanging.url, "emails")
        hanging.client.client_pause(3600_000, all=False)  # scripts hang, and INFO answers
        wait_until(lambda: hanging.client.info()["blocked_clients"], what="the poll to hang")

        redis_server.client.lpush("queue:emails:pending", "{}")
        wait_until(healthy.is_set, what="the other pool to wake")
        assert hanging.client.info()["blocked_clients"] == 1
        assert not stuck.is_set()
    wait_until(stuck.is_set, what="the failed poll to wake its pool")
