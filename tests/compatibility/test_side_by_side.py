"""During a rollout, or a rollback, a release's workers and today's serve the same queues."""

from contextlib import ExitStack, closing

import psutil
import pytest

from qwp.config.settings import load
from qwp.protocol import Usage
from qwp.store import Store
from tests.compatibility.versions import POOL, PREFIX, in_pod
from tests.support.command_log import blocked_ports
from tests.support.wait import wait_until


@pytest.fixture(params=["release, then today", "today, then release"])
def both_ways(request, released, today):
    return (released, today) if request.param.startswith("release") else (today, released)


def test_both_take_jobs_from_one_queue_and_each_job_runs_once(released, today, client):
    versions = released, today
    # Each worker has one slot, so these two go to different workers.
    ids = client.push_many("q", "hold", [{}] * 2)
    with ExitStack() as stack:
        workers = [stack.enter_context(version.worker("--queues=q")) for version in versions]
        wait_until(lambda: all(version.runs() for version in versions), what="a job in each")
        ids += client.push_many("q", "ok", [{}] * 300)
        push = "import json, qwp; print(json.dumps(qwp.push_many('q', 'ok', [{}] * 300)))"
        ids += released.python("-c", push)
        failing = client.push_many("q", "fail", [{}] * 20, max_attempts=3)
        (today.folder / "gate").touch()
        wait_until(lambda: client.failed_total("q") == 20 and client.processed_total("q") >= 602)
        assert [worker.stop() for worker in workers] == [0, 0]

    runs = [(run["id"], run["attempts"]) for version in versions for run in version.runs()]
    attempts = [(job_id, attempt) for job_id in failing for attempt in range(3)]
    assert sorted(runs) == sorted([(job_id, 0) for job_id in ids] + attempts)
    queue = today.json("stats")["queues"]["q"]
    assert (queue["processed_total"], queue["failed"], queue["processing"]) == (602, 20, 0)


def test_idle_executors_of_both_get_jobs_from_a_trickle_and_a_backlog(
    both_ways, client, redis_server
):
    def runs():
        return [len(version.runs()) for version in both_ways]

    with ExitStack() as stack:
        for started, version in enumerate(both_ways, 1):
            # They never poll, so an executor gets a job only if a push wakes it.
            stack.enter_context(version.worker("--queues=q", "--processes=3", "--sleep=3600"))
            wait_until(lambda: len(blocked_ports(redis_server.client)) >= 3 * started)  # noqa: B023

        # The two race for each job, so neither has a fixed share.
        pushed = 0
        while min(runs()) < 5:
            assert pushed < 300, f"one starves: {runs()}"
            client.push("q", "ok")
            pushed += 1
            wait_until(lambda: client.processed_total("q") == pushed)  # noqa: B023

        before = runs()
        client.push_many("q", "ok", [{}] * 1000)
        wait_until(lambda: client.processed_total("q") == pushed + 1000)
        assert all(now - then >= 20 for now, then in zip(runs(), before, strict=True))

        before = runs()
        client.push_many("q", "hold", [{}] * 6)
        wait_until(lambda: runs() == [count + 3 for count in before], what="a job in each executor")


def test_one_recovers_the_jobs_of_the_other_after_a_kill(both_ways, client, redis_server):
    killed, survivor = both_ways
    ids = client.push_many("q", "hold", [{}] * 3)
    with killed.worker("--queues=q", "--concurrency=3", "--lease=2") as worker:
        wait_until(lambda: len(killed.runs()) == 3)
        executors = worker.executors()
    wait_until(lambda: not any(map(is_running, executors)), what="its executors to die")
    (killed.folder / "gate").touch()
    survivor.burst("--queues=q", "--lease=2")

    recovered = [(run["id"], run["attempts"], run["raw"]["recoveries"]) for run in survivor.runs()]
    assert recovered == [(job_id, 0, 1) for job_id in ids]
    assert client.processed_total("q") == 3
    assert not redis_server.client.exists(f"{PREFIX}queue:q:processing", f"{PREFIX}qwp:owners:q")


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_only_todays_worker_reports_usage_and_its_timeout(released, today, redis_server):
    store = Store(load({"redis_url": redis_server.url, "key_prefix": PREFIX}, environ={}))
    with released.worker(env=in_pod("old")), today.worker(env=in_pod("new")), closing(store):
        wait_until(lambda: len(store.snapshot(pool=POOL).workers) == 2)
        workers = store.snapshot(pool=POOL).workers.values()

    reported = {worker.pod: (worker.usage, worker.job_timeout) for worker in workers}
    assert reported == {"old": (None, 0), "new": (Usage(), 300)}


def test_one_sees_the_worker_of_the_other_and_is_obeyed_by_it(both_ways, client):
    working, watching = both_ways
    job_id = client.push("q", "hold", {"system_id": 768})
    flags = "--queues=q", "--concurrency=2"
    with working.worker(*flags, env=in_pod("pod") | {"QUEUE_FROM_THE_FUTURE": "1"}) as worker:
        wait_until(working.runs)
        [seen] = wait_until(lambda: [w for w in watching.json("workers") if w["status"] == "busy"])
        expected = {"name": working.name, "pool": POOL, "queues": ["q"], "slots": 2}
        assert {field: seen[field] for field in expected} == expected
        assert [job["id"] for job in seen["running"]] == [job_id]
        [seen] = watching.internal("seen_by_operator", POOL)["workers"].values()
        assert (seen["pod"], seen["state"], seen["held"]) == ("pod", "working", 1)
        assert seen["protocol"] >= 1 and seen["unknown_settings"] == ["QUEUE_FROM_THE_FUTURE"]
        assert seen["active_at"] > 0

        assert watching.internal("mark_standby", POOL, ["pod"]) == {"pod": 1}
        wait_until(lambda: "standing by" in worker.log, what="the standby marker to be obeyed")
        wait_until(lambda: watching.json("workers")[0]["status"] == "standby", what="its heartbeat")

        assert "Asked 1 worker" in watching.qwp("worker", "--restart")
        wait_until(lambda: "reason=restart" in worker.log, what="the restart marker to be obeyed")
