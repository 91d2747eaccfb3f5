"""The steps of docs/upgrading.md that need no cluster, forwards and back, with its commands."""

from collections import Counter
from contextlib import ExitStack

import pytest

from tests.compatibility.versions import JOBS, PREFIX
from tests.support.manual import Terminal, block
from tests.support.tenants import FAIR
from tests.support.ticks import move_tick
from tests.support.wait import wait_until

PAGE = "docs/upgrading.md"
QUEUE = "emails"
SERVING = f"--queues={QUEUE}"
TENANT = {"system_id": 768}
THEN = QUEUE, "ok", {}


@pytest.fixture
def from_page(redis_server, tmp_path):
    """Run the page's block that holds some text, with today's commands."""
    terminal = Terminal(tmp_path, QUEUE_REDIS_URL=redis_server.url, QUEUE_KEY_PREFIX=PREFIX)
    return lambda text: terminal.run(block(PAGE, "sh", text))


@pytest.fixture
def new_features(tmp_path):
    """A worker's flags: tenants with one slot each, and code that declares a schedule."""
    file = tmp_path / "scheduled.py"
    file.write_text(f"{JOBS.read_text()}\nqwp.schedule('0 0 29 2 *', {QUEUE!r}, 'ok')\n")
    limits = FAIR, f"--tenant-concurrency={QUEUE}=1", "--concurrency=2"
    return SERVING, f"--handlers={file}", *limits


def push_with(version, count):
    push = f"qwp.push_many({QUEUE!r}, 'ok', [{TENANT}] * {count})"
    return version.python("-c", f"import json, qwp; print(json.dumps({push}))")


def ran(*versions):
    return Counter(run["id"] for version in versions for run in version.runs())


def test_every_job_runs_once_on_the_way_there_and_back(
    released, today, client, redis, from_page, new_features
):
    def wait_for_all():
        wait_until(lambda: client.processed_total(QUEUE) == len(ids), what="the jobs so far")

    with ExitStack() as workers:
        old = workers.enter_context(released.worker(SERVING))
        ids = push_with(released, 5)

        # 3. Producers and tools
        ids.append(client.push(QUEUE, "ok", TENANT, headers={"traceparent": "00-1"}))
        wait_for_all()
        assert released.runs()[-1]["raw"]["headers"] == {"traceparent": "00-1"}
        assert QUEUE in from_page("qwp doctor")

        # 4. Workers
        new = workers.enter_context(today.worker(SERVING)).wait_ready()
        ids += client.push_many(QUEUE, "ok", [TENANT] * 200)
        assert f"2 live workers, 1 of the first release: {released.name}\n" in from_page("doctor")
        assert old.stop() == 0
        assert "1 live worker, none of the first release" in from_page("doctor")

        # 5. New features
        featured = workers.enter_context(today.worker(*new_features)).wait_ready()
        assert new.stop() == 0
        batch = client.push_batch(QUEUE, "ok", [TENANT] * 3, then=THEN)
        ids += [f"{batch}-{member}" for member in (0, 1, 2, "then")]
        assert client.wait(f"{batch}-then").state == "succeeded"
        cancelled = client.push(QUEUE, "ok", delay_seconds=3600, keep_result=600)
        assert client.cancel(cancelled) == "waiting"
        wait_for_all()

        # A. Let followed jobs end
        assert from_page("redis-cli") != "0\n"
        today.qwp("delayed", "delete", QUEUE, f"--id={cancelled}")
        assert from_page("redis-cli") == "0\n"

        # B. Put the old workers back. The new one goes first here, which leaves most for C to do.
        ids.append(client.push(QUEUE, "hold", TENANT))
        ids += client.push_many(QUEUE, "ok", [TENANT] * 20)
        wait_until(lambda: ids[-21] in ran(today), what="the tenant's slot to be taken")
        wait_until(lambda: not redis.exists(f"{PREFIX}queue:{QUEUE}:pending"), what="sorting")
        featured.process.terminate()
        wait_until(lambda: "taking no more" in featured.log)
        (today.folder / "gate").touch()
        assert featured.wait() == 0
        assert released.json("stats", QUEUE)["queues"][QUEUE]["pending"] == 0
        assert today.json("stats", QUEUE)["queues"][QUEUE]["pending"] == 20
        workers.enter_context(released.worker(SERVING))

        # C. Clear up after tenants and schedules
        listed = from_page("qwp pending merge")
        [schedule] = today.json("schedules")
        assert schedule["id"] in listed
        today.qwp("schedules", "--remove", schedule["id"])

        # D. Producers and tools
        ids += push_with(released, 5)
        wait_for_all()

    assert ran(released, today) == Counter(ids)
    assert set(ids[-25:]) <= set(ran(released))
    for kind in ("tenant", "turns", "limited", "schedule", "ticks", "open", "batches"):
        assert redis.keys(f"{PREFIX}qwp:{kind}*") == []
    assert all(redis.ttl(record) > 0 for record in redis.keys(f"{PREFIX}qwp:job:*"))


def test_what_going_back_without_those_steps_leaves(
    released, today, client, redis, store, new_features
):
    today.burst(*new_features)
    batch = client.push_batch(QUEUE, "ok", [{}] * 2, then=THEN)
    cancelled = client.push(QUEUE, "ok", keep_result=600)
    assert client.cancel(cancelled) == "waiting"
    [schedule] = store.schedules.all().schedules
    move_tick(redis, schedule, -3600, PREFIX)

    released.burst(SERVING)

    assert ran(released) == Counter([f"{batch}-0", f"{batch}-1", cancelled])
    assert [redis.ttl(f"{PREFIX}qwp:job:{one}") for one in (batch, f"{batch}-0")] == [-1, -1]

    assert client.status(batch).unknown == 2
    today.burst(*new_features)

    assert ran(today) == Counter([f"{batch}-then", store.schedules.get(schedule.id).job_id])


def test_doctor_warns_of_an_old_worker_of_any_queue_until_its_lease_lapses(released, today, redis):
    def finding():
        findings = today.json("doctor", SERVING)
        return next((f["level"], f["message"]) for f in findings if f["check"] == "workers")

    with released.worker("--queues=other") as old:
        old.wait_ready()
        found = f"found 1 live worker, 1 of the first release: {released.name}"
        assert finding() == ("warning", found)

    [killed] = redis.zrange(f"{PREFIX}qwp:leases", 0, -1)
    redis.zadd(f"{PREFIX}qwp:leases", {killed: 1})
    assert finding() == ("ok", "found 0 live workers, none of the first release")
