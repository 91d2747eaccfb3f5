import time
from contextlib import closing

import pytest
import redis

from benchmarks.network import Network
from tests.support.wait import wait_until

DELAY = 0.05


@pytest.fixture
def network(redis_server):
    with closing(Network(redis_server.port, DELAY)) as network:
        yield network


def test_a_large_value_crosses_both_ways_unchanged_and_late(network):
    value = bytes(range(256)) * 20_000
    with redis.Redis.from_url(network.url) as client:
        client.set("key", value)
        began = time.monotonic()
        assert client.get("key") == value
        assert time.monotonic() - began >= DELAY


def test_a_client_that_hangs_up_leaves_no_connection_to_redis(network, redis_server):
    def names():
        return [client["name"] for client in redis_server.client.client_list()]

    with redis.Redis.from_url(network.url, client_name="far") as client:
        client.ping()
        assert "far" in names()
    wait_until(lambda: "far" not in names())
