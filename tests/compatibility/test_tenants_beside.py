"""A release's workers know nothing of tenants' lists or slots, and must strand neither."""

from tests.compatibility.versions import PREFIX
from tests.support.harness import SHORT_LEASE
from tests.support.tenants import FAIR
from tests.support.wait import wait_until

LIMITED = "--queues=q", FAIR, "--tenant-concurrency=q=1", f"--lease={SHORT_LEASE}"


def left_behind(redis_server):
    return redis_server.client.keys(f"{PREFIX}qwp:tenant*")


def states(redis_server):
    redis = redis_server.client
    return [redis.hget(key, "state") for key in redis.keys(f"{PREFIX}qwp:worker:*")]


def test_the_last_fair_worker_hands_its_lists_back_as_it_exits(
    released, today, client, redis_server
):
    ids = client.push_many("q", "hold", [{"system_id": 768}] * 50)
    with today.worker(*LIMITED) as fair:
        wait_until(today.runs)
        with released.worker("--queues=q") as old:
            old.wait_ready()
            wait_until(lambda: states(redis_server) == [b"working"] * 2)
            fair.process.terminate()
            wait_until(lambda: "taking no more" in fair.log)
            (today.folder / "gate").touch()
            wait_until(lambda: client.processed_total("q") == 50)
            assert fair.wait() == 0

    assert [run["id"] for run in today.runs() + released.runs()] == ids
    assert len(released.runs()) > 40
    assert left_behind(redis_server) == []


def test_a_slot_is_freed_although_a_release_recovered_its_job(
    released, today, client, redis_server
):
    ids = client.push_many("q", "hold", [{"system_id": 768}] * 3)
    with today.worker(*LIMITED):
        wait_until(today.runs)
    (today.folder / "gate").touch()
    with released.worker("--queues=q", f"--lease={SHORT_LEASE}"):
        wait_until(lambda: client.processed_total("q") == 1, what="the job to be recovered")
    assert redis_server.client.hgetall(f"{PREFIX}qwp:tenant-running:q") == {b"768": b"1"}

    today.burst(*LIMITED)

    assert [run["id"] for run in today.runs()] == ids
    assert left_behind(redis_server) == []


def test_a_worker_that_sorts_strands_nothing_that_a_release_pushes_or_retries(
    released, today, client, redis_server
):
    push = "qwp.push_many('q', {!r}, [{{'system_id': n % 5}} for n in range({})], max_attempts=2)"
    with released.worker("--queues=q") as old, today.worker(*LIMITED) as fair:
        old.wait_ready(), fair.wait_ready()
        both = f"{push.format('ok', 400)} + {push.format('fail', 20)}"
        ids = released.python("-c", f"import json, qwp; print(json.dumps({both}))")
        wait_until(lambda: client.processed_total("q") == 400 and client.failed_total("q") == 20)

    ran = sorted(run["id"] for run in released.runs() + today.runs())
    assert ran == sorted(ids + ids[400:])
    assert left_behind(redis_server) == []
