"""Handlers that pass their timeout and hold nobody else up."""

import psutil
import pytest

from tests.support.wait import wait_until

CANCELLATION_GRACE = 5


@pytest.mark.parametrize("concurrency", [1, 4])
def test_an_async_handler_is_cancelled_cleans_up_and_its_executor_is_kept(
    harness, client, concurrency
):
    job = client.push("q", "hang_async", max_attempts=2)
    harness.start_unruly(f"--concurrency={concurrency}")

    failed = harness.wait_for_endings(1)[job]

    assert (failed["attempts"], failed["last_error"]) == (2, "timed out after 1 s")
    assert {file.name for file in harness.folder.glob("cleaned-up-*")} == {
        "cleaned-up-0",
        "cleaned-up-1",
    }
    later = client.push("q", "ok_async")
    assert wait_until(lambda: harness.runs(later))[0]["pid"] == harness.runs(job)[0]["pid"]


@pytest.mark.parametrize(
    ("handler", "concurrency"),
    [("hang_async", 4), ("swallow_cancellation", 4), ("swallow_cancellation", 1)],
)
def test_a_cancelled_handler_has_timed_out_while_a_longer_job_goes_on(
    harness, client, handler, concurrency
):
    job = client.push("q", handler, max_attempts=1)
    longer = client.push("q", "wait_async", max_attempts=1)
    harness.start_unruly(f"--concurrency={concurrency}")

    assert harness.wait_for_endings(1)[job]["last_error"] == "timed out after 1 s"

    harness.open_gate()
    harness.wait_for(processed_total=1, processing=0)
    assert [run["pid"] for run in harness.runs(longer)] == [harness.runs(job)[0]["pid"]]


def test_a_handler_that_will_not_stop_is_killed_once_its_neighbour_has_finished(harness, client):
    neighbour = client.push("q", "wait_async", max_attempts=1)
    job = client.push("q", "refuse_to_stop", max_attempts=1)
    harness.start_unruly("--concurrency=4")
    executor = psutil.Process(harness.wait_for_runs(2)[0]["pid"])

    wait_until((harness.folder / "cancelled").exists)
    harness.wait_for_heartbeats_after(CANCELLATION_GRACE + 0.5)
    assert executor.is_running()
    harness.open_gate()

    assert harness.wait_for_endings(2)[job]["last_error"] == "timed out after 1 s"
    assert (harness.view().processed_total, len(harness.runs(neighbour))) == (1, 1)
    wait_until(lambda: not executor.is_running())


def test_a_handler_that_will_not_stop_gives_up_the_only_slot(harness, client):
    job = client.push("q", "refuse_to_stop", max_attempts=1)
    client.push("q", "ok")

    harness.start_unruly()

    assert harness.wait_for_endings(2)[job]["last_error"] == "timed out after 1 s"
    assert (harness.folder / "cancelled").exists()
    assert harness.view().processed_total == 1


@pytest.mark.parametrize("handler", ["hang_in_a_thread", "hang_in_a_program"])
def test_what_a_cancelled_handler_leaves_running_is_ended(harness, client, handler):
    job = client.push("q", handler, max_attempts=1)
    harness.start_unruly("--concurrency=4")
    left = psutil.Process(harness.wait_for_runs(1)[0]["left_running"])

    assert harness.wait_for_endings(1)[job]["last_error"] == "timed out after 1 s"

    wait_until(lambda: has_ended(left), what="the process to end")


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_handler_that_returns_late_beside_a_longer_job_has_timed_out(harness, client):
    neighbour = client.push("q", "wait", max_attempts=1)
    job = client.push("q", "return_late", max_attempts=1)
    harness.start_unruly("--concurrency=4")

    wait_until((harness.folder / "returned").exists)
    harness.open_gate()

    failed = harness.wait_for_endings(2)
    assert list(failed) == [job]
    assert failed[job]["last_error"] == "timed out after 1 s"
    assert len(harness.runs(neighbour)) == 1


def test_a_handlers_own_timeout_is_an_ordinary_error(harness, client):
    job = client.push("q", "own_timeout", max_attempts=1)

    harness.start_unruly("--concurrency=4")

    assert harness.wait_for_endings(1)[job]["last_error"] == "TimeoutError"
