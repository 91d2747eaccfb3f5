"""Jobs that have records: workers for them, and what they leave in Redis."""

from pathlib import Path

import pytest

from tests.support.wait import wait_until

FOLLOWED_HANDLERS_FILE = Path(__file__).with_name("followed_handlers.py")


def record_keys(redis):
    """Whatever records have left in Redis, a queue's timer included."""
    patterns = "qwp:job:*", "qwp:open:*", "qwp:batches:*", "qwp:ended:*"
    keys = [key for pattern in patterns for key in redis.keys(pattern)]
    return keys + [key for key in redis.keys("qwp:tally:*") if redis.hexists(key, "audit_at")]


def make_audit_due(redis, queue="q", prefix=""):
    """As if nothing had been heard of the queue's open records for long."""
    key = f"{prefix}qwp:open:{queue}"
    if ids := redis.zrange(key, 0, -1):
        redis.zadd(key, dict.fromkeys(ids, 1), xx=True)
        redis.hset(f"{prefix}qwp:tally:{queue}", "audit_at", 1)


def wait_for_status(client, job_id, **expected):
    def reached():
        status = client.status(job_id)
        return all(getattr(status, name) == value for name, value in expected.items()) and status

    return wait_until(reached, what=f"{job_id} to show {expected}")


@pytest.fixture
def work(start_worker):
    """Start a worker for the queue `q` that has the handlers of followed_handlers.py too."""
    return lambda *flags: start_worker(f"--handlers={FOLLOWED_HANDLERS_FILE}", "--queues=q", *flags)
