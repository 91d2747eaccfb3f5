"""`wait` is woken by the script that ends the job."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import qwp
from qwp.store.connection import RedisConnection
from tests.support.command_log import CommandLog, blocked_ports
from tests.support.harness import entry
from tests.support.records import record_keys
from tests.support.redis_server import RedisServer
from tests.support.wait import wait_until


@pytest.fixture
def threads(monkeypatch):
    """A waiter in one of these never looks again by itself, so only a wake-up ends its wait."""
    monkeypatch.setattr("qwp.store.records._LONGEST_BLOCK", 600)
    with ThreadPoolExecutor(8) as pool:
        yield pool


def wait_for_waiters(redis, count):
    wait_until(lambda: len(blocked_ports(redis, "xread")) == count, what=f"{count} waiters")


def test_every_waiter_is_woken_and_none_polls(client, harness, work, threads):
    job_id = client.push("q", "echo", [1], keep_result=1)
    log = CommandLog(harness.redis)
    waiters = [threads.submit(client.wait, job_id, 90) for _ in range(3)]
    wait_for_waiters(harness.redis, 3)

    work()

    assert [waiter.result(60).result for waiter in waiters] == [[1]] * 3
    commands = [command for call in log.take(own=True) for command in call.commands]
    assert len([c for c in commands if c[0] == b"HMGET" and b"result" in c]) == 3 * 2
    wait_until(lambda: not record_keys(harness.redis))


def test_it_waits_for_a_bare_push_that_has_no_record_yet(client, harness, work, lpush, threads):
    lpush(entry("a", "echo", payload=[1], keep_result=60))
    waiter = threads.submit(client.wait, "a", 90)
    wait_for_waiters(harness.redis, 1)

    work()

    assert waiter.result(60).result == [1]


def test_a_cancel_wakes_it(client, harness, threads):
    job_id = client.push("q", "ok", keep_result=60)
    waiter = threads.submit(client.wait, job_id, None)
    wait_for_waiters(harness.redis, 1)

    client.cancel(job_id)

    assert waiter.result(60).state == "cancelled"


def test_it_does_not_miss_an_ending_while_it_connects(client, harness, threads, monkeypatch):
    job_id = client.push("q", "ok", keep_result=600)

    def connect_slowly(*arguments):
        client.cancel(job_id)
        wait_until(lambda: not harness.redis.exists(f"qwp:ended:{job_id}"))
        return RedisConnection(*arguments)

    monkeypatch.setattr("qwp.store.records.RedisConnection", connect_slowly)

    assert threads.submit(client.wait, job_id, 90).result(60).state == "cancelled"


@pytest.mark.parametrize("timeout", [0, -1, 0.0001, 0.2])
def test_at_its_timeout_it_gives_the_status_as_it_stands(client, timeout):
    job_id = client.push("q", "ok", keep_result=60)

    assert client.wait(job_id, timeout) == qwp.Status(id=job_id, state="pending", ended=False)
    assert client.wait("never pushed", timeout) == qwp.Status(id="never pushed")


def test_it_outlasts_a_restart_of_redis(tmp_path, threads):
    with RedisServer(tmp_path, "--appendonly", "yes") as server, qwp.Client(server.url) as client:
        job_id = client.push("q", "ok", keep_result=60)
        waiter = threads.submit(client.wait, job_id, 90)
        wait_for_waiters(server.client, 1)

        server.stop()
        with pytest.raises(qwp.RedisError, match="unavailable"):
            client.wait(job_id, 0.1)
        server.start()
        wait_for_waiters(server.client, 1)
        client.cancel(job_id)

        assert waiter.result(60).state == "cancelled"


def test_it_works_on_a_full_redis(client, harness, work, threads):
    job_id = client.push("q", "echo", [1], keep_result=60)
    harness.redis.config_set("maxmemory", 1)
    waiter = threads.submit(client.wait, job_id, 90)
    wait_for_waiters(harness.redis, 1)

    work()

    assert waiter.result(60).result == [1]


def test_many_async_waits_hold_up_neither_the_loop_nor_its_threads(client, harness):
    async def main():
        batch_id = await client.apush_batch("q", "ok", [{}] * 50)
        ids = [f"{batch_id}-{number}" for number in range(50)]
        waiters = [asyncio.create_task(client.await_job(job_id, 90)) for job_id in ids]
        await asyncio.to_thread(wait_for_waiters, harness.redis, 50)
        assert (await client.astatus(batch_id)).state == "pending"
        assert await client.acancel(batch_id) == "waiting"
        return {status.state for status in await asyncio.gather(*waiters)}

    assert asyncio.run(main()) == {"cancelled"}


def test_an_async_wait_that_is_cancelled_leaves_no_thread(client, harness, monkeypatch):
    monkeypatch.setattr("qwp.store.records._LONGEST_BLOCK", 0.2)

    async def main():
        await asyncio.wait_for(client.await_job("never pushed", None), 0.1)

    with pytest.raises(TimeoutError):
        asyncio.run(main())

    wait_until(lambda: "qwp-wait" not in [thread.name for thread in threading.enumerate()])
    wait_until(lambda: not record_keys(harness.redis))
