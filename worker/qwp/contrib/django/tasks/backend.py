"""The producer's side: enqueueing tasks, and reading their results."""

import dataclasses
import functools
import time
from datetime import datetime, timedelta
from typing import Any, ParamSpec, TypeVar, cast

import msgspec
from django.conf import settings
from django.core import checks
from django.tasks import Task, TaskResult, TaskResultStatus, task_backends
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.exceptions import InvalidTask, InvalidTaskBackend, TaskResultDoesNotExist
from django.tasks.signals import task_enqueued

from qwp import job as jobs
from qwp.contrib.django.tasks import discovery, results
from qwp.contrib.django.tasks.calls import Call, from_payload, to_payload
from qwp.contrib.django.tasks.history import History
from qwp.contrib.django.tasks.options import Options, read_options
from qwp.producer import id_as_text
from qwp.records import NewRecords, Record

P = ParamSpec("P")
R = TypeVar("R")

_REDIS_CLOCK_STEP = 0.001


class TaskBackend(BaseTaskBackend):
    """Runs Django's tasks on qwp workers."""

    supports_defer = True
    supports_async_task = True
    supports_get_result = True
    supports_priority = False  # a queue is first in, first out

    def __init__(self, alias: str, params: dict[str, Any]) -> None:
        queues = params.get("QUEUES", [])
        # Django would take text for a list of letters, and refuse every task before any check ran.
        if not isinstance(queues, list | tuple | set | frozenset):
            raise InvalidTaskBackend(f"TASKS[{alias!r}]['QUEUES'] must be a list, not {queues!r}")
        super().__init__(alias, params)
        self._params = params

    @functools.cached_property
    def _options(self) -> Options:
        return read_options(self.alias, self._params)

    def check(self, **kwargs: Any) -> list[checks.CheckMessage]:
        try:
            read_options(self.alias, self._params)
        except InvalidTaskBackend as error:
            return [checks.Error(str(error), id="qwp.E001")]
        return []

    def validate_task(self, task: "Task[..., Any]") -> None:
        run_after: object = task.run_after
        if isinstance(run_after, timedelta):  # Django documents this, but its own check fails on it
            super().validate_task(dataclasses.replace(task, run_after=None))
        elif isinstance(run_after, datetime | None):
            super().validate_task(task)
        else:
            raise InvalidTask(f"run_after must be a datetime or a timedelta, not {run_after!r}.")
        if task.name == "<lambda>":
            raise InvalidTask("Task function must have a name, by which workers find it.")
        discovery.remember(task)

    def enqueue(
        self, task: "Task[P, R]", args: list[Any], kwargs: dict[str, Any]
    ) -> "TaskResult[P, R]":
        self.validate_task(task)
        if task.func.__module__ in ("__main__", None):
            raise InvalidTask(f"Workers cannot import {task.name} from a script or a shell.")
        producer, max_attempts, keep_result = self._options
        queue, now = task.queue_name, time.time()
        run_after = _timestamp(task.run_after, now)
        delay = max(run_after + _REDIS_CLOCK_STEP - now, 0) if run_after else 0
        producer.check(queue, delay)
        payload = to_payload(args, kwargs)
        job_id, data = jobs.new(queue, task.module_path, payload, max_attempts, keep=keep_result)
        after_json = from_payload(jobs.decode(data, queue).payload)
        enqueued_at = int(now * 1000) / 1000  # as exact as Redis's times, so never after them
        call = Call(*after_json, self.alias, enqueued_at, run_after)
        records = NewRecords(task.module_path, str(keep_result), msgspec.json.encode(call).decode())
        producer.send(queue, [data], delay, None, records)
        result = results.build(task, job_id, call, History(), TaskResultStatus.READY)
        task_enqueued.send(type(self), task_result=result)
        return cast("TaskResult[P, R]", result)

    def get_result(self, result_id: str) -> "TaskResult[..., Any]":
        record = self._options.producer.store.records.read(id_as_text(str(result_id)))
        if record is None or record.is_batch:
            raise TaskResultDoesNotExist(result_id)
        declared = discovery.find(record.job)
        if declared is None:
            raise TaskResultDoesNotExist(
                f"{result_id} is a job of {record.job!r}, which is no task"
            )
        return results.of_record(declared, record, call_of(record, self.alias))


def call_of(record: Record | None, default_alias: str) -> Call:
    """How the task was enqueued. Another project, or an older one, may have had other aliases."""
    call = Call.read(record.details if record else None)
    if not (
        call.backend in settings.TASKS and isinstance(task_backends[call.backend], TaskBackend)
    ):
        call.backend = default_alias
    return call


def _timestamp(run_after: datetime | timedelta | None, now: float) -> float | None:
    if isinstance(run_after, timedelta):
        return now + run_after.total_seconds()
    return run_after.timestamp() if run_after else None
