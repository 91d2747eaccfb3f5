"""A batch of 10,000 through every kind of fault. QWP_SEEDS=20 tries twenty different runs."""

import contextlib
import os
import random
from collections import Counter

import pytest

import qwp
from tests.support.harness import SHORT_LEASE
from tests.support.proxy import Proxy
from tests.support.records import record_keys
from tests.support.redis_server import RedisServer
from tests.support.wait import wait_until

MEMBERS, ATTEMPTS, KEEP_SECONDS = 10_000, 3, 900
# What a member does -> how many do so, and how they end. The rest just succeed.
SCRIPTS = {
    "fail once": (100, "succeeded"),
    "fail": (50, "failed"),
    "hang once": (6, "succeeded"),
    "hang": (2, "failed"),
    "crash once": (1, "succeeded"),
    "hold": (3, "cancelled"),
}
HANDLERS = """
import asyncio, os, time, qwp

def note(file, job):
    with open(file, "a") as notes:
        notes.write(job.id + "\\n")

@qwp.handler("chunk", timeout=2, retry_delay=0)
async def chunk(payload, job):
    note("started", job)
    job.progress(0.5, "half")
    await asyncio.sleep(0.02)
    action, _, once = payload["do"].partition(" ")
    if once:
        if os.path.exists(job.id):
            action = "succeed"
        note(job.id, job)
    if action == "fail":
        raise ValueError("out of stock")
    if action == "hang":
        await asyncio.sleep(600)
    if action == "crash":
        os._exit(1)
    if action == "hold":  # never ends by itself, and spends no attempt
        await asyncio.sleep(1)
        raise qwp.Retry(after=0)
    return {"n": payload["n"]}

@qwp.handler("finish")
def finish(payload, job):
    batch = job.batch
    return [batch.id, batch.total, batch.succeeded, batch.failed, batch.cancelled, batch.unknown]
"""
# A `def` that hangs takes its process with it. That is slower, so only the odd seeds have it.
BLOCKING_HANDLERS = HANDLERS.replace("async def", "def").replace("await asyncio.", "time.")
# What a queue and its killed workers leave behind, with or without records.
LASTING = "queue:", "qwp:queues", "qwp:tally:", "qwp:active", "qwp:leases", "qwp:worker"


@pytest.fixture
def redis_server(tmp_path):
    # Redis writes the file before it replies, so killing it loses nothing, even without fsync.
    with RedisServer(tmp_path / "redis", "--appendonly", "yes", "--appendfsync", "no") as server:
        yield server


@pytest.fixture
def proxy(redis_server):
    with Proxy(redis_server.port) as proxy:
        yield proxy


@pytest.mark.parametrize("seed", range(int(os.environ.get("QWP_SEEDS", 1))))
def test_the_counts_add_up_then_is_queued_once_and_no_key_is_left(
    harness, client, redis_server, proxy, start_worker, tmp_path, seed
):
    chance = random.Random(seed)
    scripts = [name for name, (count, _) in SCRIPTS.items() for _ in range(count)]
    scripts += ["succeed"] * (MEMBERS - len(scripts))
    chance.shuffle(scripts)
    payloads = [{"n": n, "do": script} for n, script in enumerate(scripts)]

    proxy.drop_replies(0.3)
    with qwp.Client(proxy.url) as unlucky:
        options = {"then": ("after", "finish", {}), "keep_result": KEEP_SECONDS}
        batch = unlucky.push_batch("q", "chunk", payloads, ATTEMPTS, **options)
        ids = [f"{batch}-{n}" for n in range(MEMBERS)]
        never_started = chance.sample(ids, 40)
        assert {cancel_until_answered(unlucky, each) for each in never_started} == {"waiting"}
    assert harness.view().pending == MEMBERS
    proxy.drop_replies(0.02)
    dropped_before = proxy.dropped

    def start():
        flags = "--queues=q", "--concurrency=12", f"--lease={SHORT_LEASE}", "--log-level=error"
        handlers = BLOCKING_HANDLERS if seed % 2 else HANDLERS
        return start_worker(*flags, f"--redis-url={proxy.url}", handlers=handlers)

    def kill_a_worker():
        workers.pop(chance.randrange(len(workers))).kill()
        workers.append(start())

    def restart_redis():
        redis_server.process.kill()
        redis_server.process.wait()
        redis_server.start()

    def cancel_some():
        """Around the front of the queue, so that some wait, some run and some have ended."""
        front = MEMBERS - harness.view().pending
        for each in ids[max(front - 60, 0) : front + 60 : 3]:
            answers.setdefault(each, client.cancel(each))

    workers, answers = [start() for _ in range(3)], dict.fromkeys(never_started, "waiting")
    faults = [kill_a_worker] * 3 + [restart_redis] + [cancel_some] * 3
    chance.shuffle(faults)
    moments = sorted(chance.sample(range(200, 7000), len(faults)))
    for moment, fault in zip(moments, faults, strict=True):
        wait_until(lambda: harness.view().processed_total >= moment)  # noqa: B023
        fault()
    holders = [each for each, script in zip(ids, scripts, strict=True) if script == "hold"]
    wait_until(lambda: set(holders) - answers.keys() <= started(tmp_path), interval=0.2)
    assert not client.status(batch).ended and not harness.jobs("pending", "after")
    for each in holders:
        answers.setdefault(each, client.cancel(each))

    ended = client.wait(batch, timeout=150)

    statuses = [client.status(each) for each in ids]
    for n, status in enumerate(statuses):
        uncancelled = SCRIPTS.get(scripts[n], (0, "succeeded"))[1]
        assert status.state in allowed_states(uncancelled, answers.get(status.id)), scripts[n]
        assert status.result == ({"n": n} if status.state == "succeeded" else None)
        if status.state == "failed":
            assert status.attempts == ATTEMPTS
            assert ("timed out" if scripts[n] == "hang" else "out of stock") in status.error
    counts = Counter(status.state for status in statuses)
    expected = [MEMBERS, counts["succeeded"], counts["failed"], counts["cancelled"], 0]
    assert (ended.state, ended.ended) == ("failed", True)
    assert [ended.total, ended.succeeded, ended.failed, ended.cancelled, ended.unknown] == expected
    harness.wait_for(pending=0, processing=0, delayed=0, followed=0)
    view = harness.view()
    assert [view.processed_total, view.failed_total, view.cancelled_total] == expected[1:4]
    failed = [status.id for status in statuses if status.state == "failed"]
    assert sorted(job["id"] for job in harness.jobs("failed")) == sorted(failed)
    assert started(tmp_path).isdisjoint(never_started)
    assert proxy.dropped > dropped_before + 5

    for worker in workers:
        assert worker.stop() == 0
    assert [job["id"] for job in harness.jobs("pending", "after")] == [f"{batch}-then"]
    assert start_worker("--queues=after", "--burst", handlers=HANDLERS).wait() == 0
    assert client.status(f"{batch}-then").result == [batch, *expected]
    assert keys_left_after_expiry(harness.redis) == []
    assert record_keys(harness.redis) == []


def cancel_until_answered(client, job_id):
    def answer():
        with contextlib.suppress(qwp.RedisError):
            return client.cancel(job_id)

    return wait_until(answer)


def started(folder):
    return set((folder / "started").read_text().split())


def allowed_states(uncancelled, answer):
    """A job that is told while it runs may end by itself before it hears."""
    return {"waiting": {"cancelled"}, "running": {"cancelled", uncancelled}}.get(
        answer, {uncancelled}
    )


def keys_left_after_expiry(redis):
    """Bring forward every expiry that is due within KEEP_SECONDS, and see what that leaves."""
    keys = redis.keys()
    with redis.pipeline(transaction=False) as pipeline:
        for key in keys:
            pipeline.ttl(key)
        for key, seconds in zip(keys, pipeline.execute(), strict=True):
            if 0 <= seconds <= KEEP_SECONDS:
                pipeline.expire(key, 0)
        pipeline.execute()
    return [key for key in map(bytes.decode, redis.keys()) if not key.startswith(LASTING)]
