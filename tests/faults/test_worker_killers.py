"""Jobs that are running each time a whole worker dies."""

import signal

from tests.support.wait import wait_until

# A container that restarts in its pod recovers its jobs without waiting for the lease.
POD = {"QUEUE_POOL": "shop/emails", "QUEUE_POD": "pod-1"}


def test_a_job_that_kills_its_worker_fails_after_three_deaths_and_its_neighbour_succeeds(
    harness, client
):
    healthy = client.push("q", "wait", {"gate": "healthy"}, max_attempts=1)
    killer = client.push("q", "wait_then_kill_the_worker", max_attempts=3)
    for runs in 2, 4:
        worker = harness.start_unruly("--processes=2", env=POD)
        harness.wait_for_runs(runs)
        harness.open_gate()
        assert worker.wait() == -signal.SIGKILL
        harness.close_gate()
    assert [run["raw"].get("recoveries") for run in harness.runs()] == [None, None, 1, 1]
    second_death = harness.now()
    harness.open_gate()
    harness.open_gate("healthy")

    worker = harness.start_unruly("--processes=2", env=POD)
    harness.wait_for(delayed=2)
    assert worker.wait() == -signal.SIGKILL
    harness.start_unruly("--processes=2", env=POD)

    failed = harness.wait_for_endings(2)
    assert list(failed) == [killer]
    assert failed[killer]["attempts"] == 3
    assert "worker died" in failed[killer]["last_error"]
    assert len(harness.runs(killer)) == 3
    assert harness.attempts_seen([healthy]) == {0}
    assert min(run["time"] for run in harness.runs()[4:]) >= second_death + 5


def test_a_job_that_has_seen_two_deaths_gets_a_worker_to_itself(harness, client):
    suspect = client.push("q", "wait", {"gate": "suspect"}, max_attempts=1)
    for runs in 1, 2:
        worker = harness.start_unruly(env=POD)
        harness.wait_for_runs(runs)
        worker.kill()
    earlier = client.push("q", "wait", {"gate": "earlier"}, max_attempts=1)
    worker = harness.start_unruly("--processes=2", "--concurrency=2", env=POD)
    harness.wait_for(delayed=1, processing=1)

    harness.wait_for(delayed=0)
    harness.wait_for_heartbeats_after(1)
    assert harness.run_ids() == [suspect, suspect, earlier]
    harness.open_gate("earlier")

    alone = harness.wait_for_runs(4)[3]
    assert [executor.pid for executor in worker.executors()] == [alone["pid"]]
    later = client.push("q", "ok")
    harness.wait_for_heartbeats_after(1)
    assert harness.runs(later) == []
    harness.open_gate("suspect")

    assert harness.wait_for_endings(3) == {}
    wait_until(lambda: len(worker.executors()) == 2, what="both executors to be back")
