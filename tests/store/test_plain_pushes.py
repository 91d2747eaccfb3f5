"""push_plain.lua: its receipt, and when it tells workers of the queue."""

import pytest

from qwp.config.settings import load
from qwp.errors import RedisError
from qwp.store.connection import RedisConnection, pack_values


@pytest.fixture
def push(redis_server):
    connection = RedisConnection(load({"redis_url": redis_server.url}, environ={}))

    def send(call, announced=False):
        connection.run("push_plain", pack_values("q", "me", str(call), announced), b"job %d" % call)

    yield send
    connection.close()


def test_a_call_that_arrives_again_or_late_pushes_nothing(redis_server, push):
    for call in 1, 1, 2, 1, 2, 10, 9:
        push(call)

    assert redis_server.client.lrange("queue:q:pending", 0, -1) == [b"job 10", b"job 2", b"job 1"]
    assert 0 < redis_server.client.ttl("qwp:sender:me") <= 300


def test_a_call_that_failed_is_not_taken_for_done_when_it_is_sent_again(redis_server, push):
    redis = redis_server.client
    redis.set("queue:q:pending", "not a list")
    with pytest.raises(RedisError, match="WRONGTYPE"):
        push(1)
    redis.delete("queue:q:pending")

    push(1)

    assert redis.lrange("queue:q:pending", 0, -1) == [b"job 1"]


@pytest.mark.parametrize(
    ("waiting", "announced", "tells"), [(0, True, True), (1, False, True), (1, True, False)]
)
def test_workers_are_told_unless_the_queue_has_jobs_and_they_just_were(
    redis_server, push, waiting, announced, tells
):
    redis = redis_server.client
    for _ in range(waiting):
        redis.lpush("queue:q:pending", "from PHP")

    push(1, announced)

    assert (redis.sismember("qwp:queues", "q"), redis.zcard("qwp:active")) == (tells, tells)
