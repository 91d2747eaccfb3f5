"""Cancelling a job that waits, runs or has ended."""

import pytest

from tests.support.harness import entry
from tests.support.records import record_keys, wait_for_status
from tests.support.tenants import FAIR, tenant_keys
from tests.support.wait import wait_until

ONE_OR_MANY_SLOTS = pytest.mark.parametrize("slots", ["--concurrency=1", "--concurrency=4"])


@pytest.mark.parametrize("flags", [(), (FAIR, "--tenant-concurrency=q=1")])
def test_a_waiting_job_never_starts_and_is_counted(client, harness, work, flags):
    ids = client.push_many("q", "ok", [{"system_id": 1}] * 3, keep_result=1)

    assert client.cancel(ids[1]) == client.cancel(ids[1]) == "waiting"
    assert client.status(ids[1]).state == "cancelled"
    assert work("--burst", *flags).wait() == 0

    assert harness.run_ids() == [ids[0], ids[2]]
    view = harness.view()
    assert (view.cancelled_total, view.processed_total, view.processing) == (1, 2, 0)
    assert tenant_keys(harness.redis) == []
    wait_until(lambda: not record_keys(harness.redis))


def test_the_record_outlives_its_keep_result_until_the_job_is_dropped(client, harness, work):
    job_id = client.push("q", "ok", delay_seconds=2, keep_result=1)
    client.cancel(job_id)
    assert harness.redis.ttl(f"qwp:job:{job_id}") == -1

    work()

    harness.wait_for(cancelled_total=1)
    assert harness.runs() == []


@pytest.mark.parametrize("limit", [("--rate-limit=q=1/h",), (FAIR, "--tenant-rate-limit=q=1/h")])
def test_dropped_jobs_take_nothing_from_a_rate_limit(client, harness, work, limit):
    client.cancel(client.push_batch("q", "ok", [{"system_id": 1}] * 20))
    healthy = client.push("q", "ok", {"system_id": 1}, keep_result=60)

    work(*limit)

    assert client.wait(healthy).state == "succeeded"
    assert harness.view().cancelled_total == 20


@ONE_OR_MANY_SLOTS
def test_a_running_def_sees_it_and_ends_as_cancelled(client, harness, work, slots):
    job_id = client.push("q", "until_cancelled", keep_result=60)
    worker = work(slots)
    harness.wait_for_runs(1)

    assert client.cancel(job_id) == "running"

    status = client.wait(job_id)
    assert (status.state, status.result, status.attempts) == ("cancelled", None, 1)
    assert client.cancel(job_id) == "running"
    harness.wait_for(cancelled_total=1, processed_total=0, pending=0, processing=0)
    wait_until(lambda: "job cancelled" in worker.log)


@ONE_OR_MANY_SLOTS
@pytest.mark.parametrize("job", ["sleep_async", "sleep_decorated"])
def test_an_async_def_is_cancelled_once_and_may_clean_up(client, harness, work, slots, job):
    job_id = client.push("q", job, {"cleanup": 0.8}, keep_result=60)
    after = client.push("q", "echo", delay_seconds=0.1, keep_result=60)
    work(slots)
    harness.wait_for_runs(1)

    client.cancel(job_id)

    assert client.wait(job_id).state == "cancelled"
    assert (harness.folder / "cleaned up").exists()
    assert client.wait(after).state == "succeeded"
    assert len({run["pid"] for run in harness.runs()}) == 1


def test_its_neighbours_go_on(client, harness, work):
    cancelled = client.push("q", "sleep_async", keep_result=60)
    neighbours = [client.push("q", job, keep_result=60) for job in ("hold", "hold_async")]
    work("--concurrency=4")
    harness.wait_for_runs(3)

    client.cancel(cancelled)
    client.wait(cancelled)
    harness.open_gate()

    assert {client.wait(job_id).state for job_id in neighbours} == {"succeeded"}
    assert len(harness.runs()) == 3


def test_busy_threads_yield_the_gil_sooner_while_the_worker_checks_for_cancels(client, work):
    busy = client.push_batch("q", "compute", [{}] * 8)
    witness = client.push("q", "compute_until_switch_interval_falls", keep_result=60)
    work("--concurrency=9")
    assert client.wait(witness).state == "succeeded"

    client.cancel(busy)

    assert client.wait(busy).cancelled == 8

    def switch_interval():
        return client.wait(client.push("q", "switch_interval", keep_result=60)).result

    wait_until(lambda: switch_interval() == 0.005)  # Python's default


def test_a_thread_that_a_cancelled_job_leaves_behind_ends_with_its_executor(client, harness, work):
    job_id = client.push("q", "hold_async", keep_result=60)
    worker = work()
    [run] = harness.wait_for_runs(1)

    client.cancel(job_id)

    assert client.wait(job_id).state == "cancelled"
    wait_until(lambda: run["pid"] not in [executor.pid for executor in worker.executors()])


def test_a_def_that_never_looks_has_succeeded(client, harness, work):
    job_id = client.push("q", "hold", keep_result=60)
    work()
    harness.wait_for_runs(1)

    assert client.cancel(job_id) == "running"
    harness.open_gate()

    assert client.wait(job_id).state == "succeeded"
    assert client.cancel(job_id) == "too_late"


@pytest.mark.parametrize("max_attempts", [1, 3])
@pytest.mark.parametrize("job", ["hold_then_fail", "die", "hold"])
def test_one_that_then_fails_crashes_or_times_out_is_not_retried(
    client, harness, work, job, max_attempts
):
    job_id = client.push("q", job, max_attempts=max_attempts, keep_result=60)
    worker = work("--auto-retry-failed", "--job-timeout=3")
    harness.wait_for_runs(1)

    client.cancel(job_id)
    if job != "hold":
        harness.open_gate()

    assert client.wait(job_id).state == "cancelled"
    assert worker.stop() == 0
    harness.wait_for(cancelled_total=1, failed_total=0, pending=0, delayed=0, processing=0)
    assert len(harness.runs()) == 1
    assert "job cancelled" in worker.log
    assert not (harness.folder / f"failure of {job_id}").exists()


def test_a_suspect_that_waits_for_its_process_never_starts(client, consumer, store, lpush):
    lpush(entry("a", keep_result=60, run_alone=True))
    worker = consumer(fair_by="")
    worker.take(1)
    worker.settle("a", action="isolate")

    assert client.cancel("a") == "waiting"

    [suspect] = store.workers.held(worker.id, [1])
    reply, jobs = worker.exchange.take_suspect(suspect)
    assert (jobs, reply.dropped, store.workers.held(worker.id, [1])) == ([], ("q",), [])


def test_it_comes_too_late_for_a_job_that_has_ended(client, work):
    ids = [client.push("q", job, keep_result=60) for job in ("ok", "permanent")]
    assert work("--burst").wait() == 0

    assert [client.cancel(job_id) for job_id in ids] == ["too_late", "too_late"]
    assert [client.status(job_id).state for job_id in ids] == ["succeeded", "failed"]


def test_a_job_without_a_record_cannot_be_cancelled(client, harness):
    assert client.cancel(client.push("q", "ok")) == "unknown"
    assert record_keys(harness.redis) == []


def test_a_cancelled_job_gives_up_its_unique_key(client, harness, work):
    first = client.push("q", "hold", unique_key="k", keep_result=60)
    assert client.push("q", "hold", unique_key="k", keep_result=60) == first
    client.cancel(first)

    second = client.push("q", "hold", unique_key="k", keep_result=60)

    assert client.push("q", "hold", unique_key="k") == second != first
    work()
    wait_for_status(client, second, state="running")
    assert harness.view().cancelled_total == 1
