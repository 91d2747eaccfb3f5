"""lib/next_job.lua is a shorter way to what the rest of exchange.lua does, and must do the same."""

import re

import msgspec
import pytest

from qwp.job import MAX_BYTES
from qwp.store.exchange import Settlement
from tests.support.command_log import CommandLog
from tests.support.harness import entry
from tests.support.tenants import Consumer

TIMES = re.compile(r"\b1\d{9}(?:\d{3}|\.\d+)?\b")
READ = {b"list": "LRANGE {} 0 -1", b"hash": "HGETALL {}", b"set": "SMEMBERS {}"}
READ |= {b"zset": "ZRANGE {} 0 -1", b"string": "GET {}"}


def push(*jobs, queue="q"):
    return lambda redis, worker: redis.lpush(f"queue:{queue}:pending", *jobs)


def command(text):
    return lambda redis, worker: redis.execute_command(*text.format(worker.id).split())


def retry_another(redis, worker):
    redis.lpush("queue:q:pending", entry("again"))
    worker.take(1)
    worker.settle("again", action="retry")


NEXT = push(entry("next"), entry("later"))
# What is so when the call is made, and whether the short way copes with it.
CASES = {
    "a plain job": ([NEXT], True),
    "a job that reads like a reply": ([push("{}")], True),
    "a retried job": ([retry_another], True),
    "a unique_key": (
        [push('{"unique_key":"k"}'), command('HSET qwp:unique:q k {{"unique_key":"k"}}')],
        True,
    ),
    "another queue is paused": ([NEXT, command("SADD qwp:paused other")], True),
    "another pod stands by": ([NEXT, command("HSET qwp:standby:p other 9999999999999")], True),
    "PHP has broken its counter": ([NEXT, command("SET queue:q:metrics:processed_total x")], True),
    "no job": ([], False),
    "a job with a record": ([push(entry("next", keep_result=60), entry("later"))], False),
    "an oversized job": ([push("x" * (MAX_BYTES + 1), entry("later"))], False),
    "paused": ([NEXT, command("SADD qwp:paused q")], False),
    "standing by": ([NEXT, command("HSET qwp:standby:p pod 9999999999999")], False),
    "asked to restart": ([NEXT, command("HSET qwp:worker:{} restart 1")], False),
    "a lapsed lease": ([NEXT, command("ZADD qwp:leases 1 {}")], False),
    "no lease": ([NEXT, command("DEL qwp:leases")], False),
    "an executor that has been ended": ([NEXT, command("HDEL qwp:worker:{} call:1")], False),
    "a call that is sent again": ([NEXT, command("HINCRBY qwp:worker:{} call:1 1")], False),
    "a call that Redis has lost": ([NEXT, command("HINCRBY qwp:worker:{} call:1 -1")], False),
    "a job that was recovered": ([NEXT, command("DEL qwp:owners:q")], False),
    "a broken queue": ([command("SET queue:q:pending x")], False),
    "a broken set of pauses": ([NEXT, command("SET qwp:paused x")], False),
}


def after_one_for_one(server, steps, short_way, **settings):
    """The reply and all of Redis, without times and ids; and whether the short way was enough."""
    redis = server.client
    redis.flushall()
    worker = Consumer(server.url, fair_by="", pool="p", pod="pod", **settings)
    worker.exchange.may_try_next_job &= short_way
    redis.execute_command(f"{worker.settings.push_side[0]}PUSH", "queue:q:pending", entry("first"))
    worker.take(1)
    for step in steps:
        step(redis, worker)
    queue, token, _ = worker.held["first"]
    log = CommandLog(redis)

    reply, jobs = worker.exchange.call([Settlement(queue, token, "done")], 1)

    inside = [words[0] for call in log.take(own=True) for words in call.inside]
    worker.store.close()
    keys = {key.decode(): READ[redis.type(key)].format(key.decode()) for key in redis.keys("*")}
    state = {key: redis.execute_command(*read.split()) for key, read in keys.items()}

    def plainly(value):
        if isinstance(value, dict):
            return {plainly(key): plainly(each) for key, each in value.items()}
        text = repr(sorted(value) if isinstance(value, set) else value).replace(worker.id, "me")
        return re.sub(r"[0-9a-f]{40}", "digest", TIMES.sub("time", text))

    seen = plainly(msgspec.structs.asdict(reply)), plainly(jobs), plainly(state)
    return seen, inside.count(b"HMGET") == 1  # the long way sends one to acknowledge, too


@pytest.mark.parametrize("case", CASES)
def test_both_ways_give_the_same_reply_and_leave_the_same_keys(redis_server, case):
    steps, copes = CASES[case]

    expected, _ = after_one_for_one(redis_server, steps, short_way=False)

    assert after_one_for_one(redis_server, steps, short_way=True) == (expected, copes)


@pytest.mark.parametrize(
    ("steps", "settings", "copes"),
    [
        ([NEXT], {"push_side": "right"}, True),
        ([NEXT, push(entry("its turn"), queue="r")], {"queues": ["q", "r"]}, True),
        ([NEXT], {"queues": ["q", "r"]}, False),
        (
            [NEXT, push("{}", queue="r"), command("SET qwp:owners:r x")],
            {"queues": ["q", "r"]},
            False,
        ),
        ([NEXT], {"rate_limit": "q=9/m"}, False),
        ([NEXT], {"keep_result": 60}, False),
    ],
    ids=["RPUSH", "two queues", "one is empty", "one is broken", "a rate limit", "--keep-result"],
)
def test_they_agree_under_other_settings(redis_server, steps, settings, copes):
    expected, _ = after_one_for_one(redis_server, steps, short_way=False, **settings)

    assert after_one_for_one(redis_server, steps, short_way=True, **settings) == (expected, copes)


def test_in_strict_order_the_short_way_is_tried_only_while_the_first_queue_has_jobs(redis_server):
    redis = redis_server.client
    worker = Consumer(redis_server.url, fair_by="", queues=["urgent", "q"], queue_order="strict")
    redis.lpush("queue:q:pending", *(entry(str(number)) for number in range(3)))
    reply, _ = worker.exchange.call([], 1)
    log = CommandLog(redis)

    def next_job():
        """Its queue; how many ways the call tried; and whether the short way was enough."""
        nonlocal reply
        reply, _ = worker.exchange.call([Settlement(*reply.places()[0], "done")], 1)
        inside = [words[0] for call in log.take(own=True) for words in call.inside]
        return reply.places()[0][0], inside.count(b"TIME"), inside.count(b"HMGET") == 1

    assert next_job() == ("q", 1, False)
    redis.lpush("queue:urgent:pending", entry("a"), entry("b"))
    assert next_job() == ("urgent", 1, False)
    assert next_job() == ("urgent", 1, True)
    worker.store.close()


def test_a_worker_that_keeps_up_with_the_pushes_does_not_try_the_short_way(redis_server):
    redis, worker = redis_server.client, Consumer(redis_server.url, fair_by="")
    worker.take(1)
    log = CommandLog(redis)

    for number in range(3):
        redis.lpush("queue:q:pending", entry(str(number)))
        reply, _ = worker.exchange.call([], 1)
        worker.exchange.call([Settlement(*reply.places()[0], "done")], 1)

    inside = [words[0] for call in log.take(own=True) for words in call.inside]
    assert inside.count(b"LMOVE") == 3 * 2  # one finds the job, and one finds no other
    worker.store.close()
