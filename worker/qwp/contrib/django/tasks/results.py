"""A job's record as a TaskResult."""

import dataclasses
from datetime import UTC, datetime
from typing import Any

from django.conf import settings
from django.tasks import Task, TaskResult, TaskResultStatus
from django.tasks.base import DEFAULT_TASK_PRIORITY, TaskError

from qwp.contrib.django.tasks.calls import Call
from qwp.contrib.django.tasks.history import History
from qwp.records import Record

# Django has no status for a task that was cancelled or lost, so those have failed.
_STATUSES = {
    "pending": TaskResultStatus.READY,
    "running": TaskResultStatus.RUNNING,
    "succeeded": TaskResultStatus.SUCCESSFUL,
}


def of_record(declared: "Task[..., Any]", record: Record, call: Call) -> "TaskResult[..., Any]":
    status, history = record.status, History.of(record)
    started_at = record.started_at
    if status.state == "running" and started_at and started_at != history.last_started_at:
        history.add_run(record.worker or "", started_at, status.attempts)  # it is about to note it
    call.enqueued_at = call.enqueued_at or record.pushed_at
    task = as_enqueued(declared, record.queue, call)
    state = _STATUSES.get(status.state, TaskResultStatus.FAILED)
    return build(task, status.id, call, history, state, record.ended_at, status.result)


def as_enqueued(declared: "Task[..., Any]", queue: str, call: Call) -> "Task[..., Any]":
    """Unlike `using`, this does not validate: its queue may have been taken out of QUEUES since."""
    values = {field.name: getattr(declared, field.name) for field in dataclasses.fields(declared)}
    values |= {"backend": call.backend, "queue_name": queue, "priority": DEFAULT_TASK_PRIORITY}
    task = object.__new__(type(declared))
    for name, value in (values | {"run_after": _datetime(call.run_after)}).items():
        object.__setattr__(task, name, value)
    return task


def build(
    task: "Task[..., Any]",
    result_id: str,
    call: Call,
    history: History,
    status: TaskResultStatus,
    finished_at: float | None = None,
    return_value: Any = None,
) -> "TaskResult[..., Any]":
    result = TaskResult(
        task=task,
        id=result_id,
        status=status,
        enqueued_at=_datetime(call.enqueued_at),
        started_at=_datetime(history.first_started_at),
        last_attempted_at=_datetime(history.last_started_at),
        finished_at=_datetime(finished_at),
        args=call.args,
        kwargs=call.kwargs,
        backend=task.backend,
        errors=[
            TaskError(exception_class_path=error.class_path, traceback=error.traceback)
            for error in history.errors
        ],
        worker_ids=history.worker_ids,
    )
    object.__setattr__(result, "_return_value", return_value)  # as Django's own backends set it
    return result


def _datetime(seconds: float | None) -> datetime | None:
    """Like `timezone.now()`, it is local and naive without USE_TZ."""
    zone = UTC if settings.USE_TZ else None
    return None if seconds is None else datetime.fromtimestamp(seconds, zone)
