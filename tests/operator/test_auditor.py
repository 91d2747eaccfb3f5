"""The operator ends the records of jobs that left a queue unreported, with no worker alive."""

import logging
import threading

import pytest

from qwp.protocol import WorkerInfo, WorkerState
from qwp_operator.controller.followed_jobs import FollowedJobs
from qwp_operator.kube.client import ApiError
from qwp_operator.policy.demand import queues_to_read
from qwp_operator.queues import pool_redis
from qwp_operator.queues.auditor import Auditor
from qwp_operator.queues.pool_redis import PoolRedis, RedisTarget
from tests.operator.passes import Passes
from tests.operator.pools import connect
from tests.support.command_log import CommandLog
from tests.support.records import make_audit_due
from tests.support.wait import wait_until


def is_auditing():
    return any(thread.name == "auditor" for thread in threading.enumerate())


@pytest.fixture
def auditor():
    auditor = Auditor("shop/emails")
    yield auditor
    auditor.stop()
    wait_until(lambda: not is_auditing())


@pytest.fixture
def redis(redis_server):
    redis = connect(redis_server.url)
    yield redis
    redis.close()


@pytest.fixture
def lose_job(client, redis_server):
    """Push a followed job, and take it as PHP would. `backlog` jobs wait behind it."""

    def lose_job(queue, backlog=0):
        job_id = client.push(queue, "work", keep_result=60)
        client.push_many(queue, "work", [{}] * backlog)
        redis_server.client.rpop(f"queue:{queue}:pending")
        make_audit_due(redis_server.client, queue)
        return job_id

    return lose_job


def has_ended(store, job_id):
    """Unlike `status`, this does not itself end a record."""
    return store.records.read_many([job_id])[0].status.ended


class Loop(Passes):
    """A pool's passes on a real Redis, with no pod."""

    def __init__(self, redis, **spec):
        super().__init__(**spec)
        self.redis, self.followed_jobs = redis, FollowedJobs(self.pool.key)

    def run(self):
        settings = self.pool.settings
        snapshot = self.redis.snapshot(queues_to_read(settings), 10, self.pool.key)
        self.followed = self.followed_jobs.observe(self.redis, settings, snapshot, self.now)
        return super().run(snapshot=snapshot)


def test_a_batch_ends_and_its_then_job_wakes_a_pool_at_zero(redis, client, redis_server):
    loop = Loop(redis)
    loop.run()
    batch = client.push_batch("emails", "work", [{}] * 3, then=("emails", "finish", {}))
    redis_server.client.rpop("queue:emails:pending", 3)
    assert loop.run() == 0
    assert loop.condition("ResultsReported") == ("False", "OtherWorkers")

    make_audit_due(redis_server.client, "emails")
    wait_until(loop.run)
    assert client.status(batch).unknown == 3
    wait_until(lambda: not is_auditing(), what="its thread to end")


@pytest.mark.parametrize(
    "spec",
    [
        {"queues": ["php"], "enabled": False},
        {"worker": {"forwardUnknownTo": "php"}},
        {"queues": ["*"], "worker": {"forwardUnknownTo": "php"}},
    ],
    ids=["disabled", "forwarding", "forwarding from every queue"],
)
def test_a_queue_that_only_php_serves_is_audited(spec, redis, store, lose_job):
    job_id = lose_job("php")
    Loop(redis, **spec).run()
    wait_until(lambda: has_ended(store, job_id) and not is_auditing())


@pytest.mark.parametrize("worker", [{}, {"forwardUnknownTo": "php"}], ids=["plain", "forwarding"])
def test_a_pool_that_follows_no_job_sends_only_its_snapshots(worker, redis, client, redis_server):
    client.push("emails", "work")
    loop = Loop(redis, worker=worker)
    loop.run()
    log = CommandLog(redis_server.client)
    for _ in range(40):
        loop.run()
        assert not is_auditing()
    assert sum(call.is_script for call in log.take(own=True)) == 40


def test_a_batch_that_is_being_pushed_is_not_taken_for_a_missing_job(redis, client, redis_server):
    loop = Loop(redis)
    loop.run()
    batch = client.push_batch("emails", "work", [{}])
    redis_server.client.zadd("qwp:open:emails", {batch: 2**50})  # as between two of its calls
    loop.run()
    assert loop.observed.snapshot.queues["emails"].followed == 2
    assert loop.condition("ResultsReported") == ("True", "Reporting")


def test_an_old_worker_outside_the_pool_is_found(redis, client, store):
    store.workers.beat("id", WorkerInfo(name="old-vm", queues=("emails",)), WorkerState.WORKING, [])
    client.push("emails", "work", keep_result=60)
    loop = Loop(redis)
    loop.run()
    assert "old-vm" in loop.status.condition("ResultsReported").message


def test_a_hung_audit_holds_up_no_caller(auditor, redis_server, store, lose_job, monkeypatch):
    monkeypatch.setattr(pool_redis, "_TIMEOUT", 3600)
    redis, ids = connect(redis_server.url), [lose_job("a"), lose_job("b")]
    redis_server.client.client_pause(3600_000, all=False)  # scripts hang, and INFO answers
    auditor.start(redis, ["a"])
    wait_until(lambda: redis_server.client.info()["blocked_clients"], what="the audit to hang")
    auditor.start(redis, ["a", "b"])
    redis_server.client.client_unpause()
    wait_until(lambda: all(has_ended(store, job_id) for job_id in ids))


def test_a_flooded_queue_delays_no_others_audit(auditor, redis, store, lose_job):
    ids = lose_job("flooded", backlog=30_000), lose_job("quiet", backlog=1)
    auditor.start(redis, ["flooded", "quiet"])
    wait_until(lambda: all(has_ended(store, job_id) for job_id in ids))
    flooded, quiet = store.records.read_many(ids)
    assert quiet.ended_at < flooded.ended_at


def test_a_broken_queue_is_logged_and_the_others_are_audited(
    auditor, redis, redis_server, store, lose_job, caplog
):
    _, job_id = lose_job("broken"), lose_job("sound")
    redis_server.client.set("queue:broken:pending", "no list")
    with caplog.at_level(logging.WARNING):
        auditor.start(redis, ["broken", "sound"])
        wait_until(lambda: not is_auditing())
    assert has_ended(store, job_id)
    assert "Cannot audit broken" in caplog.text


@pytest.mark.parametrize("steps_as_leader", [0, 1])
def test_an_audit_stops_with_the_lease(steps_as_leader, auditor, redis_server, store, lose_job):
    answers = iter([True] * steps_as_leader)

    def require_leader():
        if not next(answers, False):
            raise ApiError(0, "no longer the leader")

    job_id = lose_job("emails", backlog=1)
    auditor.start(PoolRedis(RedisTarget(redis_server.url), require_leader), ["emails"])
    wait_until(lambda: not is_auditing())
    assert not has_ended(store, job_id)
