"""What Django leaves to a backend: timeouts, crashes, cancels, retries and expiry."""

import asyncio
from datetime import timedelta

import pytest
from django.tasks import TaskResultStatus
from django.tasks.exceptions import TaskResultDoesNotExist
from shop import tasks

import qwp
from tests.support.wait import wait_until

READY, RUNNING, FAILED, SUCCESSFUL = TaskResultStatus


def classes(result):
    return [error.exception_class for error in result.errors]


def finishes(notes):
    return [(note["status"], note["errors"]) for note in notes if note["signal"] == "finished"]


def test_a_timeout_is_an_error(work, signals_of):
    results = [tasks.act.enqueue("hang"), tasks.ahang.enqueue()]

    work(*results, flags=["--job-timeout=1"])

    for result in results:
        assert (result.status, result.attempts) == (FAILED, 1)
        assert classes(result) == [qwp.JobTimeoutError]
        assert "timed out after 1 s" in result.errors[0].traceback
        assert finishes(signals_of(result)) == [(FAILED, ["JobTimeoutError"])]


def test_a_task_that_crashes_runs_once_more_alone_and_fails(work, signals_of):
    result = tasks.act.enqueue("crash")

    work(result)

    assert (result.status, result.attempts, classes(result)) == (FAILED, 2, [qwp.JobCrashedError])
    assert finishes(signals_of(result)) == [(FAILED, ["JobCrashedError"])]


def test_errors_of_every_kind_stay_in_order(work, configure):
    configure(max_attempts=5)
    result = tasks.act.enqueue("hang", "hang", "retry", "raise", "crash", "crash", "return")

    work(result, flags=["--job-timeout=2"])

    assert result.return_value == [7, 4]
    timeout = qwp.JobTimeoutError
    assert classes(result) == [timeout, timeout, tasks.OutOfStock, qwp.JobCrashedError]


def test_a_killed_workers_task_is_finished_by_another(start, signals_of):
    result = tasks.act.enqueue("hang", "return")
    first = start("--lease=1")
    wait_until(lambda: signals_of(result))
    first.kill()
    start("--lease=1")

    wait_until(lambda: result.refresh() or result.is_finished)

    assert result.return_value == [2, 0]
    assert len(set(result.worker_ids)) == 2


def test_a_task_that_is_retried_by_hand_keeps_its_past(work, qwp_cli):
    results = [tasks.act.enqueue(step, "return") for step in ("raise", "hang")]
    enqueued = [result.enqueued_at for result in results]
    work(flags=["--job-timeout=2"])
    assert qwp_cli("failed", "retry", "default").returncode == 0

    work(*results)

    assert [result.return_value for result in results] == [[2, 1]] * 2
    assert [*map(classes, results)] == [[tasks.OutOfStock], [qwp.JobTimeoutError]]
    assert [result.enqueued_at for result in results] == enqueued


def test_a_permanent_error_or_a_value_that_cannot_be_kept_is_not_retried(work, configure):
    configure(max_attempts=3)
    results = [tasks.act.enqueue("give up"), *map(tasks.give.enqueue, ("date", "huge", "nan"))]

    work(*results)

    assert [(result.status, result.attempts) for result in results] == [(FAILED, 1)] * 4
    invalid = [qwp.InvalidJobError]
    assert [*map(classes, results)] == [[qwp.PermanentError], [TypeError], invalid, invalid]
    assert "over the limit of 1048576" in results[2].errors[0].traceback


def test_the_history_is_bounded_and_attempts_are_still_counted(work, configure, store):
    configure(max_attempts=30)
    noisy, repeated = tasks.fail.enqueue("x" * 50_000), tasks.retry_until.enqueue(50)

    work(noisy, repeated)

    assert (noisy.status, noisy.attempts, len(noisy.errors)) == (FAILED, 30, 20)
    assert len(store.records.read(noisy.id).notes) < 200_000
    assert (repeated.status, repeated.attempts, repeated.errors) == (SUCCESSFUL, 50, [])


def test_a_task_that_is_cancelled_while_it_waits_never_starts(work, client, signals_of):
    result = tasks.echo.enqueue()

    assert client.cancel(result.id) == "waiting"
    work(result)

    assert (result.status, result.attempts) == (FAILED, 0)
    assert classes(result) == [asyncio.CancelledError]
    assert signals_of(result) == []


def test_a_running_task_reports_progress_and_can_be_cancelled(start, client, signals_of):
    results = [tasks.act.enqueue("wait"), tasks.ahang.enqueue()]
    worker = start("--burst", "--concurrency=2")
    wait_until(lambda: client.status(results[0].id).progress == 0.5 and signals_of(results[1]))

    assert [client.cancel(result.id) for result in results] == ["running"] * 2

    assert worker.wait() == 0
    for result in results:
        result.refresh()
        assert (result.status, classes(result)) == (FAILED, [asyncio.CancelledError])
        assert finishes(signals_of(result)) == [(FAILED, ["CancelledError"])]


def test_a_task_whose_record_cannot_be_read_waits_and_spends_no_attempt(start, redis_server):
    redis = redis_server.client
    tasks.echo.using(run_after=timedelta(days=1)).enqueue()  # opens our connection
    worker = start("--sleep=0.1").wait_ready()
    wait_until(lambda: redis.info()["blocked_clients"])
    redis.config_set("maxclients", 1)  # the worker has yet to open the one that reads records
    result = tasks.echo.enqueue()
    wait_until(lambda: "cannot read the task's record" in worker.log)

    redis.config_set("maxclients", 100)

    wait_until(lambda: result.refresh() or result.is_finished)
    assert (result.status, result.attempts, result.errors) == (SUCCESSFUL, 1, [])


def test_a_task_that_no_worker_knows_was_unable_to_start(start_worker):
    result = tasks.echo.enqueue()

    assert start_worker("--burst").wait() == 0

    result.refresh()
    assert (result.status, result.attempts, classes(result)) == (FAILED, 0, [qwp.QueueError])
    assert "no handler for 'shop.tasks.echo'" in result.errors[0].traceback


def test_a_task_that_something_else_took_has_failed(redis_server):
    result = tasks.echo.enqueue()

    redis_server.client.rpop("queue:default:pending")

    result.refresh()
    assert (result.status, classes(result)) == (FAILED, [qwp.QueueError])


def test_a_result_expires_after_the_task_has_ended(work, configure, client, store):
    configure(keep_result=1)
    result = tasks.echo.enqueue()
    assert store.records.read(result.id).expires_in is None
    work()

    wait_until(lambda: client.status(result.id).state == "unknown")

    with pytest.raises(TaskResultDoesNotExist):
        result.refresh()
