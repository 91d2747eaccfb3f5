"""From what producers and workers really leave in Redis to a pool's size, with no cluster."""

import json

import pytest

from tests.operator.passes import Passes
from tests.operator.pools import connect, pod
from tests.support.wait import wait_until


@pytest.fixture
def size(redis_server):
    """Run one pass on a real snapshot, and return the pool's size."""
    redis = connect(redis_server.url)

    def size(passes):
        pool = passes.pool
        ahead = pool.spec.scaling.wake_ahead_seconds
        return passes.run(snapshot=redis.snapshot(pool.settings.queues, ahead, pool.key))

    yield size
    redis.close()


def test_only_runnable_work_wakes_a_pool(size, client, store, redis_server):
    def mixed():
        return Passes(queues=["emails", "reports"], scaling={"wakeAheadSeconds": 600})

    store.queues.set_paused("emails", True)
    client.push("emails", "paused")
    client.push("reports", "later", delay_seconds=1200)
    for state in ("processing", "failed"):
        redis_server.client.lpush(f"queue:reports:{state}", json.dumps({"job": "PHP's"}))
    passes = mixed()
    assert size(passes) == 0
    status = passes.status
    assert (status.pending, status.processing, status.delayed, status.failed) == (1, 1, 1, 1)

    store.queues.set_paused("emails", False)
    assert size(passes) == 1

    store.queues.set_paused("emails", True)
    assert size(mixed()) == 0
    client.push("reports", "soon", delay_seconds=590)
    assert size(mixed()) == 1


def test_a_pool_that_keeps_up_stays_up(size, client, start_worker):
    """No snapshot ever shows a job, waiting or running."""
    passes = Passes(pod("a"), scaling={"scaleDownDelaySeconds": 2})
    in_the_pool = {"QUEUE_POOL": passes.pool.key, "QUEUE_POD": "a"}
    handlers = "HANDLERS = {'quick': lambda payload: None}"
    start_worker("--queues=emails", handlers=handlers, env=in_the_pool).wait_ready()
    for count in range(1, 11):
        client.push("emails", "quick")
        wait_until(lambda count=count: client.processed_total("emails") == count)
        assert size(passes) == 1
    assert passes.plan.decision.code == "KeepingUp"
    assert not passes.plan.leaving

    for _ in range(3):
        size(passes)
    assert passes.marked == "a"
