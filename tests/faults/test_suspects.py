"""Suspects run again alone, within the slots and rate limits, while other work goes on."""

import os
import signal

import pytest

from tests.support.harness import SHORT_LEASE, entry
from tests.support.wait import wait_until

ALONE_AT_ONCE = 4


def crash_executor_with(harness, running):
    os.kill(harness.wait_for_runs(running)[0]["pid"], signal.SIGKILL)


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


def test_the_only_slot_returns_to_the_backlog_after_each_brief_suspect(harness, client):
    for _ in range(4):
        client.push("q", "crash", {"seconds": 0}, max_attempts=1)
        client.push_many("q", "nap", [{"seconds": 0.01}] * 50)

    harness.start_unruly()

    assert len(harness.wait_for_endings(204)) == 4


def test_a_suspect_keeps_its_place_within_a_rate_limit(harness, client):
    job = client.push("q", "wait")
    harness.start_unruly("--rate-limit=q=2/h")
    harness.wait_for_runs(1)
    client.push("q", "ok")

    crash_executor_with(harness, running=1)

    assert [run["id"] for run in harness.wait_for_runs(2)] == [job, job]
    assert harness.view().pending == 1


def test_suspects_that_wait_long_pass_to_a_worker_that_has_room(harness, client):
    count = 2 * ALONE_AT_ONCE
    client.push_many("q", "wait", [{}] * count, max_attempts=1)
    harness.start_unruly(f"--concurrency={count}")
    crash_executor_with(harness, running=count)
    harness.wait_for_runs(count + ALONE_AT_ONCE)

    other = harness.start_unruly(f"--concurrency={count}")

    runs = harness.wait_for_runs(2 * count)
    assert [run["worker"] for run in runs[-ALONE_AT_ONCE:]] == [other.pid] * ALONE_AT_ONCE
    harness.open_gate()
    assert harness.wait_for_endings(count) == {}
    assert (len(harness.runs()), harness.redis.keys("qwp:held:*")) == (2 * count, [])


def test_a_suspect_that_has_a_process_but_no_slot_passes_to_another_worker(harness):
    jobs = entry("suspect", "wait", run_alone=True), entry("a", "wait"), entry("b", "wait")
    harness.redis.lpush("queue:q:pending", *jobs)
    full = harness.start_unruly("--concurrency=2")
    harness.wait_for_runs(2)
    wait_until(lambda: len(full.executors()) == 2, what="a process for the suspect")

    other = harness.start_unruly("--concurrency=2")

    assert [run["worker"] for run in harness.wait_for_runs(3)] == [full.pid, full.pid, other.pid]
    wait_until(lambda: len(full.executors()) == 1, what="that process to exit")
    harness.open_gate()
    assert (harness.wait_for_endings(3), len(harness.runs())) == ({}, 3)


@pytest.mark.parametrize("how", ["stops", "is killed"])
def test_waiting_suspects_are_not_charged_to_a_rate_limit_when_their_worker(harness, client, how):
    count = ALONE_AT_ONCE + 2
    # Enough for each job's first run and its rerun, and for those of the reruns that are cut off.
    starts = 2 * count + (ALONE_AT_ONCE if how == "is killed" else 0)
    flags = f"--concurrency={count}", f"--rate-limit=q={starts}/h", f"--lease={SHORT_LEASE}"
    client.push_many("q", "wait", [{}] * count)
    worker = harness.start_unruly(*flags)
    crash_executor_with(harness, running=count)
    harness.wait_for_runs(count + ALONE_AT_ONCE)

    if how == "stops":
        worker.process.terminate()
        harness.wait_for(pending=2)
    else:
        worker.signal_all(signal.SIGKILL)
    harness.open_gate()
    harness.start_unruly(*flags)

    assert harness.wait_for_endings(count) == {}
    assert len(harness.runs()) == starts
