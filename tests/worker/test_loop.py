import json

import pytest

from tests.support.wait import wait_until

RECORDING = """
    import asyncio, os, redis, qwp
    runs = redis.Redis.from_url(os.environ["QUEUE_REDIS_URL"])

    @qwp.handler("plain")
    def plain(payload):
        runs.rpush("runs", payload["n"])

    @qwp.handler("coroutine")
    async def coroutine(payload, job):
        await asyncio.sleep(0)
        runs.rpush("runs", job.payload["n"])

    @qwp.handler("wrapped")
    def wrapped(payload, job):
        return coroutine(payload, job)
"""


@pytest.mark.parametrize("job", ["plain", "coroutine", "wrapped"])
@pytest.mark.parametrize("shape", [(), ("--processes=2", "--concurrency=8")], ids=["1x1", "2x8"])
def test_every_job_runs_once(start_worker, client, store, redis_server, job, shape):
    client.push_many("q", job, [{"n": n} for n in range(200)])

    assert start_worker("--burst", *shape, handlers=RECORDING).wait() == 0

    assert sorted(map(int, redis_server.client.lrange("runs", 0, -1))) == list(range(200))
    queue = store.snapshot().queues["q"]
    assert (queue.processed_total, queue.pending, queue.processing, queue.owned) == (200, 0, 0, 0)


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_all_slots_run_at_once_and_no_more(start_worker, client, store, kind):
    pause = "time.sleep(60)" if kind == "def" else "await asyncio.sleep(60)"
    handlers = f"""
        import asyncio, logging, time
        {kind} hold(payload):
            logging.info("holding")
            {pause}
        HANDLERS = {{"hold": hold}}
    """
    client.push_many("q", "hold", [{}] * 30)
    worker = start_worker("--concurrency=20", handlers=handlers)

    wait_until(lambda: worker.log.count("holding") == 20)
    queue = store.snapshot().queues["q"]
    assert (queue.processing, queue.pending) == (20, 10)


def test_a_plain_lpush_wakes_a_sleeping_worker(start_worker, redis_server):
    start_worker("--queues=q", "--sleep=3600", handlers=RECORDING).wait_ready()
    redis = redis_server.client

    for n in range(3):
        wait_until(lambda: redis.info("clients")["blocked_clients"])
        redis.lpush("queue:q:pending", json.dumps({"id": n, "job": "plain", "payload": {"n": n}}))
        assert redis.blpop("runs", 20) == (b"runs", b"%d" % n)


def test_a_handler_that_exits_fails_only_its_job(start_worker, client, redis_server):
    handlers = """
        import sys
        async def leave_async(payload): sys.exit(4)
        HANDLERS = {"sync": lambda payload: sys.exit(3), "async": leave_async}
    """
    for job in "sync", "async":
        client.push("q", job, max_attempts=1)

    assert start_worker("--burst", "--concurrency=2", handlers=handlers).wait() == 0

    failed = map(json.loads, redis_server.client.lrange("queue:q:failed", 0, -1))
    assert {job["last_error"] for job in failed} == {"SystemExit: 3", "SystemExit: 4"}


def test_a_loop_blocked_between_jobs_is_replaced_and_costs_no_attempt(start_worker, client):
    handlers = """
        import asyncio, logging, time

        def block():
            logging.info("blocking")
            time.sleep(600)

        async def leave_behind(payload):
            asyncio.get_running_loop().call_soon(block)

        async def innocent(payload): ...

        HANDLERS = {"leave_behind": leave_behind, "innocent": innocent}
    """
    client.push("q", "leave_behind")
    worker = start_worker("--concurrency=2", "--job-timeout=2", handlers=handlers)
    wait_until(lambda: "blocking" in worker.log)

    client.push("q", "innocent", max_attempts=1)

    wait_until(lambda: client.processed_total("q") == 2)
    assert client.failed_total("q") == 0
