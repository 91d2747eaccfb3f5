"""The operator's way to a pool's Redis, and the lookout that idle pools share."""

import threading

import pytest

from qwp.errors import SettingError
from qwp_operator.queues.idle_poller import IdlePoller, IdlePool
from qwp_operator.queues.pool_redis import Credentials, PoolRedis, digest, qualify
from tests.support.redis_server import RedisServer
from tests.support.wait import wait_until


@pytest.mark.parametrize(
    ("url", "qualified"),
    [
        ("redis://redis", "redis://redis.shop.svc"),
        (" redis://u:p/@s@redis:1/2\n", "redis://u:p/@s@redis.shop.svc:1/2"),
        ("redis://redis?db=1", "redis://redis.shop.svc?db=1"),
        ("redis+sentinel://a:1,b:2/main", "redis+sentinel://a.shop.svc:1,b.shop.svc:2/main"),
        ('"redis://redis"', "redis://redis.shop.svc"),
        (
            "redis+sentinel://a/main?sentinel_password=p@ss",
            "redis+sentinel://a.shop.svc/main?sentinel_password=p@ss",
        ),
        ("redis://redis-0.headless", "redis://redis-0.headless.shop.svc"),
        ("redis://redis.other", None),
        ("rediss://cache.example.com:6380", None),
        ("redis://10.0.0.1:6379", None),
        ("redis://[fd00::1]:6379", None),
    ],
)
def test_host_names_mean_what_they_mean_in_the_pools_namespace(url, qualified):
    assert qualify(url, "shop", {"redis-0.headless.shop.svc"}.__contains__) == (qualified or url)


@pytest.mark.parametrize("url", ["unix:///redis.sock", '"unix:///redis.sock"\n'])
def test_a_pool_cannot_name_a_socket_of_the_operators(url):
    with pytest.raises(SettingError, match="cannot use unix://"):
        PoolRedis(Credentials(url, "", ()), "", "left")


def test_the_operators_own_environment_is_not_used(redis_server, monkeypatch):
    monkeypatch.setenv("QUEUE_KEY_PREFIX", "operator:")
    monkeypatch.setenv("QUEUE_REDIS_PASSWORD", "the operator's")
    redis_server.client.lpush("queue:emails:pending", "{}")
    access = PoolRedis(Credentials(redis_server.url, "", ()), "", "left")
    assert access.store.snapshot(["emails"]).queues["emails"].pending == 1
    access.close()


def test_the_digest_of_secrets_outlives_operator_versions():
    assert digest([b"password"], "uid") == "6995395d9f26"
    assert digest([b"password"], "another pool") != digest([b"password"], "uid")


def watch(poller, url, queue):
    access, woken = PoolRedis(Credentials(url, "", ()), "", "left"), threading.Event()
    seen = access.store.snapshot([queue], 10).queues
    poller.watch(woken, access.inputs, IdlePool(access.store, 10, seen, woken.set))
    return woken


def test_a_lookout_wakes_only_the_pool_with_work_whatever_another_redis_does(
    redis_server, tmp_path
):
    poller, threads = IdlePoller(), threading.active_count()
    pools = [watch(poller, redis_server.url, f"queue-{n}") for n in range(120)]
    assert threading.active_count() <= threads + 1
    with RedisServer(tmp_path / "hanging") as hanging:
        stuck = watch(poller, hanging.url, "emails")
        hanging.client.client_pause(10_000)
        redis_server.client.lpush("queue:queue-7:pending", "{}")
        redis_server.client.zadd("queue:queue-99:delayed", {"{}": 0})
        wait_until(lambda: pools[7].is_set() and pools[99].is_set() and stuck.is_set())
    assert sum(pool.is_set() for pool in pools) == 2

    for pool in (*pools, stuck):
        poller.forget(pool)
    wait_until(lambda: not any(thread.name == "lookout" for thread in threading.enumerate()))
