"""Workers and executors that are killed, frozen or told to stop."""

import os
import signal
import subprocess

import psutil
import pytest

from tests.support.harness import SHORT_LEASE
from tests.support.wait import wait_until
from tests.support.worker import QWP, clean_environment


def test_a_killed_executors_job_reruns_without_waiting_for_the_lease(harness, client):
    job = client.push("q", "hold", max_attempts=1)
    worker = harness.start("--lease=3600")
    [first] = harness.wait_for_runs(1)

    os.kill(first["pid"], signal.SIGKILL)

    second = harness.wait_for_runs(2)[1]
    assert (second["id"], second["attempts"], second["worker"]) == (job, 0, worker.pid)
    harness.open_gate()
    harness.wait_for(processed_total=1, processing=0, failed=0)


def test_with_defaults_a_killed_workers_job_runs_again_within_20_seconds(harness, client, store):
    client.push("q", "hold", max_attempts=1)
    doomed = harness.start("--consumer-name=doomed")
    [first] = harness.wait_for_runs(1)
    executor = psutil.Process(first["pid"])
    survivor = harness.start().wait_ready()

    doomed.kill()

    second = harness.wait_for_runs(2)[1]
    [held] = store.workers.running("q")
    silence = held.owner.reserved_at_ms / 1000 - harness.workers()["doomed"].seen_at
    print(f"reserved again {silence:.2f} s after the last heartbeat")
    assert 15 <= silence <= 20
    assert (second["worker"], second["attempts"]) == (survivor.pid, 0)
    assert not executor.is_running() or executor.status() == psutil.STATUS_ZOMBIE
    harness.open_gate()
    harness.wait_for(processed_total=1, processing=0, failed=0)


def test_sigterm_to_every_process_lets_a_job_longer_than_the_lease_finish(harness, client):
    job = client.push("q", "hold")
    stopping = harness.start(f"--lease={SHORT_LEASE}")
    harness.wait_for_runs(1)
    harness.start(f"--lease={SHORT_LEASE}").wait_ready()

    os.killpg(stopping.pid, signal.SIGTERM)
    stopping.signal_all(signal.SIGTERM)
    harness.wait_for_heartbeats_after(SHORT_LEASE + 1)
    harness.open_gate()

    assert stopping.wait() == 0
    assert harness.run_ids() == [job]
    harness.wait_for(processed_total=1, processing=0)


def test_a_sigterm_held_back_during_start_up_stops_the_worker_before_any_job(
    harness, client, redis_server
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

    assert (done.returncode, harness.view().pending) == (-signal.SIGTERM, 1)


def test_a_second_interrupt_returns_the_job_and_spends_no_attempt(harness, client):
    job = client.push("q", "hold", max_attempts=1)
    worker = harness.start()
    harness.wait_for_runs(1)

    worker.process.send_signal(signal.SIGINT)
    wait_until(lambda: "taking no more" in worker.log)
    worker.process.send_signal(signal.SIGINT)

    assert worker.wait() == 0
    assert [(each["id"], each["attempts"]) for each in harness.jobs("pending")] == [(job, 0)]


def test_a_frozen_workers_late_result_is_refused(harness, client):
    client.push("q", "hold")
    frozen = harness.start("--lease=2")
    harness.wait_for_runs(1)
    frozen.signal_all(signal.SIGSTOP)
    harness.open_gate()
    other = harness.start(f"--lease={SHORT_LEASE}")
    harness.wait_for(processed_total=1)
    assert other.stop() == 0

    frozen.signal_all(signal.SIGCONT)

    wait_until(lambda: "job refused" in frozen.log)
    view = harness.view()
    assert (view.processed_total, view.pending, view.processing) == (1, 0, 0)
    later = client.push("q", "ok")
    assert wait_until(lambda: harness.runs(later))[0]["worker"] == frozen.pid


def test_a_restarted_container_recovers_its_jobs_without_waiting_for_the_lease(harness, client):
    pod = {"QUEUE_POOL": "shop/emails", "QUEUE_POD": "pod-1", "QUEUE_LEASE": "3600"}
    job = client.push("q", "hold")
    first = harness.start(env=pod)
    harness.wait_for_runs(1)

    first.kill()
    harness.open_gate()
    harness.run_burst(env=pod)

    assert harness.run_ids() == [job, job]
    assert harness.view().processed_total == 1


def test_a_job_that_kills_every_worker_it_meets_ends_in_failed(harness, client):
    client.push("q", "kill_the_worker", max_attempts=1)

    def next_worker_survives():
        worker = harness.start("--queues=q", "--lease=1")
        wait_until(lambda: worker.process.poll() is not None or harness.view().failed)
        return worker.process.poll() is None

    assert [next_worker_survives() for _ in range(4)] == [False, False, False, True]
    [failed] = harness.jobs("failed")
    assert "worker died" in failed["last_error"]


@pytest.mark.parametrize("offset", [600, -600])
def test_a_wrong_clock_runs_nothing_early_and_steals_nothing(harness, client, tmp_path, offset):
    (tmp_path / "clock").mkdir()
    (tmp_path / "clock/sitecustomize.py").write_text(
        "import time\n"
        "real = time.time\n"
        f"time.time = lambda: real() + {offset}\n"
        "time.time_ns = lambda: int(time.time() * 1e9)\n"
    )
    held_by_right_clock = client.push("q", "hold")
    harness.start("--queues=q", "--concurrency=1")
    harness.wait_for_runs(1)
    held_by_wrong_clock = client.push("q", "hold")
    client.push("later", "ok", delay_seconds=300)
    due = client.push("later", "fail_with_long_delay", delay_seconds=0.1)
    began = harness.now()

    environment = {"PYTHONPATH": str(tmp_path / "clock")}
    harness.start("--queues=q,later", "--concurrency=2", env=environment)

    harness.wait_for_runs(3)
    harness.wait_for_heartbeats_after(4.5)  # a new worker recovers nothing in its first 4 s
    assert sorted(harness.run_ids()) == sorted([held_by_right_clock, held_by_wrong_clock, due])
    assert began <= harness.runs(due)[0]["time"] - offset <= harness.now()
    assert began <= harness.delayed("later")[1][1] - 1000 <= harness.now()
    view = harness.view()
    assert (view.pending, view.owned, view.orphaned) == (0, 2, 0)
