"""Heartbeats, restart markers and QUEUE_ENABLED."""

import re
import socket

from qwp.protocol import WorkerInfo, WorkerState
from tests.support.wait import wait_until

POOL = "shop/emails"


def in_pod(pod):
    return {"QUEUE_POOL": POOL, "QUEUE_POD": pod}


def test_a_worker_is_listed_under_its_default_name_until_it_exits(rig):
    worker = rig.start("--queues=a,b", "--processes=2", "--concurrency=3").wait_ready()

    [(name, listed)] = rig.workers().items()
    assert re.fullmatch(rf"{re.escape(socket.gethostname())}-{worker.pid}-[0-9a-f]{{4}}", name)
    assert (listed.queues, listed.slots, listed.live) == (("a", "b"), 6, True)
    assert worker.stop() == 0
    assert rig.workers() == {}


def test_heartbeats_go_on_during_a_job(rig, client):
    client.push("q", "hold")
    rig.start("--consumer-name=busy")
    rig.wait_runs(1)

    rig.let_pass(1)

    assert rig.workers()["busy"].held == 1


def test_a_silent_worker_stays_visible_for_five_minutes(rig, store):
    store.workers.beat("id", WorkerInfo(name="silent"), WorkerState.WORKING, [])

    def silent_for(seconds):
        last = int((rig.now() - seconds) * 1000)
        rig.redis.zadd("qwp:workers", {"id": last})
        rig.redis.zadd("qwp:leases", {"id": last + 15_000})
        return {name: worker.live for name, worker in rig.workers().items()}

    assert silent_for(270) == {"silent": False}
    assert silent_for(301) == {}
    store.workers.orphans()
    store.workers.beat("another", WorkerInfo(), WorkerState.WORKING, [])
    assert not rig.redis.exists("qwp:worker:id")


def test_a_restart_lets_every_worker_finish_its_job_and_exit(rig, client, qwp_cli):
    client.push("q", "hold")
    client.push("q", "ok")
    busy, idle = rig.start("--queues=q"), rig.start("--queues=other", "--sleep=3600").wait_ready()
    rig.wait_runs(1)

    asked = qwp_cli("worker", "--restart")

    assert (asked.returncode, asked.stdout) == (0, "Asked 2 workers to restart.\n")
    assert idle.wait() == 0
    assert busy.process.poll() is None
    rig.open_gate()
    assert busy.wait() == 0
    assert (rig.view().processed_total, rig.view().pending) == (1, 1)

    rig.burst()  # the marker is older than this worker
    assert rig.view().processed_total == 2


def test_a_restart_can_name_one_worker(rig, client, qwp_cli):
    one, two = (rig.start(f"--consumer-name={name}") for name in ("one", "two"))
    one.wait_ready()
    two.wait_ready()

    assert qwp_cli("worker", "--restart", "--consumer-name=one").returncode == 0

    assert one.wait() == 0
    client.push("q", "ok")
    assert rig.wait_runs(1)[0]["worker"] == two.pid
    missing = qwp_cli("worker", "--restart", "--consumer-name=three")
    assert (missing.returncode, "three" in missing.stderr) == (1, True)


def test_in_a_pool_a_restart_loads_the_new_code_in_place(rig, client, store, start_worker):
    code = "HANDLERS = {'version': lambda payload: print('running', %r)}"
    file = rig.folder / "jobs.py"
    file.write_text(code % "old")
    worker = start_worker("--handlers=jobs.py", env=in_pod("pod-1")).wait_ready()
    file.write_text(code % "the new code")

    store.workers.restart()
    client.push("q", "version")

    rig.wait_for(processed_total=1)
    assert "running the new code" in worker.log
    assert [listed.pod for listed in rig.workers().values()] == ["pod-1"]
    assert worker.stop() == 0


def test_a_marked_pod_finishes_its_job_stands_by_and_resumes(rig, client, store):
    client.push("q", "hold")
    worker = rig.start("--consumer-name=marked", env=in_pod("pod-1"))
    rig.wait_runs(1)

    assert store.workers.stand_by(POOL, ["pod-1", "pod-2"], 600) == {"pod-1": 1, "pod-2": 0}
    client.push("q", "ok")
    rig.open_gate()

    rig.wait_for(processed_total=1)
    wait_until(lambda: rig.workers()["marked"].state == "standby")
    rig.let_pass(1)
    assert (rig.view().pending, worker.process.poll()) == (1, None)
    assert store.workers.stand_by(POOL, ["pod-1"], 600) == {"pod-1": 0}

    store.workers.stand_by(POOL, ["pod-2"], 600)
    rig.wait_for(processed_total=2)


def test_a_marker_that_nobody_renews_lapses(rig, client, store):
    rig.start("--queues=q", "--sleep=3600", env=in_pod("pod-1")).wait_ready()
    marked_at = rig.now()

    store.workers.stand_by(POOL, ["pod-1"], 1.5)
    client.push("q", "ok")

    assert rig.wait_runs(1)[0]["time"] >= marked_at + 1.5


def test_a_disabled_worker_exits_and_keeps_the_jobs_but_can_ask_for_a_restart(rig, client, qwp_cli):
    running = rig.start("--queues=other")
    client.push("q", "ok")
    disabled = {"QUEUE_ENABLED": "0"}

    refused = rig.start(env=disabled)

    assert refused.wait() == 0
    assert "QUEUE_ENABLED=0" in refused.log
    assert (rig.view().pending, rig.runs()) == (1, [])
    running.wait_ready()
    assert qwp_cli("worker", "--restart", env=disabled).returncode == 0
    assert running.wait() == 0
