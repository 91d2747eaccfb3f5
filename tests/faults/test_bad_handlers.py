"""Handlers that crash, hang, leak or do not load."""

import collections
import os
import re
import signal

import psutil
import pytest

from tests.support.harness import SHORT_LEASE
from tests.support.wait import wait_until

LINGERING_THREAD = "import threading; threading.Thread(target=threading.Event().wait).start()"


def test_a_job_that_kills_its_process_fails_alone_and_a_retry_resets_its_attempts(
    harness, client, qwp_cli
):
    healthy = client.push_many("q", "hold", [{"gate": "healthy"}] * 2, max_attempts=1)
    killer = client.push("q", "die", max_attempts=2)
    healthy += client.push_many("q", "hold", [{"gate": "healthy"}] * 2, max_attempts=1)
    worker = harness.start("--concurrency=8")
    harness.wait_for_runs(5)

    harness.open_gate()
    wait_until(lambda: "SIGKILL" in worker.log)
    harness.open_gate("healthy")

    harness.wait_for(processed_total=4, failed_total=1, processing=0)
    [failed] = harness.jobs("failed")
    assert (failed["id"], failed["attempts"]) == (killer, 2)
    assert "SIGKILL" in failed["last_error"]
    assert {run["attempts"] for run in harness.runs() if run["id"] in healthy} == {0}

    budget = [run["attempts"] for run in harness.runs(killer)]
    assert qwp_cli("failed", "retry", "q", "--id", killer).returncode == 0

    harness.wait_for(failed_total=2, processing=0)
    assert [run["attempts"] for run in harness.runs(killer)] == budget * 2


def test_stuck_handlers_are_killed_at_their_timeout_and_the_slot_is_reused(harness, client):
    client.push("q", "block_on_socket", max_attempts=1)
    client.push("q", "wait_for_child", max_attempts=1)
    client.push("q", "ok")

    harness.run_burst("--queues=q")

    errors = [job["last_error"] for job in harness.jobs("failed")]
    assert errors == ["timed out after 1 s", "timed out after 2 s"]
    assert harness.view().processed_total == 1
    child = harness.runs()[1]["child"]
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


def test_a_python_built_without_memfd_runs_jobs_and_times_them_out(harness, client):
    (harness.folder / "conda").mkdir()
    (harness.folder / "conda/sitecustomize.py").write_text(
        "import os; vars(os).pop('memfd_create', 0)"
    )
    client.push("q", "block_on_socket", max_attempts=1)
    client.push("q", "ok")

    harness.run_burst("--queues=q", env={"PYTHONPATH": str(harness.folder / "conda")})

    assert [job["last_error"] for job in harness.jobs("failed")] == ["timed out after 1 s"]
    assert harness.view().processed_total == 1


@pytest.mark.parametrize("concurrency", [1, 4])
def test_a_forked_child_that_leaves_the_handler_settles_nothing(
    harness, client, start_worker, concurrency
):
    handlers = """
        import os, sys

        def fork(payload):
            if not os.fork():
                return sys.exit(payload["status"]) if payload["status"] else None
            assert os.waitstatus_to_exitcode(os.wait()[1]) == payload["status"]

        HANDLERS = {"fork": fork}
    """
    worker = start_worker("--queues=q", f"--concurrency={concurrency}", handlers=handlers)
    for done, status in enumerate((3, 0), 1):
        client.push("q", "fork", {"status": status}, max_attempts=1)
        harness.wait_for(processed_total=done, processing=0)

    assert worker.stop() == 0
    assert harness.view().failed_total == 0
    assert "ERROR" not in worker.log


def test_a_handler_cannot_change_the_job_that_is_settled(harness, client, start_worker):
    client.push("q", "move", max_attempts=1)
    handlers = "HANDLERS = {'move': lambda payload, job: setattr(job, 'queue', 'other')}"

    start_worker("--queues=q", handlers=handlers)

    harness.wait_for(failed=1, processing=0)
    assert harness.jobs("failed")[0]["last_error"].startswith("AttributeError")


@pytest.mark.parametrize("error", ["ValueError()", "qwp.Retry(after=600)"])
def test_failures_in_a_row_do_not_keep_each_others_memory(client, start_worker, error):
    handlers = f"""
        import gc, weakref
        import qwp

        class Data: ...
        alive = weakref.WeakSet()

        def fail(payload):
            alive.add(data := Data())
            raise {error}

        def count(payload):
            gc.collect()
            print(f"alive={{len(alive)}};")

        HANDLERS = {{"fail": fail, "count": count}}
    """
    client.push_many("q", "fail", [{}] * 20, max_attempts=1)
    client.push("q", "count")

    worker = start_worker("--queues=q", "--burst", handlers=handlers)

    assert worker.wait() == 0
    assert re.search("alive=[01];", worker.log)


def test_a_timeout_waits_for_the_neighbours_to_finish(harness, client):
    neighbour = client.push("q", "hold", max_attempts=1)
    client.push("q", "block_on_socket", max_attempts=1)
    harness.start("--concurrency=4")
    first = harness.wait_for_runs(2)[0]

    harness.wait_for_heartbeats_after(2)
    assert harness.view().processing == 2
    harness.open_gate()

    harness.wait_for(processed_total=1, failed_total=1, processing=0)
    assert len(harness.runs(neighbour)) == 1
    later = client.push("q", "ok")
    assert wait_until(lambda: harness.runs(later))[0]["pid"] != first["pid"]


def test_a_handler_that_holds_the_gil_keeps_its_lease_and_is_still_timed_out(harness, client):
    os.mkfifo(harness.folder / "fifo")
    job = client.push("q", "hold_the_gil", max_attempts=1)

    harness.start("--queues=q", f"--lease={SHORT_LEASE}", f"--job-timeout={SHORT_LEASE + 1}")

    wait_until(lambda: harness.view().failed or harness.view().orphaned)
    assert harness.view().orphaned == 0
    assert harness.run_ids() == [job]
    assert harness.jobs("failed")[0]["last_error"] == f"timed out after {SHORT_LEASE + 1} s"


def test_an_exit_in_a_handlers_task_does_not_stall_the_event_loop(harness, client):
    client.push("q", "exit_in_a_task", max_attempts=1)
    harness.start("--concurrency=4")
    harness.wait_for_runs(1)

    client.push("q", "ok_async")

    harness.wait_for(processed_total=1, failed_total=1)
    assert harness.jobs("failed")[0]["last_error"] == "SystemExit: 3"


def test_an_executor_whose_loop_breaks_is_replaced_though_a_thread_lingers(
    harness, client, start_worker
):
    handlers = f"""
        import signal
        {LINGERING_THREAD}
        signal.signal(signal.SIGALRM, lambda *_: 1 / 0)  # as after a home-made timeout
        HANDLERS = {{"ok": lambda payload: None}}
    """
    worker = start_worker("--queues=q", handlers=handlers).wait_ready()
    wait_until(lambda: harness.redis.info("clients")["blocked_clients"])

    worker.executors()[0].send_signal(signal.SIGALRM)
    wait_until(lambda: "ZeroDivisionError" in worker.log)
    client.push("q", "ok")

    harness.wait_for(processed_total=1)


def test_a_leaking_executor_is_replaced_between_jobs(harness, client):
    jobs = client.push_many("q", "leak", [{}] * 10, max_attempts=1)

    harness.run_burst("--queues=q", "--max-memory=120Mi")

    assert harness.run_ids() == jobs
    assert harness.view().processed_total == 10
    per_process = collections.Counter(run["pid"] for run in harness.runs())
    assert 1 < max(per_process.values()) <= 6


def test_max_jobs_replaces_an_executor_after_exactly_that_many(harness, client):
    jobs = client.push_many("q", "ok", [{}] * 7)

    harness.run_burst("--queues=q", "--max-jobs=3", "--concurrency=2")

    assert sorted(harness.run_ids()) == sorted(jobs)
    assert list(collections.Counter(run["pid"] for run in harness.runs()).values()) == [3, 3, 1]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def broken(:\n", "SyntaxError"),
        (None, "there is no file at"),
        ("import os\nos._exit(7)\n", "exited with status 7"),
        (f"{LINGERING_THREAD}\nraise KeyError('SMTP_HOST')\n", "KeyError: 'SMTP_HOST'"),
        ("HANDLERS = {'ok': dict}\n", "must take (payload)"),
    ],
    ids=["syntax error", "no file", "dies on import", "fails after starting a thread", "built-in"],
)
def test_handlers_that_do_not_load_end_the_worker_before_it_reserves(
    harness, client, qwp_cli, source, cause
):
    if source:
        (harness.folder / "jobs.py").write_text(source)
    client.push("q", "ok")

    done = qwp_cli("worker", "--handlers=jobs.py")

    assert done.returncode == 1
    assert cause in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
    assert harness.view().pending == 1
    assert "cmdstat_lmove" not in harness.redis.info("commandstats")
