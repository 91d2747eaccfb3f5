"""Replacing an executor while some of its jobs are still running."""

import contextlib
import os
import signal

import psutil
import pytest

from tests.support.wait import wait_until

EXTRA_EXECUTORS = 4


@pytest.mark.parametrize(
    ("cause", "flags"),
    [("hang", []), ("ok", ["--max-jobs=20"]), ("leak_much", ["--max-memory=120Mi"])],
    ids=["timeout", "max-jobs", "max-memory"],
)
def test_short_jobs_go_on_while_a_long_one_keeps_the_old_executor(harness, client, cause, flags):
    long = client.push("q", "wait", max_attempts=1)
    client.push("q", cause, max_attempts=1)
    client.push_many("q", "nap", [{"seconds": 0}] * 18, max_attempts=1)
    worker = harness.start_unruly("--concurrency=4", *flags).wait_ready()
    wait_until(lambda: len(worker.executors()) > 1, what="a replacement")

    client.push_many("q", "nap", [{"seconds": 0.02}] * 30, max_attempts=1)

    harness.wait_for(processed_total=48 if cause == "hang" else 49)
    [old] = harness.runs(long)
    assert harness.runs()[-1]["pid"] != old["pid"]
    assert max(run.get("running", 0) for run in harness.runs()) <= 4
    harness.open_gate()
    assert long not in harness.wait_for_endings(50)
    assert len(harness.runs(long)) == 1
    wait_until(lambda: len(worker.executors()) == 1, what="the old executor to exit")


def test_a_replacement_gets_each_slot_as_the_old_executor_frees_it(harness, client):
    client.push_many("q", "wait", [{"gate": "first"}, {"gate": "second"}, {}])
    client.push("q", "nap", {"seconds": 0})
    client.push_many("q", "wait", [{}] * 3)
    harness.start_unruly("--concurrency=4", "--max-jobs=4")

    harness.wait_for_runs(5)
    harness.wait_for_heartbeats_after(0.5)
    assert harness.view().pending == 2
    harness.open_gate("first")
    harness.wait_for(processed_total=2, processing=4, pending=1)
    harness.open_gate("second")
    harness.wait_for_runs(7)

    assert max(run["running"] for run in harness.runs()) == 4


def test_only_a_few_executors_drain_at_once(harness, client):
    limit = 1 + EXTRA_EXECUTORS
    client.push("q", "wait", {"gate": "first"})
    client.push_many("q", "wait", [{}] * (limit + 1))
    worker = harness.start_unruly("--concurrency=16", "--max-jobs=1")

    harness.wait_for_runs(limit)
    harness.wait_for_heartbeats_after(1.5)
    assert (len(worker.executors()), harness.view().pending) == (limit, 2)

    harness.open_gate("first")
    harness.wait_for(processed_total=1, processing=limit, pending=1)


@pytest.fixture
def end_daemons(harness):
    yield
    for run in harness.runs():
        with contextlib.suppress(ProcessLookupError):
            os.kill(run["daemon"], signal.SIGKILL)


def test_daemons_that_handlers_fork_cost_the_supervisor_nothing(harness, client, end_daemons):
    worker = harness.start_unruly("--max-jobs=1").wait_ready()
    supervisor = psutil.Process(worker.pid)

    def threads_and_descriptors():
        return supervisor.num_threads(), supervisor.num_fds() - len(supervisor.net_connections())

    threads, descriptors = threads_and_descriptors()

    client.push_many("q", "fork_daemon", [{}] * 6, max_attempts=1)
    assert harness.wait_for_endings(6) == {}

    def back_to_normal():
        threads_now, descriptors_now = threads_and_descriptors()
        # The shared memory of the last two executors may still be open.
        return threads_now <= threads and descriptors_now <= descriptors + 2

    wait_until(back_to_normal, what=f"{threads} threads and about {descriptors} descriptors")
    assert all(psutil.pid_exists(run["daemon"]) for run in harness.runs())
