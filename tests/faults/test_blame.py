"""A job that harms its executor: only it spends attempts, and other work goes on."""

import os
import signal

import pytest

from tests.support.wait import wait_until

ALONE_AT_ONCE = 4


def crash_executor_with(harness, running):
    os.kill(harness.wait_for_runs(running)[0]["pid"], signal.SIGKILL)


@pytest.mark.parametrize(
    ("culprit", "neighbour", "count"),
    [
        ("backtrack", "nap", 7),
        ("block_loop", "nap_async", 2),
        ("spin", "nap_in_steps", 2),
    ],
)
def test_a_job_that_holds_up_its_neighbours_past_their_timeout_fails_alone(
    harness, client, culprit, neighbour, count
):
    healthy = client.push_many("q", neighbour, [{"seconds": 0.5}] * count, max_attempts=1)
    job = client.push("q", culprit, max_attempts=1)

    harness.start_unruly("--concurrency=8", "--job-timeout=2")

    failed = harness.wait_for_endings(count + 1)
    assert list(failed) == [job]
    assert (failed[job]["attempts"], failed[job]["last_error"]) == (1, "timed out after 2 s")
    assert harness.attempts_seen(healthy) == {0}
    last = harness.runs(job)[-1]
    assert "run_alone" in last["raw"]
    assert [run for run in harness.runs() if run["pid"] == last["pid"]] == [last]


@pytest.mark.parametrize("itself_too", [False, True])
def test_jobs_that_a_neighbour_cancels_run_again_at_no_cost(harness, client, itself_too):
    healthy = client.push_many("q", "wait_async", [{}] * 3, max_attempts=1)
    harness.start_unruly("--concurrency=8")
    harness.wait_for_runs(3)

    job = client.push("q", "cancel_all_tasks", {"itself_too": itself_too}, max_attempts=1)
    wait_until(lambda: all(len(harness.runs(each)) == 2 for each in healthy))
    harness.open_gate()

    assert list(harness.wait_for_endings(4)) == ([job] if itself_too else [])
    assert all("run_alone" in harness.runs(each)[1]["raw"] for each in healthy)
    assert harness.view().processing == 0


def test_after_a_crash_other_work_goes_on_while_suspects_run_alone_a_few_at_a_time(harness, client):
    suspects = client.push_many("q", "wait", [{}] * 7, max_attempts=1)
    harness.start_unruly("--concurrency=7")
    crash_executor_with(harness, running=7)
    harness.wait_for_runs(7 + ALONE_AT_ONCE)

    client.push_many("q", "nap", [{"seconds": 0.01}] * 30, max_attempts=1)

    harness.wait_for(processed_total=30, processing=7, pending=0)
    assert len(harness.runs()) == 7 + ALONE_AT_ONCE + 30
    harness.open_gate()
    assert harness.wait_for_endings(37) == {}
    pids = [run["pid"] for run in harness.runs()]
    assert [pids.count(harness.runs(each)[1]["pid"]) for each in suspects] == [1] * 7
    assert max(run["running"] for run in harness.runs()) == 7


def test_a_suspect_takes_a_slot_while_it_runs_alone(harness, client):
    client.push_many("q", "wait", [{"gate": "first"}, {"gate": "second"}], max_attempts=1)
    harness.start_unruly("--concurrency=2")
    crash_executor_with(harness, running=2)
    harness.wait_for_runs(4)

    later = client.push("q", "nap", {"seconds": 0})
    harness.wait_for_heartbeats_after(1.5)
    assert harness.runs(later) == []
    harness.open_gate("first")

    harness.wait_for(processed_total=2, processing=1)


def test_only_runs_that_start_are_charged_to_a_rate_limit(harness, client):
    client.push_many("q", "wait", [{}] * 6, max_attempts=1)
    harness.start_unruly("--concurrency=20", "--rate-limit=q=20/h")
    crash_executor_with(harness, running=6)
    harness.open_gate()
    assert harness.wait_for_endings(6) == {}
    allowed = 20 - len(harness.runs())

    client.push_many("q", "ok", [{}] * 20)

    # They are reserved together, so the first to end shows how many the limit allowed.
    harness.wait_for_endings(7)
    assert harness.view().pending == 20 - allowed


def test_a_worker_that_stops_returns_the_suspects_that_have_yet_to_run(harness, client):
    client.push_many("q", "wait", [{}] * (ALONE_AT_ONCE + 2), max_attempts=1)
    worker = harness.start_unruly("--concurrency=8")
    crash_executor_with(harness, running=ALONE_AT_ONCE + 2)
    harness.wait_for_runs(2 * ALONE_AT_ONCE + 2)

    worker.process.terminate()
    wait_until(lambda: "taking no more" in worker.log)
    harness.open_gate()

    assert worker.wait() == 0
    view = harness.view()
    assert (view.processed_total, view.processing) == (ALONE_AT_ONCE, 0)
    returned = [(job["attempts"], "run_alone" in job) for job in harness.jobs("pending")]
    assert returned == [(0, True)] * 2
