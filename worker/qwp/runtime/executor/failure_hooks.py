"""The calls of on_failure hooks that an executor owes. Each runs in a slot, as a job does."""

import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from qwp import hooks
from qwp.errors import InvalidJobError, JobCrashedError, JobTimeoutError, QueueError, summarize
from qwp.execution import lifecycle, without_our_frames
from qwp.handlers import Handler
from qwp.job import Job
from qwp.runtime import failures
from qwp.runtime.executor.run import Run
from qwp.runtime.ipc.messages import Failure, Report
from qwp.runtime.results import JobResult
from qwp.store.exchange import Reply
from qwp.telemetry.logs import job_fields

log = logging.getLogger("qwp")

_TIMEOUT = 30.0
_ERRORS: dict[str, type[Exception]] = {
    "timeout": JobTimeoutError,
    "crash": JobCrashedError,
    "unreadable": InvalidJobError,
}


class HookRun(Run):
    """A run of one hook. Its `job` is the job as it ran, for the log."""

    following: Sequence[Handler] = ()  # the same failure's later hooks


class FailureHooks:
    def __init__(self, job_timeout: float, report: Callable[[Report], None]) -> None:
        self._timeout, self._report = min(job_timeout, _TIMEOUT), report
        self.wanted = failures.Wanted(
            bool(hooks.declared.failure), bool(hooks.declared.worker_error)
        )
        self.waiting: deque[HookRun] = deque()
        self._announced: set[str] = set()  # tokens

    def listen(self, descriptor: int, deliver: Callable[[Failure], None]) -> None:
        """Receive the timeouts and crashes that the supervisor judges, and others' leftovers."""

        def read() -> None:
            for line in os.fdopen(descriptor, "rb"):
                deliver(msgspec.json.decode(line, type=Failure))

        if any(self.wanted):
            threading.Thread(target=read, name="qwp-failures", daemon=True).start()

    def before_settling(self, unsettled: Sequence[JobResult]) -> int:
        """Tell the supervisor of new failures. Returns the slots to keep free for hooks."""
        coming = self._wanted_of(unsettled)
        if new := [failure for _, failure in coming if failure.token not in self._announced]:
            self._announced.update(failure.token for failure in new)
            self._report(Report(failures=new))
        return len(self.waiting) + len(coming)

    def add_settled(self, results: Sequence[JobResult], reply: Reply) -> None:
        for result, failure in self._wanted_of(results):
            if failure.token in reply.stuck:
                continue
            self._announced.discard(failure.token)
            if failure.token in reply.refused or failure.token in reply.cancelled:
                self._report(Report(failure_done=failure.token))
            else:
                self.add(failure, result.exception, result.cancellation)

    def add(
        self,
        failure: Failure,
        raised: BaseException | None = None,
        cancellation: BaseException | None = None,
    ) -> None:
        error = _ERRORS.get(failure.cause, QueueError)(failure.reason) if raised is None else raised
        if cancellation is not None:
            error.__cause__ = without_our_frames(cancellation)
        job = failures.job_of(failure)
        due: list[Callable[[Job, BaseException], Any]] = [
            *(hooks.declared.worker_error if failure.is_worker_error else ()),
            *(hooks.declared.failure if failure.final else ()),
        ]
        handlers = [lifecycle.failure_handler(hook, job, error) for hook in due]
        self._queue(failures.as_it_ran(job), failure.token, handlers[failure.hooks_done :])

    def take(self, free_slots: list[int]) -> list[Run]:
        """The runs to start now, each with a slot that is taken from the list."""
        runs: list[Run] = []
        while self.waiting and free_slots:
            runs.append(self.waiting.popleft())
            runs[-1].slot = free_slots.pop()
        return runs

    def on_ended(self, run: HookRun) -> None:
        problem, trace = "", None
        if not run.started:
            problem = "no thread could be started for it"
        elif run.cancelled:
            problem = f"timed out after {run.timeout:g} s"
        elif run.error is not None:
            problem, trace = summarize(run.error), without_our_frames(run.error)
        if problem:
            fields = {"hook": hooks.name_of(run.handler.function), "error": problem}
            log.error(
                "an on_failure hook failed", extra=job_fields(run.job) | fields, exc_info=trace
            )
        self._report(Report(hook_ended=run.token))
        self._queue(run.job, run.token, run.following)

    def _queue(self, job: Job, token: str, handlers: Sequence[Handler]) -> None:
        if handlers:
            run = HookRun(job, handlers[0], token=token, timeout=self._timeout)
            run.following = handlers[1:]
            self.waiting.append(run)
        else:
            self._report(Report(failure_done=token))

    def _wanted_of(self, results: Sequence[JobResult]) -> list[tuple[JobResult, Failure]]:
        pairs = ((result, failures.of(result)) for result in results)
        return [(result, each) for result, each in pairs if each and self.wanted.covers(each)]
