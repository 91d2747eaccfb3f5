"""Every way in which a job can end goes through `end_jobs`, in lua/lib/endings.lua."""

import json

import pytest

from qwp.config.settings import load
from qwp.errors import RedisError
from qwp.protocol import WorkerInfo, WorkerState
from qwp.store import scripts
from qwp.store.exchange import Settlement
from qwp.store.failed import Move

JOBS = [b'{"id":"1","job":"a"}', b'{"id":"2","job":"a"}']
NEWEST = b'{"id":"3","job":"a"}'
COUNTERS = [f"queue:q:metrics:{name}_total" for name in ("processed", "failed", "exhausted")]


@pytest.fixture
def settings(redis_server):
    trimming = {"max_len": 1, "trim_every": 1, "trim_overflow_pct": 0}
    return load({"redis_url": redis_server.url, "queues": ["q"]} | trimming, environ={})


class Endings:
    """The ways to end JOBS. Each first puts them where they can end in that way."""

    def __init__(self, redis, store, exchange):
        self.redis, self.store, self.exchange = redis, store, exchange

    def run_jobs(self, action):
        self.redis.lpush("queue:q:pending", *JOBS)
        reply, jobs = self.exchange.call([], len(JOBS))
        [(_, tokens)] = reply.taken
        return [Settlement("q", t, action, j.decode()) for t, j in zip(tokens, jobs, strict=True)]

    def succeed(self):
        self.exchange.call(self.run_jobs("done"), 0)

    def fail(self):
        self.exchange.call(self.run_jobs("fail"), 0)

    def fail_in_recovery(self):
        self.store.workers.settle(self.run_jobs("fail"))

    def _move(self, action):
        self.redis.lpush("queue:q:failed", *JOBS)
        list(self.store.failed.walk_and_move("q", "failed", lambda _: Move(action)))

    def exhaust(self):
        self._move("exhaust")

    def delete(self):
        self._move("delete")

    def trim_pending(self):
        self.redis.lpush("queue:q:pending", *JOBS, NEWEST)
        self.store.queues.trim("q", 1)

    def trim_delayed(self):
        self.redis.zadd("queue:q:delayed", {job: n for n, job in enumerate([*JOBS, NEWEST])})
        self.store.queues.trim("q", 1)


@pytest.fixture
def endings(redis_server, store, exchange):
    return Endings(redis_server.client, store, exchange)


@pytest.fixture
def calls_of_end_jobs(redis_server, monkeypatch):
    """Make `end_jobs` record its arguments, and do nothing else."""
    start = "local function end_jobs(queue, ending, jobs, reports)\n"
    record = "do return redis.call('RPUSH', 'calls', cjson.encode({queue, ending, jobs})) end\n"
    read = scripts.read
    monkeypatch.setattr(scripts, "read", lambda file: read(file).replace(start, start + record))
    monkeypatch.setattr(scripts, "load", scripts.load.__wrapped__)  # without the cache
    return lambda: [json.loads(call) for call in redis_server.client.lrange("calls", 0, -1)]


@pytest.mark.parametrize(
    ("way", "ending"),
    [
        (Endings.succeed, "succeeded"),
        (Endings.fail, "failed"),
        (Endings.fail_in_recovery, "failed"),
        (Endings.exhaust, "exhausted"),
        (Endings.delete, "deleted"),
        (Endings.trim_pending, "trimmed"),
        (Endings.trim_delayed, "trimmed"),
    ],
)
def test_only_end_jobs_keeps_and_counts_a_job_that_ends(endings, calls_of_end_jobs, way, ending):
    way(endings)

    ended = [(q, how, job.encode()) for q, how, jobs in calls_of_end_jobs() for job in jobs]
    assert ended == [("q", ending, job) for job in JOBS]
    assert not endings.redis.exists("queue:q:failed", "queue:q:exhausted", *COUNTERS)
    assert endings.redis.hmget("qwp:tally:q", "deleted", "trimmed") == [None, None]


def test_an_oversized_job_ends_in_end_jobs(redis_server, store, calls_of_end_jobs, monkeypatch):
    monkeypatch.setattr("qwp.store.exchange.MAX_BYTES", 5)
    store.workers.beat("w", WorkerInfo(), WorkerState.WORKING, [7])
    redis_server.client.lpush("queue:q:pending", NEWEST)

    store.exchange("w", 7).call([], 1)

    [(_, ending, [entry])] = calls_of_end_jobs()
    assert (ending, json.loads(entry)["raw"]) == ("failed", NEWEST.decode())
    assert not redis_server.client.exists("queue:q:failed", *COUNTERS)


def test_successes_end_as_one_batch_without_those_that_are_refused(endings, calls_of_end_jobs):
    first, second = endings.run_jobs("done")
    late = Settlement("q", "gone:1:1:1:1", "done")

    reply, _ = endings.exchange.call([first, late, second], 0)

    assert calls_of_end_jobs() == [["q", "succeeded", [job.decode() for job in JOBS]]]
    assert reply.refused == (late.token,)


@pytest.mark.parametrize(
    ("way", "kept_in"),
    [
        (Endings.succeed, []),
        (Endings.fail, [b"queue:q:failed"]),
        (Endings.exhaust, [b"queue:q:exhausted"]),
    ],
)
def test_a_shared_counter_of_the_wrong_type_stops_no_ending(endings, way, kept_in):
    for counter in COUNTERS:
        endings.redis.hset(counter, "not", "a number")

    way(endings)

    assert list(endings.redis.scan_iter(_type="list")) == kept_in
    assert all(endings.redis.lrange(key, 0, -1) == JOBS[::-1] for key in kept_in)


@pytest.mark.parametrize(
    ("way", "source"),
    [(Endings.exhaust, "failed"), (Endings.delete, "failed"), (Endings.trim_pending, "pending")],
)
def test_a_job_stays_where_it_is_if_its_ending_cannot_be_written(endings, way, source):
    endings.redis.set("queue:q:exhausted", "not a list")
    endings.redis.hset("qwp:tally:q", mapping={"deleted": "no number", "trimmed": "no number"})

    with pytest.raises(RedisError):
        way(endings)

    assert endings.redis.lrange(f"queue:q:{source}", -2, -1) == JOBS[::-1]


def test_a_job_that_is_retried_is_counted_as_having_moved_on(redis_server, store):
    store.workers.beat("w", WorkerInfo(), WorkerState.WORKING, [1])
    endings = Endings(redis_server.client, store, store.exchange("w", 1))
    endings.exchange.call(endings.run_jobs("release"), 0)
    assert store.snapshot().queues["q"].moved_on == 0
    endings.exchange.call(endings.run_jobs("retry"), 0)
    assert store.snapshot().queues["q"].moved_on == len(JOBS)
