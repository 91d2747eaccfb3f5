"""Handlers that freeze or break the executor around them. Every job still has an ending."""

import pytest

from tests.support.wait import wait_until


@pytest.mark.parametrize("culprit", ["block_gil", "block_loop"])
def test_a_frozen_executors_unused_slots_go_to_a_replacement(harness, client, culprit):
    client.push("q", culprit, max_attempts=1)
    worker = harness.start_unruly("--concurrency=4")
    [frozen] = harness.wait_for_runs(1)
    wait_until(lambda: len(worker.executors()) > 1, what="a replacement")

    client.push_many("q", "nap_async", [{"seconds": 0.05}] * 12, max_attempts=1)

    harness.wait_for(processed_total=12, processing=1)
    assert max(run["running"] for run in harness.runs()) <= 4
    harness.open_gate("unblock")
    assert harness.wait_for_endings(13) == {}
    wait_until(lambda: frozen["pid"] not in [executor.pid for executor in worker.executors()])


def test_an_error_that_cannot_be_printed_fails_only_its_job(harness, client):
    neighbour = client.push("q", "wait", max_attempts=1)
    job = client.push("q", "raise_unprintable", max_attempts=1)
    harness.start_unruly("--concurrency=4")
    harness.wait_for_runs(2)

    harness.open_gate()

    assert list(harness.wait_for_endings(2, timeout=90)) == [job]
    assert harness.attempts_seen([neighbour]) == {0}


def test_a_logging_lock_that_is_never_released_strands_no_job(harness, client):
    client.push("q", "wait", max_attempts=1)
    client.push("q", "keep_logging_lock", max_attempts=1)
    harness.start_unruly("--concurrency=4")
    harness.wait_for_endings(1)

    harness.open_gate()
    client.push("q", "ok", max_attempts=1)

    assert harness.wait_for_endings(3) == {}


@pytest.mark.parametrize(
    ("culprit", "concurrency"),
    [
        ("close_stderr", 1),
        ("close_stderr", 4),
        ("stop_loop", 1),
        ("stop_loop", 4),
        ("exhaust_threads", 1),
        ("exhaust_threads", 4),
    ],
)
def test_jobs_succeed_after_one_that_breaks_their_executor(harness, client, culprit, concurrency):
    client.push("q", culprit, max_attempts=1)
    worker = harness.start_unruly(f"--concurrency={concurrency}")
    harness.wait_for_endings(1)

    client.push_many("q", "nap", [{"seconds": 0.05}] * 2, max_attempts=1)
    assert harness.wait_for_endings(3) == {}
    client.push_many("q", "nap_async", [{"seconds": 0.05}] * 2, max_attempts=1)
    assert harness.wait_for_endings(5) == {}

    assert worker.stop() == 0


def test_a_job_for_which_the_loop_gets_no_thread_harms_no_neighbour(harness, client):
    neighbour = client.push("q", "wait")
    harness.start_unruly("--concurrency=4")
    harness.wait_for_runs(1)
    client.push("q", "exhaust_threads")
    harness.wait_for(processed_total=1)

    client.push("q", "nap_async", {"seconds": 0}, max_attempts=1)

    harness.wait_for(processed_total=2)
    harness.open_gate()
    assert (harness.wait_for_endings(3), len(harness.runs(neighbour))) == ({}, 1)


@pytest.mark.parametrize("concurrency", [1, 4])
def test_jobs_that_find_no_thread_for_their_own_calls_spend_no_attempt(
    harness, client, concurrency
):
    client.push("q", "nap_async", {"seconds": 0})  # starts the loop
    harness.start_unruly(f"--concurrency={concurrency}")
    harness.wait_for(processed_total=1)
    client.push("q", "exhaust_threads")
    harness.wait_for(processed_total=2)

    client.push_many("q", "nap_in_a_thread", [{"seconds": 0}] * 6, max_attempts=1)

    assert harness.wait_for_endings(8) == {}
    assert len(harness.runs()) <= 8 + concurrency  # the broken executor took no more
