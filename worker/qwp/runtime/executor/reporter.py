"""An executor's thread that sends its jobs' progress to their records, and hears of cancels."""

import contextlib
import inspect
import sys
import threading
import time
from collections.abc import Iterator

from qwp.errors import RedisError
from qwp.job import FollowedJob
from qwp.runtime.executor.run import Run
from qwp.runtime.executor.runner import Runner
from qwp.runtime.throttled_log import warn_throttled
from qwp.store import Store

_TICK = 0.25  # progress is sent this often at most, so a shorter job costs Redis no call
_CHECK_EVERY = 0.7  # with that, a job hears of a cancel within a second
_LATE = 0.02  # a tick that overruns by so much has waited for the GIL
_SHORT_TURN = 0.0002
_JOBS_PER_CALL = 250


class Reporter:
    def __init__(self, store: Store, runner: Runner) -> None:
        self._store, self._runner = store, runner
        self._runs: dict[str, tuple[Run, FollowedJob]] = {}  # by token
        self._sent: dict[str, list[str]] = {}  # by token: the fields that its record has
        self._any_added = threading.Event()
        self._started = False

    def add(self, runs: list[Run]) -> None:
        """Report on those that are followed, until they are removed."""
        self._runs.update({r.token: (r, r.job) for r in runs if type(r.job) is FollowedJob})
        if not self._any_added.is_set():
            self._any_added.set()
        if not self._started:
            with contextlib.suppress(RuntimeError):  # no thread can start; the next job tries again
                threading.Thread(target=self._run, name="qwp-reporter", daemon=True).start()
                self._started = True

    def remove(self, runs: list[Run]) -> None:
        for run in runs:
            self._runs.pop(run.token, None)

    def _run(self) -> None:
        check_at = 0.0
        while True:
            self._any_added.clear()
            if not self._runs:
                self._any_added.wait()
            self._any_added.set()  # so that `add` need not take its lock
            due = time.monotonic() + _TICK
            time.sleep(_TICK)
            now = time.monotonic()
            if ask_about_all := now >= check_at:
                check_at = now + _CHECK_EVERY
            try:
                with _short_turns() if now > due + _LATE else contextlib.nullcontext():
                    self._report(ask_about_all)
            except RedisError as error:
                warn_throttled("cannot report progress, or hear of cancels", error)

    def _report(self, ask_about_all: bool) -> None:
        runs, a_tick_ago = self._runs.copy(), time.monotonic() - _TICK
        self._sent = {token: self._sent.get(token, []) for token in runs}
        due: list[tuple[str, list[str]]] = []
        for token, (run, job) in runs.items():
            if (fields := job.tracker.as_fields()) != self._sent[token]:
                due.append((token, [job.id, *fields]))
            elif ask_about_all and run.started < a_tick_ago and not job.tracker.cancelled:
                due.append((token, [job.id]))
        for start in range(0, len(due), _JOBS_PER_CALL):
            reports = dict(due[start : start + _JOBS_PER_CALL])
            for token in self._store.records.report(reports):
                runs[token][1].tracker.cancelled = True
            self._sent |= {token: report[1:] for token, report in reports.items() if report[1:]}
        for run, job in runs.values():
            # Behind a plain decorator, an `async def` looks like a `def` that returns a coroutine.
            if job.tracker.cancelled and (run.handler.is_async or inspect.isawaitable(run.value)):
                self._runner.interrupt(run, job.tracker)


@contextlib.contextmanager
def _short_turns() -> Iterator[None]:
    """Make threads pass the GIL on sooner.

    A call to Redis gives up the GIL several times. Behind 32 jobs that compute for 5 ms a turn, it
    would take seconds.
    """
    usual = sys.getswitchinterval()
    sys.setswitchinterval(min(usual, _SHORT_TURN))
    try:
        yield
    finally:
        sys.setswitchinterval(usual)
