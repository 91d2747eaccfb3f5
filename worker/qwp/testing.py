"""For users' tests: see what code pushes and asks, and run a handler, all without Redis."""

import asyncio
import threading
import time
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal, NamedTuple, cast
from unittest import mock

import msgspec
from msgspec.structs import astuple, replace

from qwp import hooks, retry
from qwp import job as jobs
from qwp.client import Client, JobId
from qwp.execution import Execution, lifecycle, run_job_blocking
from qwp.execution.handover import adopt
from qwp.handlers import describe
from qwp.producer import Producer, id_as_text
from qwp.records import BATCH_COUNTS, Cancellation, NewRecords, Status, Tracker, recording

__all__ = ["Push", "capture_pushes", "given_statuses", "run_handler", "started"]

_ENDINGS = "succeeded", "failed", "cancelled"
_BATCH_FIELDS = "id", "state", *BATCH_COUNTS


@dataclass(frozen=True)
class Push:
    """One pushed job. Its payload is what a handler would get: it has been through JSON."""

    queue: str
    job: str
    payload: Any
    max_attempts: int = jobs.DEFAULT_MAX_ATTEMPTS
    delay_seconds: float = 0
    unique_key: str | None = None
    headers: dict[str, str] = field(default_factory=dict, hash=False)
    keep_result: int | None = None
    batch_role: Literal["member", "then"] | None = None


@contextmanager
def capture_pushes() -> Iterator[list[Push]]:
    """Collect the pushes of every client in this process, in order, in place of sending them.

    A push that the real client would refuse is still refused.
    """
    pushes: list[Push] = []

    def note(queue: str, data: bytes, delay: float, key: str | None, role: Any) -> None:
        job = jobs.decode(data, queue)
        options = job.max_attempts, delay, key, job.headers, job.raw.get("keep_result"), role
        pushes.append(Push(queue, job.job, job.payload, *options))

    then_jobs: dict[str, tuple[str, bytes]] = {}  # by batch: it comes with the first members

    def send(
        _: Producer,
        queue: str,
        batch: list[bytes],
        delay: float,
        unique_key: str | None,
        records: NewRecords | None = None,
        then_body: bytes | None = None,
    ) -> str:
        part = records.batch if records else None
        for data in batch:
            note(queue, data, delay, unique_key, "member" if part else None)
        if part and part.then_queue and then_body:
            then_jobs[part.id] = part.then_queue, then_body
        if part and part.id in then_jobs and part.first + len(batch) == part.total:
            note(*then_jobs.pop(part.id), 0, None, "then")
        return ""

    with mock.patch.object(Producer, "send", send):
        yield pushes


@contextmanager
def given_statuses(*statuses: Status) -> Iterator[list[tuple[str, str]]]:
    """Answer every client's `status`, `wait` and `cancel` from these, and collect (call, id).

    Several with one id are a job's course: each `status` moves on by one, and `wait` to the last.
    The id "*" stands for each job that has none of its own.
    """
    calls: list[tuple[str, str]] = []
    courses: dict[str, list[Status]] = {}
    answers: dict[str, Cancellation] = {}
    if wrong := [each for each in statuses if not isinstance(each, Status)]:
        raise TypeError(f"each argument of given_statuses is a qwp.Status, not {wrong[0]!r}")

    def course_of(call: str, job_id: str) -> list[Status]:
        calls.append((call, job_id))
        own = [each for each in statuses if str(each.id) == job_id]
        given = own or [each for each in statuses if each.id == "*"] or [Status(id=job_id)]
        course = [replace(s, id=job_id, ended=s.ended or s.state in _ENDINGS) for s in given]
        return courses.setdefault(job_id, course)

    def status(_: Client, job_id: JobId) -> Status:
        course = course_of("status", id_as_text(job_id))
        return course.pop(0) if course[1:] else course[0]

    def wait(_: Client, job_id: str, *__: object) -> Status:
        course = course_of("wait", job_id)
        del course[:-1]
        return course[0]

    def cancel(_: Client, job_id: JobId) -> Cancellation:
        course = course_of("cancel", id_as_text(job_id))
        now = course[0]
        if now.ended:
            return answers.get(now.id, "too_late") if now.state == "cancelled" else "too_late"
        if now.state == "unknown":
            return "unknown"
        if now.state == "pending":
            course[:] = [replace(now, state="cancelled", ended=True)]
        answers[now.id] = "waiting" if now.state == "pending" else "running"
        return answers[now.id]

    with mock.patch.multiple(Client, status=status, _wait=wait, cancel=cancel):
        yield calls


class _StoppingJob(jobs.Job, frozen=True):
    @property
    def stopping(self) -> bool:
        return True


class _TestJob(jobs.FollowedJob, frozen=True):
    """A followed job, with the test in the place of its record."""

    reported: list[tuple[float, str]]
    is_cancelled: Callable[[], object] | None  # None if the test never cancels it
    is_stopping: bool

    def listen(self) -> bool:
        """Hear of a cancel, as a worker does before the handler looks."""
        if self.is_cancelled and not self.tracker.cancelled:
            self.tracker.cancelled = bool(self.is_cancelled())
        return self.tracker.cancelled

    @property
    def cancelled(self) -> bool:
        self.listen()
        return super().cancelled

    @property
    def stopping(self) -> bool:
        return self.is_stopping

    def progress(self, fraction: float, message: str = "") -> None:
        super().progress(fraction, message)
        if update := self.tracker.update:
            self.reported.append(update)


async def _until_cancelled(job: _TestJob, coroutine: Coroutine[Any, Any, None]) -> None:
    async def watch(task: asyncio.Task[Any]) -> None:
        # At every turn of the loop, so that the job stops at the same `await` in every run.
        with suppress(Exception):  # of the test's function, which `run_handler` calls again
            while not job.cancelled:
                await asyncio.sleep(0)
        task.cancel()

    watcher = asyncio.create_task(watch(cast(asyncio.Task[Any], asyncio.current_task())))
    try:
        await coroutine
    finally:
        watcher.cancel()


class _Loop:
    """An event loop in a thread, because the test may be running a loop of its own."""

    def __init__(self) -> None:
        self._loop, self._closing = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._turn, daemon=True)
        self._thread.start()

    def _turn(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._closing.wait())

    def run(self, coroutine: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def run_for(self, execution: Execution, coroutine: Coroutine[Any, Any, None]) -> None:
        returned, job = execution.value, execution.job
        if asyncio.isfuture(returned) and returned.get_loop() is not self._loop:
            coroutine.close()  # it is for the test to await, on its own loop
        elif isinstance(job, _TestJob) and job.is_cancelled and execution.handler.is_async:
            self.run(_until_cancelled(job, coroutine))
        else:
            self.run(coroutine)

    def is_this_thread(self) -> bool:
        return threading.current_thread() is self._thread

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()


class _Application(NamedTuple):
    """One that has started."""

    loop: _Loop
    set_at_startup: dict[ContextVar[Any], Any]

    def run(self, execution: Execution) -> BaseException | None:
        context = copy_context()
        context.run(adopt, {**self.set_at_startup, _enclosing: self})
        with ExitStack() as stack:
            loop = self.loop
            if loop.is_this_thread():  # an async handler has called run_handler, and is waiting
                loop = stack.enter_context(closing(_Loop()))
            context.run(run_job_blocking, execution, loop.run_for)
        return execution.error


_shared: list[_Application] = []  # by `started`, for every thread
_enclosing: ContextVar[_Application | None] = ContextVar("enclosing_application", default=None)


@contextmanager
def _application() -> Iterator[_Application]:
    if running := _enclosing.get() or next(iter(_shared), None):
        yield running
        return
    with ExitStack() as stack:
        loop = stack.enter_context(closing(_Loop()))
        before, context = copy_context(), copy_context()
        for hook in lifecycle.startup_hooks():
            context.run(lifecycle.call_hook, hook, loop.run)
        for hook in reversed(lifecycle.shutdown_hooks()):
            stack.callback(context.run, lifecycle.call_hook, hook, loop.run)
        changed = {key: new for key, new in context.items() if before.get(key, before) is not new}
        yield _Application(loop, changed)


@contextmanager
def started() -> Iterator[None]:
    """Run the on_startup hooks now and the on_shutdown hooks at the end, as one executor does.

    Each `run_handler` in the block then shares them and their event loop.
    """
    with _application() as application:
        _shared.append(application)
        try:
            yield
        finally:
            _shared.pop()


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
        running = _TestJob(*astuple(decoded), *following)  # type: ignore[call-arg]
    elif stopping:
        running = decoded = _StoppingJob(*astuple(decoded))
    described = describe(job, handler)
    with _application() as application:
        execution = Execution(running, lifecycle.with_hooks(described))
        if (error := application.run(execution)) is None:
            has_stopped_short = isinstance(running, _TestJob) and running.tracker.noticed
            if keep and not has_stopped_short:
                return msgspec.json.decode(jobs.encode_result(execution.value))
            return execution.value
        is_cancelled = isinstance(running, _TestJob) and running.listen()
        if hooks.declared.failure and not is_cancelled:
            _run_failure_hooks(application, decoded, error)
        raise error


def _as_condition(cancelled: bool | Callable[[], object]) -> Callable[[], object] | None:
    if callable(cancelled):
        return cancelled
    return (lambda: True) if cancelled else None


def _run_failure_hooks(application: _Application, job: jobs.Job, error: BaseException) -> None:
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
