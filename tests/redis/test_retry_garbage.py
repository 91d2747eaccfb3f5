"""A worker retries many times a second in an outage, and seldom collects reference cycles."""

import gc

import pytest
from redis.connection import DefaultParser

from qwp.errors import RedisError


def count_parsers():
    return sum(issubclass(type(each), DefaultParser) for each in gc.get_objects())


def test_attempts_to_connect_leave_no_buffers_for_the_collector(redis_server, store):
    store.server_info()
    redis_server.stop()
    gc.disable()
    try:
        before = count_parsers()
        for _ in range(10):
            with pytest.raises(RedisError):
                store.server_info()
        assert count_parsers() <= before
    finally:
        gc.enable()
