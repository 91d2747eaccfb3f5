"""Workers and executors that are killed, frozen or told to stop."""

import os
import signal
import subprocess

import psutil
import pytest

from tests.support.rig import LEASE
from tests.support.wait import wait_until
from tests.support.worker import QWP, clean_environment


def test_a_killed_executors_job_reruns_without_waiting_for_the_lease(rig, client):
    job = client.push("q", "hold", max_attempts=1)
    worker = rig.start("--lease=3600")
    [first] = rig.wait_runs(1)

    os.kill(first["pid"], signal.SIGKILL)

    second = rig.wait_runs(2)[1]
    assert (second["id"], second["attempts"], second["worker"]) == (job, 0, worker.pid)
    rig.open_gate()
    rig.wait_for(processed_total=1, processing=0, failed=0)


def test_with_defaults_a_killed_workers_job_runs_again_within_20_seconds(rig, client, store):
    client.push("q", "hold", max_attempts=1)
    doomed = rig.start("--consumer-name=doomed")
    [first] = rig.wait_runs(1)
    executor = psutil.Process(first["pid"])
    survivor = rig.start().wait_ready()

    doomed.kill()

    second = rig.wait_runs(2)[1]
    [held] = store.workers.running("q")
    silence = held.owner.reserved_at_ms / 1000 - rig.workers()["doomed"].seen_at
    print(f"reserved again {silence:.2f} s after the last heartbeat")
    assert 15 <= silence <= 20
    assert (second["worker"], second["attempts"]) == (survivor.pid, 0)
    assert not executor.is_running() or executor.status() == psutil.STATUS_ZOMBIE
    rig.open_gate()
    rig.wait_for(processed_total=1, processing=0, failed=0)


def test_sigterm_to_every_process_lets_a_job_longer_than_the_lease_finish(rig, client):
    job = client.push("q", "hold")
    stopping = rig.start(f"--lease={LEASE}")
    rig.wait_runs(1)
    rig.start(f"--lease={LEASE}").wait_ready()

    os.killpg(stopping.pid, signal.SIGTERM)
    stopping.signal_all(signal.SIGTERM)
    rig.let_pass(LEASE + 1)
    rig.open_gate()

    assert stopping.wait() == 0
    assert rig.ran() == [job]
    rig.wait_for(processed_total=1, processing=0)


def test_a_sigterm_held_back_during_start_up_stops_the_worker_before_any_job(
    rig, client, redis_server
):
    def as_in_the_image():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        os.kill(os.getpid(), signal.SIGTERM)

    client.push("q", "ok")

    done = subprocess.run(
        [QWP, "worker", "--burst"],
        env=clean_environment(QUEUE_REDIS_URL=redis_server.url),
        preexec_fn=as_in_the_image,
    )

    assert (done.returncode, rig.view().pending) == (-signal.SIGTERM, 1)


def test_a_second_interrupt_returns_the_job_and_spends_no_attempt(rig, client):
    job = client.push("q", "hold", max_attempts=1)
    worker = rig.start()
    rig.wait_runs(1)

    worker.process.send_signal(signal.SIGINT)
    wait_until(lambda: "taking no more" in worker.log)
    worker.process.send_signal(signal.SIGINT)

    assert worker.wait() == 0
    assert [(each["id"], each["attempts"]) for each in rig.jobs("pending")] == [(job, 0)]


def test_a_frozen_workers_late_result_is_refused(rig, client):
    client.push("q", "hold")
    frozen = rig.start("--lease=2")
    rig.wait_runs(1)
    frozen.signal_all(signal.SIGSTOP)
    rig.open_gate()
    other = rig.start(f"--lease={LEASE}")
    rig.wait_for(processed_total=1)
    assert other.stop() == 0

    frozen.signal_all(signal.SIGCONT)

    wait_until(lambda: "job refused" in frozen.log)
    view = rig.view()
    assert (view.processed_total, view.pending, view.processing) == (1, 0, 0)
    later = client.push("q", "ok")
    assert wait_until(lambda: rig.runs(later))[0]["worker"] == frozen.pid


def test_a_restarted_container_recovers_its_jobs_without_waiting_for_the_lease(rig, client):
    pod = {"QUEUE_POOL": "shop/emails", "QUEUE_POD": "pod-1", "QUEUE_LEASE": "3600"}
    job = client.push("q", "hold")
    first = rig.start(env=pod)
    rig.wait_runs(1)

    first.kill()
    rig.open_gate()
    rig.burst(env=pod)

    assert rig.ran() == [job, job]
    assert rig.view().processed_total == 1


def test_a_job_that_kills_every_worker_it_meets_ends_in_failed(rig, client):
    client.push("q", "kill_the_worker", max_attempts=1)

    def next_worker_survives():
        worker = rig.start("--burst", "--queues=q", "--lease=1")
        return worker.wait() == 0

    assert any(next_worker_survives() for _ in range(5))
    [failed] = rig.jobs("failed")
    assert "worker died" in failed["last_error"]


@pytest.mark.parametrize("offset", [600, -600])
def test_a_wrong_clock_runs_nothing_early_and_steals_nothing(rig, client, tmp_path, offset):
    (tmp_path / "clock").mkdir()
    (tmp_path / "clock/sitecustomize.py").write_text(
        "import time\n"
        "real = time.time\n"
        f"time.time = lambda: real() + {offset}\n"
        "time.time_ns = lambda: int(time.time() * 1e9)\n"
    )
    held_by_right = client.push("q", "hold")
    rig.start("--queues=q", "--concurrency=1")
    rig.wait_runs(1)
    held_by_wrong = client.push("q", "hold")
    client.push("later", "ok", delay_seconds=300)
    due = client.push("later", "fail_slowly", delay_seconds=0.1)
    began = rig.now()

    environment = {"PYTHONPATH": str(tmp_path / "clock")}
    rig.start("--queues=q,later", "--concurrency=2", env=environment)

    rig.wait_runs(3)
    rig.let_pass(4.5)  # a new worker recovers nothing in its first 4 s
    assert sorted(rig.ran()) == sorted([held_by_right, held_by_wrong, due])
    assert began <= rig.runs(due)[0]["time"] - offset <= rig.now()
    assert began <= rig.delayed("later")[1][1] - 1000 <= rig.now()
    view = rig.view()
    assert (view.pending, view.owned, view.orphaned) == (0, 2, 0)
