"""A queue's oldest wait is right, or unknown."""

import time

import pytest

from qwp.config.settings import load
from qwp.protocol import WorkerInfo, WorkerState
from qwp.store.exchange import Settlement
from qwp.store.oldest_wait import FrontJob, oldest_wait
from tests.support.harness import entry

LONG = 47 * 60
SINCE = "qwp:since:q"


def about(seconds):
    """With room for a busy machine."""
    return pytest.approx(seconds + 28, abs=30)


@pytest.fixture
def settings(redis_server):
    return load({"redis_url": redis_server.url, "queues": ["q"]}, environ={})


@pytest.fixture
def exchange(store):
    store.workers.beat("w", WorkerInfo(), WorkerState.WORKING, [1])
    return store.exchange("w", 1)


@pytest.fixture
def redis(redis_server):
    return redis_server.client


@pytest.fixture
def push(redis):
    numbers = iter(range(10**6))

    def push(count=1, age=0, **fields):
        fields.setdefault("created_at", time.time() - age)
        redis.lpush("queue:q:pending", *(entry(str(next(numbers)), **fields) for _ in range(count)))

    return push


@pytest.fixture
def view(store):
    return lambda: store.snapshot(["q"]).queues["q"]


@pytest.fixture
def put_back(exchange, redis):
    def put_back(count, action="release", marked=True):
        """Unmarked, the records are as the first release writes them."""
        places = exchange.call([], count)[0].places()
        assert len(places) == count
        for start in reversed(range(0, count, 7)):
            batch = reversed(places[start : start + 7])
            exchange.call([Settlement(queue, token, action) for queue, token in batch], 0)
        if not marked:
            redis.hset(SINCE, mapping={k: int(v) for k, v in redis.hgetall(SINCE).items()})

    return put_back


@pytest.fixture
def promote(redis, store):
    def promote(waits):
        now = time.time()
        jobs = {entry(f"d{n}", created_at=now - 86400): now - wait for n, wait in enumerate(waits)}
        redis.zadd("queue:q:delayed", jobs)
        while redis.exists("queue:q:delayed"):
            store.queues.promote(["q"])

    return promote


def test_a_workers_death_does_not_hide_the_backlog(harness, push, exchange, store):
    push(5, LONG)
    exchange.call([], 3)
    store.queues.set_paused("q", True)
    store.workers.expire("w")

    harness.start("--queues=q")
    harness.wait_for(pending=5)

    assert harness.jobs("pending")[0]["recoveries"] == 1
    assert harness.view().oldest_wait == about(LONG)


@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.parametrize("count", [1, 2, 5, 300])
def test_jobs_that_are_put_back_do_not_hide_the_backlog(push, put_back, view, calls, count, marked):
    push(count + 1, LONG)
    push(500)
    put_back(count, marked=marked)
    calls.clear()

    assert view().oldest_wait == about(LONG)
    assert calls.most("lindex") <= 30


@pytest.mark.parametrize("count", [1, 3, 40])
def test_nor_a_backlog_of_promoted_jobs(push, promote, put_back, view, count):
    push(count, LONG)
    promote(range(LONG, 0, -100))
    push(3)
    put_back(count, marked=False)

    assert view().oldest_wait == about(LONG)


@pytest.mark.parametrize("action", ["release", "unreserve"])
@pytest.mark.parametrize("behind", [0, 1])
def test_an_old_job_that_is_put_back_has_waited_for_an_unknown_time(
    push, put_back, view, action, behind
):
    push(3, LONG)
    if behind:
        push()
    put_back(3, action)

    assert view().oldest_wait is None


def test_so_has_one_that_the_first_release_recovered_from_a_dead_worker(push, put_back, view):
    push(age=LONG, recoveries=1)
    put_back(1, marked=False)

    assert view().oldest_wait is None


def test_a_job_that_was_put_back_is_reserved_with_its_time(push, put_back, exchange, redis):
    push(age=LONG)
    put_back(1)

    reply, _ = exchange.call([], 1)

    [since] = reply.runnable_since.values()
    assert (reply.now - since) / 1000 == about(0)
    assert not redis.exists(SINCE)


def test_a_promoted_job_has_waited_since_it_was_due(promote, view, calls):
    promote([600, 300, *[100] * 50])
    calls.clear()

    assert view().oldest_wait == about(600)
    assert calls.most("lindex") == 2


def test_a_retried_job_has_waited_since_its_retry(push, exchange, view):
    push(age=LONG)
    [(queue, token)] = exchange.call([], 1)[0].places()
    again = entry("again", attempts=1, created_at=time.time() - LONG)
    exchange.call([Settlement(queue, token, "retry", again)], 0)

    assert view().oldest_wait == about(0)


def test_an_ordinary_backlog_takes_one_read(push, view, calls):
    push(100, LONG)
    calls.clear()

    assert view().oldest_wait == about(LONG)
    assert calls.most("lindex") == 1


@pytest.mark.parametrize(
    "fields",
    [
        {"created_at": None},
        {"created_at": 0},
        {"created_at": 86400},
        {"created_at": True},
        {"created_at": "yesterday"},
        {"created_at": 1767225600000},
        {"age": -3600},
        {"age": LONG, "payload": ["x" * 2**20]},
        {"age": LONG, "attempts": 1},
        {"age": LONG, "attempts": "2"},
        {"age": LONG, "failed_requeues": 1},
    ],
    ids=lambda fields: str(fields)[:40],
)
def test_a_next_job_that_does_not_say_when_it_joined_makes_it_unknown(push, view, fields):
    push(**fields)
    push()

    assert [view().oldest_wait, view().oldest_wait] == [None, None]


@pytest.mark.parametrize("job", [b"", b"\xff", b"[1]", b"7", b'{"job": "a", "attempts": {}}'])
def test_so_does_one_that_is_unreadable(redis, view, job):
    redis.lpush("queue:q:pending", job)

    assert (view().oldest_wait, view().error) == (None, None)


def test_the_search_gives_up_among_large_jobs_and_is_not_repeated(push, put_back, view, calls):
    push(20, LONG, payload=["x" * 900_000])
    put_back(5)

    for reads_at_most in 5, 0:
        calls.clear()
        assert view().oldest_wait is None
        assert calls.most("lindex") <= reads_at_most


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        (FrontJob(created_at="2000000002"), 0),
        (FrontJob(created_at="2033-05-18 03:32:20"), 60),
        (FrontJob(1999999996_000, "1999999990", put_back=True), 4),
        (FrontJob(1999999996_000, "1999999000", put_back=True), None),
        (FrontJob(1999990000_000, "1999989000", put_back=True), 10_000),
        (FrontJob(1999999996_000, None, put_back=True), None),
    ],
)
def test_a_wait_is_known_when_its_bounds_are_close(job, expected):
    assert oldest_wait([job], 2 * 10**9) == expected


def test_overdue_is_of_the_earliest_job_that_has_a_time(redis, view):
    now = time.time()
    redis.zadd("queue:q:delayed", {"tomorrow": now + 86400})
    assert (view().overdue, view().longest_wait) == (0, 0)

    redis.zadd("queue:q:delayed", {"a": now - 60, "b": now - LONG, "c": 0, "d": "-inf"})
    assert (view().oldest_wait, view().overdue) == (0, about(LONG))
    assert view().longest_wait == about(LONG)


def test_a_large_delayed_job_is_read_once_and_only_when_it_is_due(redis, store, calls):
    def overdue_and_reads():
        calls.clear()
        overdue = store.snapshot(["q"], 60).queues["q"].overdue
        return overdue, calls.most("zrange") - 1  # less the ZRANGE that lists workers

    large, now = "x" * 10**6, time.time()
    redis.zadd("queue:q:delayed", {large: now + 86400})
    assert overdue_and_reads() == (0, 0)
    redis.zadd("queue:q:delayed", {large: now - 600})
    assert overdue_and_reads() == (about(600), 1)
    assert overdue_and_reads() == (about(600), 0)
    redis.zadd("queue:q:delayed", {large + "y": now - LONG})
    assert overdue_and_reads() == (about(LONG), 1)
    redis.zrem("queue:q:delayed", large + "y")
    assert overdue_and_reads() == (about(600), 1)


def test_a_broken_queue_has_no_wait_but_says_whether_it_is_paused(redis, store, view):
    redis.set("queue:q:failed", "text")
    assert (view().longest_wait, view().paused) == (None, False)
    store.queues.set_paused("q", True)
    assert view().error and view().paused
