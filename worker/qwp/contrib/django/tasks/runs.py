"""One run of a task in a worker: what it notes in the record, and the signals that it sends."""

import asyncio
import contextlib
import copy
import dataclasses
import logging
import os
import socket
import time
from typing import Any

from django.dispatch import Signal
from django.tasks import Task, TaskContext, TaskResult, TaskResultStatus, task_backends
from django.tasks.signals import task_finished, task_started
from django.utils.json import normalize_json

from qwp import reasons, retry
from qwp.contrib.django.tasks import results
from qwp.contrib.django.tasks.backend import call_of
from qwp.contrib.django.tasks.calls import from_payload
from qwp.contrib.django.tasks.history import CANCELLED, Error, History
from qwp.errors import PermanentError, RedisError, Retry, summarize
from qwp.execution import without_our_frames
from qwp.job import FollowedJob, Job, encode_result
from qwp.records import Record, Tracker
from qwp.shortcuts import default_producer

log = logging.getLogger("qwp")

_RETRY_REDIS_AFTER = 1.0


@dataclasses.dataclass(frozen=True, slots=True, kw_only=True)
class Context(TaskContext):  # type: ignore[misc, type-arg]
    job: Job  # for `progress`, `cancelled` and `stopping`


class TaskRun:
    """Making one starts the run. It runs receivers and calls Redis, so it needs a thread."""

    def __init__(self, declared: "Task[..., Any]", alias: str, job: Job) -> None:
        self._job, self.args, self.kwargs = job, *from_payload(job.payload)
        self._tracker = job.tracker if isinstance(job, FollowedJob) else Tracker()
        record = _read_own_record(job)
        self._call = call = call_of(record, alias)
        call.args, call.kwargs = copy.deepcopy((self.args, self.kwargs))  # the task may change them
        call.enqueued_at = call.enqueued_at or job.created_at
        self._task = results.as_enqueued(declared, job.queue, call)
        self._history = _with_this_run(record, job)
        self._tracker.notes = self._history.encode()
        if record:
            # Now, because the run may crash. If it fails, the worker sends the notes soon anyway.
            with contextlib.suppress(RedisError):
                report = {record.token: [job.id, *self._tracker.as_fields()]}
                default_producer().store.records.report(report)
        started = results.build(self._task, job.id, call, self._history, TaskResultStatus.RUNNING)
        if declared.takes_context:
            self.args = [Context(task_result=started, job=job), *self.args]
        _send(task_started, started)

    def returned(self, value: Any) -> Any:
        """The value to keep. If it cannot be kept, this raises, and the task is not run again."""
        if self._tracker.noticed:
            return self.announce_failure()
        try:
            value = normalize_json(value)
            encode_result(value)
        except Exception as error:
            permanent = PermanentError(summarize(error))
            self.note_error(permanent, shown=error)
            self.announce_failure()
            raise permanent from error
        self._finish(TaskResultStatus.SUCCESSFUL, value)
        return value

    def note_error(self, error: BaseException, shown: BaseException | None = None) -> bool:
        """Returns whether the task has failed for good. This alone does not block."""
        if self._tracker.cancelled:
            return True
        if isinstance(error, asyncio.CancelledError):  # the worker will say if it was a timeout
            return False
        verdict = retry.after_error(self._job, error, 0, time.time())
        if verdict.error:  # else it has spent no attempt
            shown = without_our_frames(shown or error)
            trace = reasons.traceback_of(shown)
            self._history.add_failure(Error.of(type(shown), trace), verdict.error)
            self._tracker.notes = self._history.encode()
        return verdict.action == "fail"

    def announce_failure(self) -> None:
        """Call it while the error is being handled, where Django's own receiver looks for it."""
        if self._tracker.cancelled:
            self._history.errors.append(CANCELLED)  # for the signal; others get it from the record
        self._finish(TaskResultStatus.FAILED)

    def _finish(self, status: TaskResultStatus, value: Any = None) -> None:
        so_far = self._task, self._job.id, self._call, self._history
        _send(task_finished, results.build(*so_far, status, time.time(), value))


def finish_for_dead_run(declared: "Task[..., Any]", alias: str, job: Job) -> None:
    """Send `task_finished` for a task whose last attempt has timed out or crashed."""
    record = default_producer().store.records.read(job.id)
    call, history = call_of(record, alias), History.of(record) if record else History()
    call.args, call.kwargs = from_payload(job.payload)
    if not (record and record.status.state == "failed"):  # it may have been requeued already
        reason = job.raw["last_error"]
        history.add_failure(Error.from_reason(reason), reason)
    task = results.as_enqueued(declared, job.queue, call)
    failed = results.build(task, job.id, call, history, TaskResultStatus.FAILED, time.time())
    _send(task_finished, failed)


def _read_own_record(job: Job) -> Record | None:
    """From the worker's Redis, which the job came from, whatever OPTIONS says."""
    try:
        return default_producer().store.records.read(job.id) if type(job) is FollowedJob else None
    except RedisError as error:
        log.warning("cannot read the task's record, so it will start later: %s", error)
        raise Retry(_RETRY_REDIS_AFTER) from None


def _with_this_run(record: Record | None, job: Job) -> History:
    if record and record.worker and record.started_at:
        history = History.of(record)
        history.add_failure_before_requeue(record, str(job.raw.get("last_error", "")))
        history.add_run(record.worker, record.started_at, record.status.attempts)
    else:
        history = History(runs=min(max(job.attempts, 0), 1000))  # a producer can write any number
        history.add_run(f"{socket.gethostname()}-{os.getppid()}", time.time(), job.attempts + 1)
    return history


def _send(signal: Signal, result: "TaskResult[..., Any]") -> None:
    """A receiver's error is logged, and does not change what becomes of the task."""
    signal.send_robust(type(task_backends[result.backend]), task_result=result)
