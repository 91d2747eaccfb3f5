"""What Django's documentation promises, in the order of topics/tasks and then of ref/tasks."""

import asyncio
import os
import sys
from datetime import datetime, timedelta
from functools import partial

import pytest
from django.db import transaction
from django.tasks import TaskResultStatus, default_task_backend, task, task_backends
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist, TaskResultMismatch
from django.tasks.signals import task_enqueued
from django.test import override_settings
from django.utils import timezone
from shop import tasks
from shop.emails import email_users

from qwp.contrib.django import TaskBackend
from tests.support.manual import Terminal
from tests.support.wait import wait_until

READY, RUNNING, FAILED, SUCCESSFUL = TaskResultStatus


def test_the_backend_says_what_it_supports():
    backend = task_backends["default"]

    assert isinstance(backend, BaseTaskBackend)
    assert (backend.supports_defer, backend.supports_async_task) == (True, True)
    assert (backend.supports_get_result, backend.supports_priority) == (True, False)


def test_a_task_that_the_backend_cannot_run_is_invalid():
    with pytest.raises(InvalidTask, match="priority"):
        tasks.echo.using(priority=10)
    with pytest.raises(InvalidTask, match="Queue 'reports'"):
        tasks.echo.using(queue_name="reports")
    with pytest.raises(InvalidTask, match="aware"):
        tasks.echo.using(run_after=datetime.now())
    with pytest.raises(InvalidTask, match="a datetime or a timedelta, not 60"):
        tasks.echo.using(run_after=60)
    with pytest.raises(InvalidTask, match="module level"):
        task(lambda: None)
    with pytest.raises(InvalidTask, match="context"):
        task(takes_context=True)(tasks.not_a_task)
    with pytest.raises(InvalidTask, match="priority"):
        default_task_backend.enqueue(tasks.usually_immediate, [], {})


def test_an_enqueued_task_is_ready():
    before = timezone.now() - timedelta(milliseconds=1)

    result = tasks.echo.enqueue(1, (2, 3), word="héllo")

    assert isinstance(result.id, str) and len(result.id) < 64
    assert (result.task, result.backend, result.status) == (tasks.echo, "default", READY)
    assert (result.args, result.kwargs) == ([1, [2, 3]], {"word": "héllo"})
    assert before <= result.enqueued_at <= timezone.now()
    assert result.started_at is result.last_attempted_at is result.finished_at is None
    assert (result.attempts, result.worker_ids, result.errors) == (0, [], [])
    assert not result.is_finished
    with pytest.raises(ValueError, match="not finished"):
        _ = result.return_value
    assert tasks.echo.get_result(result.id) == result != tasks.echo.enqueue()


@pytest.mark.parametrize("concurrency", [1, 4])
def test_a_worker_runs_def_and_async_def_tasks(work, concurrency):
    arguments = [1, None, [], {}, 2**70, 0.1]
    results = [each.enqueue(*arguments, word="é") for each in (tasks.echo, tasks.aecho)]
    nothing, queried = tasks.give.enqueue("none"), tasks.aquery.enqueue()

    work(*results, nothing, queried, flags=[f"--concurrency={concurrency}"])

    for result in results:
        assert (result.status, result.is_finished, result.errors) == (SUCCESSFUL, True, [])
        assert result.return_value == [arguments, {"word": "é"}]
        assert result.enqueued_at <= result.started_at <= result.finished_at <= timezone.now()
        assert result.last_attempted_at == result.started_at
        assert result.attempts == 1 and all(result.worker_ids)
        assert result.task.get_result(result.id).args == arguments
    assert (nothing.return_value, queried.return_value) == (None, 42)


def test_a_task_can_take_its_context(work):
    results = [each.enqueue("tea") for each in (tasks.with_context, tasks.awith_context)]

    work(*results)

    for result in results:
        attempt, seen, word = result.return_value
        assert (attempt, word) == (1, "tea")
        assert (seen["id"], seen["status"], seen["args"]) == (result.id, RUNNING, ["tea"])


def test_a_task_goes_to_its_queue(work):
    declared = email_users.enqueue(emails=["a@example.com"], subject="Hello")
    moved, left = tasks.echo.using(queue_name="emails").enqueue(), tasks.echo.enqueue()

    work(declared, moved, left, flags=["--queues=emails"])

    assert (declared.return_value, moved.status, left.status) == (1, SUCCESSFUL, READY)
    assert tasks.echo.get_result(moved.id).task.queue_name == "emails"


def test_any_queue_will_do_if_queues_is_empty(configure, redis_server):
    configure({"QUEUES": []})

    tasks.echo.using(queue_name="reports").enqueue()

    assert redis_server.client.llen("queue:reports:pending") == 1


def test_a_task_can_be_sent_to_another_backend(work):
    result = tasks.usually_immediate.using(backend="patient", priority=0).enqueue()

    work(result)

    assert result.return_value != os.getpid()
    assert default_task_backend.get_result(result.id).backend == "patient"


def test_a_task_runs_no_earlier_than_run_after(start):
    start().wait_ready()
    soon = timezone.now() + timedelta(seconds=1)
    times = soon, timedelta(seconds=1), soon - timedelta(days=1), timedelta(days=1)
    at, after, overdue, tomorrow = [tasks.echo.using(run_after=t).enqueue() for t in times]

    wait_until(lambda: all(each.refresh() or each.is_finished for each in (at, after, overdue)))

    assert at.started_at >= soon == tasks.echo.get_result(at.id).task.run_after
    assert after.started_at >= after.enqueued_at + timedelta(seconds=1)
    assert tasks.echo.get_result(tomorrow.id).status == READY


def test_without_use_tz_times_are_local(redis_server):
    with override_settings(USE_TZ=False):
        before, later = datetime.now() - timedelta(seconds=1), datetime.now() + timedelta(hours=1)
        result = tasks.echo.get_result(tasks.echo.using(run_after=later).enqueue().id)

    [(_, due)] = redis_server.client.zrange("queue:default:delayed", 0, -1, withscores=True)
    assert later.timestamp() <= due < later.timestamp() + 60
    assert result.task.run_after == later
    assert before <= result.enqueued_at <= datetime.now()


def test_arguments_go_through_json(work, redis_server):
    with pytest.raises(TypeError):
        tasks.echo.enqueue(datetime.now())
    assert redis_server.client.keys() == []
    numbered, result = tasks.echo.enqueue({1: 2}), tasks.double_dictionary.enqueue((1, 2, 3))

    work(numbered, result)

    assert numbered.args == numbered.return_value[0] == [{"1": 2}]
    assert result.status == FAILED
    assert "unhashable type: 'list'" in result.errors[0].traceback


def test_a_task_can_wait_for_the_commit(redis_server):
    with transaction.atomic():
        transaction.on_commit(partial(tasks.echo.enqueue, thing_num=1))
        assert redis_server.client.llen("queue:default:pending") == 0
    assert redis_server.client.llen("queue:default:pending") == 1


def test_another_process_can_get_a_result(work, redis_server, tmp_path):
    result = email_users.enqueue(["a@example.com", "b@example.com"], "Hello")
    work()
    (tmp_path / "read.py").write_text(
        "import django; django.setup()\n"
        "from django.tasks import default_task_backend\n"
        f"result = default_task_backend.get_result({result.id!r})\n"
        "print(result.task.name, result.status, result.return_value, result.args[1])"
    )

    output = Terminal(tmp_path, QUEUE_REDIS_URL=redis_server.url).run(f"{sys.executable} read.py")

    assert output == "email_users SUCCESSFUL 2 Hello\n"


@pytest.mark.parametrize("result_id", ["0" * 32, "", "*", "a b\n", "\ud800", 7, None])
def test_a_result_that_does_not_exist(result_id):
    with pytest.raises(TaskResultDoesNotExist):
        default_task_backend.get_result(result_id)
    with pytest.raises(TaskResultDoesNotExist):
        asyncio.run(tasks.echo.aget_result(result_id))


def test_the_result_of_another_task_is_a_mismatch():
    result = tasks.echo.enqueue()

    with pytest.raises(TaskResultMismatch):
        tasks.fail.get_result(result.id)
    with pytest.raises(TaskResultMismatch):
        asyncio.run(tasks.fail.aget_result(result.id))


def test_each_method_has_an_async_variant(work):
    result = asyncio.run(tasks.aecho.aenqueue(1))
    assert asyncio.run(default_task_backend.aget_result(result.id)) == result
    work()

    asyncio.run(result.arefresh())

    assert result.return_value == [[1], {}]


def test_a_result_changes_only_when_it_is_refreshed(start, tmp_path):
    result = tasks.act.enqueue("wait")
    worker = start("--burst")
    wait_until(lambda: result.refresh() or result.status == RUNNING)
    assert result.started_at and not result.finished_at and result.attempts == 1
    (tmp_path / "go").touch()
    assert worker.wait() == 0

    with pytest.raises(ValueError, match="not finished"):
        _ = result.return_value
    result.refresh()
    assert (result.status, result.attempts) == (SUCCESSFUL, 1)


def test_an_error_is_kept_with_its_class_and_traceback(work):
    results = [tasks.fail.enqueue(), tasks.afail.enqueue()]

    work(*results)

    for result in results:
        [error] = result.errors
        assert (result.status, result.is_finished, result.attempts) == (FAILED, True, 1)
        assert result.started_at <= result.finished_at
        assert error.exception_class_path == "shop.tasks.OutOfStock"
        assert error.exception_class is tasks.OutOfStock
        first, frame, *_, last = error.traceback.splitlines()
        assert first == "Traceback (most recent call last):"
        assert frame.endswith(f"in {result.task.name}")
        assert last == "shop.tasks.OutOfStock: no tea"
        with pytest.raises(ValueError, match="Task failed"):
            _ = result.return_value


def test_each_attempt_is_counted_with_its_worker_and_its_error(work):
    result = tasks.act.using(backend="patient").enqueue("raise", "raise", "return")

    work(result, flags=["--queues=default", "--max-jobs=1"])

    assert result.return_value == [3, 2]
    assert [error.traceback.split()[-1] for error in result.errors] == ["1", "2"]
    assert result.attempts == len(result.worker_ids) == 3
    assert result.started_at < result.last_attempted_at <= result.finished_at


def test_a_task_that_will_be_tried_again_is_ready(start):
    result = tasks.fail.using(backend="patient").enqueue()
    start("--retry-delay=600")

    wait_until(lambda: result.refresh() or (result.errors and result.status != RUNNING))

    assert (result.status, result.attempts, result.finished_at) == (READY, 1, None)
    assert len(result.errors) == 1


def test_task_enqueued_is_sent_once_the_task_is_stored():
    seen = []

    def receive(sender, task_result, **_):
        seen.append((sender, tasks.echo.get_result(task_result.id)))

    task_enqueued.connect(receive)
    result = tasks.echo.enqueue(1)
    task_enqueued.disconnect(receive)

    assert seen == [(TaskBackend, result)]


def test_the_worker_sends_task_started_and_task_finished(work, signals_of):
    succeeding = [each.enqueue(1, break_receiver=True) for each in (tasks.echo, tasks.aecho)]
    failing = [tasks.fail.enqueue(), tasks.afail.enqueue()]
    retried = tasks.fail.using(backend="patient").enqueue()

    work(*succeeding, *failing)

    for result in *succeeding, *failing:
        started, finished = signals_of(result)
        assert (started["signal"], started["status"]) == ("started", RUNNING)
        assert (finished["signal"], finished["sender"]) == ("finished", "TaskBackend")
        assert finished.items() >= tasks.describe(result).items()
        assert finished["raising"] == ("OutOfStock" if result in failing else None)
    assert [result.status for result in succeeding] == [SUCCESSFUL] * 2
    assert [note["signal"] for note in signals_of(retried)] == ["started"] * 3 + ["finished"]
