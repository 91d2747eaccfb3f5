"""Workers whose output is a pipe that nobody reads, as when a log collector hangs."""

import subprocess
import threading

import psutil

from tests.monitoring.samples import get
from tests.support.wait import free_port, wait_until


def start_unread(harness, *flags):
    """A worker, and a function that gives the status of its /healthz."""
    port = free_port()
    worker = harness.start_unruly(f"--metrics-port={port}", *flags, stderr=subprocess.PIPE)
    return worker, lambda: get(port, "/healthz")[0]


def test_a_blocked_worker_returns_its_jobs_fails_its_probe_and_works_again_once_read(
    harness, client
):
    jobs = [client.push("q", name, max_attempts=1) for name in ("wait", "wait_async", "shout")]
    worker, health = start_unread(harness, "--concurrency=4")
    harness.wait_for_runs(3)

    wait_until(lambda: health() == 503, what="the probe to fail")
    harness.wait_for(pending=3, processing=0)
    harness.wait_for_heartbeats_after(2)
    assert (harness.view().pending, len(harness.runs()), health()) == (3, 3, 503)

    harness.open_gate()
    threading.Thread(target=worker.process.stderr.read, daemon=True).start()

    assert harness.wait_for_endings(3) == {}
    assert harness.attempts_seen(jobs) == {0}
    wait_until(lambda: health() == 200, what="the probe to pass")


def test_a_job_that_times_out_writing_to_a_full_pipe_spends_no_attempt(harness, client):
    job = client.push("q", "shout", max_attempts=1)
    worker, _ = start_unread(harness, "--job-timeout=2")
    [blocked] = harness.wait_for_runs(1)
    wait_until(lambda: not psutil.pid_exists(blocked["pid"]), what="its executor to be killed")

    threading.Thread(target=worker.process.stderr.read, daemon=True).start()

    assert harness.wait_for_endings(1) == {}
    assert harness.attempts_seen([job]) == {0}


def test_sigterm_ends_a_blocked_worker_whether_or_not_it_has_noticed(harness, client):
    client.push_many("q", "shout", [{}] * 2, max_attempts=1)
    stopped_early, _ = start_unread(harness)
    stopped_late, health = start_unread(harness)
    harness.wait_for_runs(2)

    stopped_early.process.terminate()
    wait_until(lambda: health() == 503, what="the probe to fail")
    stopped_late.process.terminate()

    stopped_early.wait()
    stopped_late.wait()
    assert [job["attempts"] for job in harness.jobs("pending")] == [0, 0]
    harness.start_unruly()
    assert harness.wait_for_endings(2) == {}


def test_an_unread_stdout_costs_no_attempt_and_fails_the_probe(harness, client, start_worker):
    port, handlers = free_port(), "HANDLERS = {'print': lambda payload: print('x' * 2**20)}"
    client.push("q", "print", max_attempts=1)
    flags = "--job-timeout=2", f"--metrics-port={port}"
    worker = start_worker(*flags, handlers=handlers, stdout=subprocess.PIPE).wait_ready()

    wait_until(lambda: get(port, "/healthz")[0] == 503, what="the probe to fail")

    harness.wait_for(pending=1, failed=0)
    threading.Thread(target=worker.process.stdout.read, daemon=True).start()
    harness.wait_for(processed_total=1)


def test_an_unread_stdout_costs_no_attempt_while_quiet_jobs_go_on(harness, client, start_worker):
    handlers = (
        "HANDLERS = {'print': lambda payload: print('x' * 2**20), 'quiet': lambda payload: 0}"
    )
    client.push("q", "print", max_attempts=1)
    flags = "--job-timeout=2", "--processes=2"
    worker = start_worker(*flags, handlers=handlers, stdout=subprocess.PIPE)

    def killed_twice():
        client.push("q", "quiet")
        return worker.log.count("killing an executor") > 1 or harness.view().failed

    wait_until(killed_twice, interval=0.1)
    assert harness.view().failed == 0
