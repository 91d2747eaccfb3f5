"""Slots whose jobs end together are filled in groups, and all of them are filled."""

from collections import Counter

import pytest

from qwp.protocol import OwnerToken
from qwp.runtime.executor.staggering import group_size
from tests.support.wait import wait_until

HANDLERS = """
    import asyncio, time

    END = time.monotonic() + 4

    async def end_together(payload):
        await asyncio.sleep(END - time.monotonic())

    async def hold(payload):
        await asyncio.sleep(3600)

    HANDLERS = {"end_together": end_together, "hold": hold}
"""


def jobs_by_call(redis_server):
    """How many of the running jobs each call reserved."""
    tokens = redis_server.client.hkeys("qwp:owners:q")
    return list(Counter(OwnerToken.parse(token.decode()).call for token in tokens).values())


@pytest.mark.parametrize(
    ("slots", "job_seconds", "call_seconds", "size"),
    [
        pytest.param(64, 0.02, 0.0003, 8, id="a near Redis"),
        pytest.param(64, 0.02, 0.002, 13, id="a farther Redis"),
        pytest.param(64, 0.02, 0.01, 64, id="a call takes half a job's time"),
        pytest.param(64, 0.00001, 0.001, 64, id="quick jobs"),
        pytest.param(64, 0, 0, 64, id="no job has ended yet"),
        pytest.param(960, 60, 0.001, 120, id="at most eight calls"),
        pytest.param(16, 60, 0.001, 8, id="few slots"),
    ],
)
def test_group_size(slots, job_seconds, call_seconds, size):
    assert group_size(slots, job_seconds, call_seconds) == size


@pytest.mark.parametrize("waiting", [20, 100])
def test_a_crowd_is_replaced_in_groups(start_worker, client, store, redis_server, waiting):
    client.push_many("q", "end_together", [{}] * 64)
    client.push_many("q", "hold", [{}] * waiting)
    start_worker("--queues=q", "--concurrency=64", "--sleep=3600", handlers=HANDLERS)

    def refilled():
        queue = store.snapshot().queues["q"]
        return (queue.processed_total, queue.processing) == (64, min(waiting, 64))

    wait_until(refilled)
    assert max(jobs_by_call(redis_server)) <= 16


def test_an_idle_executor_takes_a_burst_whole(start_worker, client, store, redis_server):
    """In groups, it would seem full after the first: give up the watch, and share with nobody."""
    client.push_many("q", "end_together", [{}] * 10)
    start_worker("--queues=q", "--concurrency=64", handlers=HANDLERS)
    wait_until(lambda: store.snapshot().queues["q"].processed_total == 10)

    client.push_many("q", "hold", [{}] * 40)
    wait_until(lambda: store.snapshot().queues["q"].processing == 40)
    assert jobs_by_call(redis_server) == [40]
