"""The scripts and qwp.protocol spell every field alike.

Decoding ignores a field that it does not know and fills in one that is absent, as a rollout needs.
So a misspelt key would read as 0, and only these tests would notice.
"""

import json
import re

import msgspec
import pytest

from qwp import protocol
from qwp.config.settings import load
from qwp.protocol import Usage, WorkerInfo, WorkerState
from qwp.store import scripts
from qwp.store.connection import RedisConnection

JOB = b'{"job":"a","created_at":1767225600}'
INFO = WorkerInfo(name="one", slots=2, protocol=1, unknown_settings=("QUEUE_NEW",), job_timeout=9.5)
INFO.fair_by, INFO.follows = "system_id", True
USAGE = Usage(busy_seconds=7.5, running_seconds=1.5, runs={"q": {12: (2, 6.0)}})


@pytest.fixture
def settings(redis_server):
    given = {"redis_url": redis_server.url, "queues": ["q", "broken"], "pool": "p", "pod": "p-1"}
    return load(given, environ={})


@pytest.fixture
def replies(monkeypatch):
    """Each script's latest reply, before it is decoded."""
    latest, run = {}, RedisConnection.run

    def run_and_keep(self, script, *arguments, **keywords):
        latest[script] = run(self, script, *arguments, **keywords)
        return latest[script]

    monkeypatch.setattr(RedisConnection, "run", run_and_keep)
    return latest


@pytest.fixture
def snapshot(redis_server, store, replies):
    """Taken when there is something to say in every field."""
    redis = redis_server.client
    for kind in "pending", "failed", "exhausted":
        redis.lpush(f"queue:q:{kind}", JOB, JOB)
    for counter in "processed", "failed", "exhausted":
        redis.set(f"queue:q:metrics:{counter}_total", 1)
    redis.zadd("queue:q:delayed", {JOB: 1_700_000_000})
    redis.hset("qwp:tally:q", mapping={"trimmed": 1, "deleted": 1, "moved_on": 1})
    redis.hset("qwp:tally:q", "tick", 1_700_000_000)
    redis.hset("qwp:tally:q", "tenancy", '{"field": "system_id"}')
    redis.hset("qwp:tally:q", mapping={"cancelled": 1, "audit_at": 1})
    redis.zadd("qwp:open:q", {"a": 1})
    redis.hset("qwp:owners:q", "lost:1:1:1:1", JOB)
    redis.set("queue:broken:pending", "not a list")
    store.workers.beat("w", INFO, WorkerState.WORKING, [1], usage=USAGE, oom_kills=1)
    store.exchange("w", 1).call([], 1)
    store.queues.set_paused("q", True)
    store.workers.restart("w")
    return store.snapshot()


def fields(struct):
    return set(struct.__struct_encode_fields__)


def left_at_default(value):
    return {f.name for f in msgspec.structs.fields(value) if getattr(value, f.name) == f.default}


def test_a_snapshot_has_exactly_the_fields_of_its_types(snapshot, replies):
    written = json.loads(replies["snapshot"])
    of_queues = set(written["queues"]["q"]) | set(written["queues"]["broken"])
    added_by_python = {"oldest_wait"}

    assert set(written) == fields(protocol.Snapshot) | {"usages", "fronts"}
    assert of_queues == fields(protocol.QueueView) - added_by_python
    assert set(written["queues"]["q"]["tenants"]) == fields(protocol.TenantsView)
    assert set(written["queues"]["q"]["ticks"]) == fields(protocol.DueTicks)
    assert set(written["workers"]["w"]) == fields(protocol.WorkerView) - {"usage"}


def test_a_snapshot_finds_each_value_where_it_is_stored(snapshot):
    assert left_at_default(snapshot.queues["q"]) == {"error"}
    assert left_at_default(snapshot.workers["w"]) == set()


def test_the_reply_to_a_heartbeat_has_exactly_the_fields_of_its_type(store, replies):
    store.workers.beat("w", INFO, WorkerState.WORKING, [1])

    assert set(json.loads(replies["beat"])) == fields(protocol.HeartbeatReply)


def test_the_script_reads_exactly_the_fields_of_a_heartbeat():
    assert set(re.findall(r"\brequest\.(\w+)", scripts.read("beat"))) == fields(protocol.Heartbeat)


@pytest.mark.parametrize(
    "usage",
    [
        None,
        Usage(),
        Usage(1e15 + 0.5, 0.000001, {'"é/': {0: (2**53 + 1, 0.0), 1: (1, 0.001)}, "": {}}),
    ],
)
def test_usage_comes_back_as_it_was_sent(store, usage):
    store.workers.beat("w", INFO, WorkerState.WORKING, [1], usage=usage)

    assert store.snapshot().workers["w"].usage == usage


@pytest.mark.parametrize("stored", [b"\xff{", b'{"runs": []}'])
def test_a_worker_whose_usage_is_unreadable_has_none(redis_server, store, stored):
    store.workers.beat("w", INFO, WorkerState.WORKING, [1], usage=USAGE)
    redis_server.client.hset("qwp:worker:w", "usage", stored)

    assert store.snapshot().workers["w"].usage is None


def test_a_worker_of_a_later_release_is_readable(redis_server, store):
    store.workers.beat("w", INFO, WorkerState.WORKING, [1])
    about = json.dumps({"name": "later", "queues": ["q"], "slots": 4, "added": {"since": 2}})
    redis_server.client.hset("qwp:worker:w", mapping={"about": about, "state": "added"})

    worker = store.snapshot().workers["w"]

    assert (worker.name, worker.slots, worker.state) == ("later", 4, WorkerState.UNKNOWN)
