"""Values that JSON would carry must reach the scripts that take MessagePack too."""

import enum
import json

import pytest

import qwp
from qwp import retry
from qwp.job import decode
from qwp.runtime import results
from tests.support.harness import entry
from tests.support.tenants import Consumer


class Rendered(str):
    pass


Queue = enum.Enum("Queue", {"Q": "q"}, type=str)


@pytest.mark.parametrize("queue", [Rendered("q"), Queue.Q], ids=["a subclass", "an enum"])
def test_a_queue_may_be_named_by_any_kind_of_str(redis_server, queue):
    with qwp.Client(redis_server.url) as client:
        job_id = client.push(queue, "ok")

    assert json.loads(redis_server.client.lindex("queue:q:pending", 0))["id"] == job_id


def test_a_retry_delay_may_be_an_int_of_more_than_64_bits(redis_server):
    worker = Consumer(redis_server.url, fair_by="")
    redis_server.client.lpush("queue:q:pending", entry("1", attempts=1))
    worker.take(1)
    queue, token, data = worker.held["1"]
    job = decode(data, queue)
    result = results.from_verdict(token, job, retry.spend_attempt(job, "it raised", 10**20, 0))

    worker.exchange.call([result.settlement], 0)
    worker.store.close()

    [(_, due)] = redis_server.client.zrange("queue:q:delayed", 0, -1, withscores=True)
    assert due == pytest.approx(1e20)
