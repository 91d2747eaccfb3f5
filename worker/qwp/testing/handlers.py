"""Running a handler once, as a worker would."""

import time
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

import msgspec
from msgspec.structs import astuple

from qwp import hooks, retry
from qwp import job as jobs
from qwp.execution import Execution, lifecycle
from qwp.handlers import describe
from qwp.records import BATCH_COUNTS, Status, Tracker, recording
from qwp.testing.application import Application, running_application
from qwp.testing.job import ScriptedJob, StoppingJob

_BATCH_FIELDS = "id", "state", *BATCH_COUNTS


def run_handler(
    handler: Callable[..., Any],
    payload: Any = None,
    *,
    queue: str = "test",
    job: str = "test",
    attempts: int = 0,
    max_attempts: int = jobs.DEFAULT_MAX_ATTEMPTS,
    headers: Mapping[str, str] | None = None,
    stopping: bool = False,
    progress: list[tuple[float, str]] | None = None,
    cancelled: bool | Callable[[], object] = False,
    batch: Status | None = None,
    keep_result: float | timedelta | None = None,
) -> Any:
    """Call a handler once, with the hooks, as a worker would. What it raises is raised.

    Each `job.progress` is added to `progress`. If `cancelled` is a function, the job is cancelled
    once that returns true. `batch` is for a `then` job. With `keep_result`, this returns what the
    record would hold, or raises InvalidJobError if a worker could not keep it.
    """
    keep, _ = recording(job, keep_result)
    _, data = jobs.new(queue, job, payload, max_attempts, None, headers, keep)
    more = {"batch": {name: getattr(batch, name) for name in _BATCH_FIELDS}} if batch else {}
    running = decoded = jobs.decode(jobs.rewrite(data, attempts=attempts, **more), queue)
    if cancelled or progress is not None:
        reported = [] if progress is None else progress
        following = Tracker(), reported, _as_condition(cancelled), stopping
        running = ScriptedJob(*astuple(decoded), *following)  # type: ignore[call-arg]
    elif stopping:
        running = decoded = StoppingJob(*astuple(decoded))
    described = describe(job, handler)
    with running_application() as application:
        execution = Execution(running, lifecycle.with_hooks(described))
        if (error := application.run(execution)) is None:
            has_stopped_short = isinstance(running, ScriptedJob) and running.tracker.noticed
            if keep and not has_stopped_short:
                return msgspec.json.decode(jobs.encode_result(execution.value))
            return execution.value
        is_cancelled = isinstance(running, ScriptedJob) and running.listen()
        if hooks.declared.failure and not is_cancelled:
            _run_failure_hooks(application, decoded, error)
        raise error


def _as_condition(cancelled: bool | Callable[[], object]) -> Callable[[], object] | None:
    if callable(cancelled):
        return cancelled
    return (lambda: True) if cancelled else None


def _run_failure_hooks(application: Application, job: jobs.Job, error: BaseException) -> None:
    verdict = retry.after_error(job, error, 0, time.time())
    if verdict.action != "fail":
        return
    failed = jobs.decode(verdict.body, job.queue)
    for hook in hooks.declared.failure:
        # A worker would only log this, but a test should see it.
        if hook_error := application.run(
            Execution(job, lifecycle.failure_handler(hook, failed, error))
        ):
            raise hook_error
