"""Heartbeats, restart markers and QUEUE_ENABLED."""

import re
import socket

from qwp.protocol import WorkerInfo, WorkerState
from tests.support.wait import wait_until

POOL = "shop/emails"


def in_pod(pod):
    return {"QUEUE_POOL": POOL, "QUEUE_POD": pod}


def test_a_worker_is_listed_under_its_default_name_until_it_exits(harness):
    worker = harness.start("--queues=a,b", "--processes=2", "--concurrency=3").wait_ready()

    [(name, listed)] = harness.workers().items()
    assert re.fullmatch(rf"{re.escape(socket.gethostname())}-{worker.pid}-[0-9a-f]{{4}}", name)
    assert (listed.queues, listed.slots, listed.live) == (("a", "b"), 6, True)
    assert worker.stop() == 0
    assert harness.workers() == {}


def test_heartbeats_go_on_during_a_job(harness, client):
    client.push("q", "hold")
    harness.start("--consumer-name=busy")
    harness.wait_for_runs(1)

    harness.wait_for_heartbeats_after(1)

    assert harness.workers()["busy"].held == 1


def test_a_silent_worker_stays_visible_for_five_minutes(harness, store):
    store.workers.beat("id", WorkerInfo(name="silent"), WorkerState.WORKING, [])

    def silent_for(seconds):
        last = int((harness.now() - seconds) * 1000)
        harness.redis.zadd("qwp:workers", {"id": last})
        harness.redis.zadd("qwp:leases", {"id": last + 15_000})
        return {name: worker.live for name, worker in harness.workers().items()}

    assert silent_for(270) == {"silent": False}
    assert silent_for(301) == {}
    store.workers.orphans()
    store.workers.beat("another", WorkerInfo(), WorkerState.WORKING, [])
    assert not harness.redis.exists("qwp:worker:id")


def test_a_restart_lets_every_worker_finish_its_job_and_exit(harness, client, qwp_cli):
    client.push("q", "hold")
    client.push("q", "ok")
    busy, idle = (
        harness.start("--queues=q"),
        harness.start("--queues=other", "--sleep=3600").wait_ready(),
    )
    harness.wait_for_runs(1)

    asked = qwp_cli("worker", "--restart")

    assert (asked.returncode, asked.stdout) == (0, "Asked 2 workers to restart.\n")
    assert idle.wait() == 0
    assert busy.process.poll() is None
    harness.open_gate()
    assert busy.wait() == 0
    assert (harness.view().processed_total, harness.view().pending) == (1, 1)

    harness.run_burst()  # a worker that starts after the request is not affected
    assert harness.view().processed_total == 2


def test_a_restart_can_name_one_worker(harness, client, qwp_cli):
    one, two = (harness.start(f"--consumer-name={name}") for name in ("one", "two"))
    one.wait_ready()
    two.wait_ready()

    assert qwp_cli("worker", "--restart", "--consumer-name=one").returncode == 0

    assert one.wait() == 0
    client.push("q", "ok")
    assert harness.wait_for_runs(1)[0]["worker"] == two.pid
    missing = qwp_cli("worker", "--restart", "--consumer-name=three")
    assert (missing.returncode, "three" in missing.stderr) == (1, True)


def test_in_a_pool_a_restart_loads_the_new_code_in_place(harness, client, store, start_worker):
    code = "HANDLERS = {'version': lambda payload: print('running', %r)}"
    file = harness.folder / "jobs.py"
    file.write_text(code % "old")
    worker = start_worker("--handlers=jobs.py", env=in_pod("pod-1")).wait_ready()
    file.write_text(code % "the new code")

    store.workers.restart()
    client.push("q", "version")

    harness.wait_for(processed_total=1)
    assert "running the new code" in worker.log
    assert [listed.pod for listed in harness.workers().values()] == ["pod-1"]
    assert worker.stop() == 0


def test_a_pod_told_to_stand_by_finishes_its_job_then_waits_until_resumed(harness, client, store):
    client.push("q", "hold")
    worker = harness.start("--consumer-name=marked", env=in_pod("pod-1"))
    harness.wait_for_runs(1)

    assert store.workers.stand_by(POOL, ["pod-1", "pod-2"], 600) == {"pod-1": 1, "pod-2": 0}
    client.push("q", "ok")
    harness.open_gate()

    harness.wait_for(processed_total=1)
    wait_until(lambda: harness.workers()["marked"].state == "standby")
    harness.wait_for_heartbeats_after(1)
    assert (harness.view().pending, worker.process.poll()) == (1, None)
    assert store.workers.stand_by(POOL, ["pod-1"], 600) == {"pod-1": 0}

    store.workers.stand_by(POOL, ["pod-2"], 600)
    harness.wait_for(processed_total=2)


def test_a_standby_marker_that_is_not_renewed_expires(harness, client, store):
    harness.start("--queues=q", "--sleep=3600", env=in_pod("pod-1")).wait_ready()
    marked_at = harness.now()

    store.workers.stand_by(POOL, ["pod-1"], 1.5)
    client.push("q", "ok")

    assert harness.wait_for_runs(1)[0]["time"] >= marked_at + 1.5


def test_a_disabled_worker_exits_and_keeps_the_jobs_but_can_ask_for_a_restart(
    harness, client, qwp_cli
):
    running = harness.start("--queues=other")
    client.push("q", "ok")
    disabled = {"QUEUE_ENABLED": "0"}

    refused = harness.start(env=disabled)

    assert refused.wait() == 0
    assert "QUEUE_ENABLED=0" in refused.log
    assert (harness.view().pending, harness.runs()) == (1, [])
    running.wait_ready()
    assert qwp_cli("worker", "--restart", env=disabled).returncode == 0
    assert running.wait() == 0
