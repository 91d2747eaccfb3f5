"""A job that harms its executor: only it spends attempts."""

import pytest

from tests.support.harness import entry
from tests.support.wait import wait_until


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
    job = client.push("q", culprit, max_attempts=2)

    harness.start_unruly("--concurrency=8", "--job-timeout=2")

    failed = harness.wait_for_endings(count + 1)
    assert list(failed) == [job]
    assert (failed[job]["attempts"], failed[job]["last_error"]) == (2, "timed out after 2 s")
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


def test_a_job_that_blocks_the_loop_past_its_timeout_does_not_succeed_by_returning(harness, client):
    client.push("q", "wait", max_attempts=1)
    job = client.push("q", "block_loop_then_return", max_attempts=1)

    harness.start_unruly("--concurrency=4")

    assert harness.wait_for_endings(1)[job]["last_error"] == "timed out after 2 s"


def test_a_job_that_waits_for_a_thread_which_another_has_taken_spends_no_attempt(harness, client):
    client.push("q", "take_every_thread")
    harness.start_unruly("--concurrency=4")
    harness.wait_for_runs(1)

    client.push("q", "resolve", max_attempts=1)

    assert harness.wait_for_endings(1) == {}


def test_a_job_that_gets_its_thread_too_late_to_finish_spends_no_attempt(harness, client):
    client.push("q", "take_every_thread_briefly", {"seconds": 1.6})
    harness.start_unruly("--concurrency=4")
    harness.wait_for_runs(1)

    client.push("q", "nap_in_a_thread", {"seconds": 1}, max_attempts=1)

    assert harness.wait_for_endings(2) == {}


def test_a_job_that_a_blocked_loop_never_starts_is_held_only_until_its_own_timeout(harness, client):
    client.push("q", "block_loop")
    harness.start_unruly("--concurrency=4", "--rate-limit=q=4/h")
    harness.wait_for_runs(1)

    harness.redis.lpush("queue:q:pending", entry("short", "resolve"), entry("long", "wait_async"))

    # The limit allows these, and the culprit's rerun, only if neither was charged while it waited.
    wait_until(lambda: harness.runs("short") and harness.runs("long"))
    harness.wait_for_runs(4)
    assert harness.attempts_seen(["short", "long"]) == {0}


def test_a_task_group_that_cancels_its_own_job_makes_no_suspect(harness, client):
    job = client.push("q", "fail_in_a_task_group", max_attempts=2)

    harness.start_unruly("--concurrency=4")

    assert list(harness.wait_for_endings(1)) == [job]
    assert [run["attempts"] for run in harness.runs()] == [0, 1]


def test_an_error_raised_after_a_task_group_failed_is_the_jobs_own(harness, client):
    job = client.push("q", "give_up_after_a_task_group")

    harness.start_unruly("--concurrency=4")

    assert "cannot be ordered" in harness.wait_for_endings(1)[job]["last_error"]
    assert len(harness.runs()) == 1


@pytest.mark.parametrize("healthy", ["wait_in_a_task_group", "wait_behind_a_decorator"])
def test_a_neighbours_cancellation_costs_no_attempt_though_it_becomes_an_error(
    harness, client, healthy
):
    job = client.push("q", healthy, max_attempts=1)
    harness.start_unruly("--concurrency=4")
    harness.wait_for_runs(1)

    client.push("q", "cancel_all_tasks", {"itself_too": False})
    wait_until(lambda: len(harness.runs(job)) == 2)
    harness.open_gate()

    assert harness.wait_for_endings(2) == {}
