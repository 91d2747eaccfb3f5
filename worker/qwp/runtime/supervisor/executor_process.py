"""One executor process, as the supervisor sees it: start, drain, time out and kill."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence

from qwp.config.settings import Settings
from qwp.pipes import CHUNK_BYTES, ChunkReader
from qwp.runtime.failures import after_hook
from qwp.runtime.ipc import slots
from qwp.runtime.ipc.messages import ExecutorConfig, Failure, Report, read_reports, send
from qwp.runtime.supervisor.capacity import Occupancy, Role
from qwp.runtime.supervisor.health import HealthFinding, Vitals, examine
from qwp.runtime.supervisor.oom_kills import OomKills
from qwp.runtime.supervisor.recovery import Ending
from qwp.store.exchange import Held
from qwp.telemetry.app_metrics.receiver import Channel

# Pausing between reads saves a wake-up for each job. The pause must stay short: with 0.02 s, the
# pipe would fill at 25,000 jobs a second.
_READ_PAUSE = 0.004
_EXIT_TIMEOUT = 5.0  # for exit hooks and users' threads, or for an import that has yet to end
_SHUTDOWN_HOOKS_TIMEOUT = 15.0  # in its place, if there are on_shutdown hooks
_END_OF_REPORTS = b"\0"


class ExecutorProcess:
    def __init__(
        self,
        settings: Settings,
        identity: tuple[str, str],
        number: int,
        suspect: Held | None,
        on_report: Callable[[Report], None],
        on_change: Callable[[], None],
        metrics: Channel,
        only_hooks: bool = False,
    ) -> None:
        """With a `suspect`, it runs that one job and exits.

        With `only_hooks` it takes no job, and runs on_failure hooks until it is told to drain.
        """
        self.number, self.suspect, self.only_hooks = number, suspect, only_hooks
        self.concurrency = 1 if suspect else settings.concurrency
        self.ready = False
        self.retry_delays: dict[str, float] = {}
        self.load_error = self.startup_error = ""
        self.failures: dict[str, Failure] = {}  # by token: those whose hooks it has yet to finish
        self.has_run_hooks = False
        self.slow_to_load = False  # it was killed at --load-timeout
        self.drain_reason = "it only runs hooks" if only_hooks else ""  # why it takes no more jobs
        self.exit_reason = ""
        self.killed = False
        self.killed_for: HealthFinding | None = None  # None if its jobs were not to blame
        self.out_of_memory = False  # the kernel killed it for that
        self.started_at, self.ended_at = time.monotonic(), 0.0
        self.settled = threading.Event()  # it has ended, and its jobs have been dealt with
        self._on_report, self._on_change, self._metrics = on_report, on_change, metrics
        self._draining_since: float | None = None
        self._exiting_since: float | None = None
        self._exit_timeout = _EXIT_TIMEOUT
        self._sending = threading.Lock()

        memory = slots.allocate(self.concurrency)
        self.slots = slots.Slots(memory, self.concurrency)
        config_in, self._config_pipe = os.pipe()
        self._reports, self._reports_out = os.pipe()
        lifeline_in, self._lifeline = os.pipe()
        failures_in, self._failures = os.pipe()
        descriptors = memory, self._reports_out, lifeline_in, failures_in
        self._process = subprocess.Popen(
            # -P keeps a user's queue.py or email.py from shadowing the standard library.
            [sys.executable, "-P", "-u", "-m", "qwp.runtime.executor.main", str(config_in)],
            stdin=subprocess.DEVNULL,
            pass_fds=(config_in, *descriptors, *metrics.pass_fds),
            start_new_session=True,  # so that a timeout can kill its children with it
        )
        self.pid = self._process.pid
        worker, name = identity
        config = ExecutorConfig(
            settings, worker, name, number, *descriptors, suspect, metrics.descriptor
        )
        send(self._config_pipe, config)
        for descriptor in config_in, memory, lifeline_in, failures_in:
            os.close(descriptor)
        self._reader = threading.Thread(target=self._read_reports, daemon=True)
        self._reader.start()

    @property
    def role(self) -> Role:
        if self.suspect:
            return "exclusive" if self.suspect.owner.exclusive else "isolated"
        return "draining" if self.drain_reason else "taking"

    @property
    def occupancy(self) -> Occupancy:
        shared = self.slots.shared
        return Occupancy(
            self.role, self.ready, int(shared[slots.LIMIT]), int(shared[slots.CLAIMED])
        )

    @property
    def waits_for_a_slot(self) -> bool:
        """It is ready for its suspect, but the worker's other jobs have every slot."""
        idle = Occupancy("isolated", ready=True, limit=0, claimed=0)
        return self.occupancy == idle and not self.drain_reason

    @property
    def takes_failures(self) -> bool:
        serving = self._draining_since is None if self.only_hooks else self.role == "taking"
        has_room = len(self.failures) < self.concurrency
        return self.ready and serving and has_room and not self.exit_reason

    def send_failure(self, failure: Failure) -> None:
        """From a thread: a large job fills the pipe, and a frozen executor does not empty it."""

        def write(descriptor: int) -> None:
            with self._sending, contextlib.suppress(BrokenPipeError):
                send(descriptor, failure)
            os.close(descriptor)

        self.failures[failure.token] = failure
        threading.Thread(target=write, args=[os.dup(self._failures)], daemon=True).start()

    def mark_worker_stopping(self) -> None:
        self.slots.shared[slots.STOPPING] = 1

    def allow(self, limit: int, output_blocked: bool) -> None:
        self.slots.shared[slots.LIMIT] = limit
        self.slots.shared[slots.OUTPUT_BLOCKED] = output_blocked

    def recall(self) -> None:
        self.slots.shared[slots.RECALLS] += 1

    def drain(self, reason: str) -> None:
        """Tell it to finish its jobs and exit."""
        self.drain_reason = self.drain_reason or reason
        if self._draining_since is None:
            self._draining_since = time.monotonic()
            os.close(self._config_pipe)

    def kill(self, cause: HealthFinding | None = None) -> None:
        if not self.ended_at and not self.killed:
            self.killed, self.killed_for = True, cause
            self.drain("it was killed")
            self._kill_group()

    def examine(self, now: float, shutting_down: bool, log_is_slow: bool) -> HealthFinding | None:
        if not self.ready or self.exit_reason:
            since = self._exiting_since or self._draining_since
            late = since is not None and now - since > self._exit_timeout
            return HealthFinding("it is slow to exit", kill=True) if late else None
        shared = self.slots.shared
        vitals = Vitals(
            self.slots.running(),
            self.concurrency,
            shared[slots.PULSE],
            shared[slots.LOOP_BLOCKED_SINCE],
            0.0 if log_is_slow else shared[slots.STUCK_FOR],
            self.slots.last_unsettled_finish(),
        )
        finding = examine(vitals, now, shutting_down)
        # It may be just starting a job that is not in its slot yet, so drain it before a kill.
        return finding._replace(kill=False) if finding and not self._draining_since else finding

    def mark_ended(self, wait_status: int, oom_kills: OomKills) -> None:
        self._process.returncode = os.waitstatus_to_exitcode(wait_status)
        if self._process.returncode == -signal.SIGKILL and not self.killed:
            self.out_of_memory = oom_kills.claim(time.monotonic())
        self._kill_group()  # whatever its handlers left running
        self.drain("it has ended")
        os.close(self._lifeline)
        os.close(self._failures)
        self._metrics.close()
        # A daemon that a handler forked may keep the pipe open for ever, so mark its end ourselves.
        os.write(self._reports_out, _END_OF_REPORTS)
        os.close(self._reports_out)
        self._reader.join(1)
        self.ended_at = time.monotonic()

    def ending(self) -> Ending:
        return Ending(
            at=self.ended_at,
            running={slot.token: slot for slot in self.slots.running()},
            retry_delays=self.retry_delays,
            isolated=self.suspect is not None,
            concurrency=self.concurrency,
            crash=self.cause_of_death if self.crashed else "",
            killed_for=self.killed_for,
        )

    @property
    def crashed(self) -> bool:
        return not self.exit_reason and not self.killed

    @property
    def cause_of_death(self) -> str:
        code = self._process.returncode
        if code >= 0:
            return f"exited with status {code}"
        name = next((known.name for known in signal.Signals if known == -code), "a signal")
        why = ": out of memory" if self.out_of_memory else ""
        return f"was killed by {name} (signal {-code}){why}"

    def _kill_group(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)

    def _read_reports(self) -> None:
        unread, reader = b"", ChunkReader()
        while not unread.endswith(_END_OF_REPORTS) and (chunk := reader.read(self._reports)):
            lines, _, unread = (unread + chunk).rpartition(b"\n")
            for report in read_reports(lines):
                self._handle_report(report)
            if len(chunk) < CHUNK_BYTES // 2 and not unread:
                time.sleep(_READ_PAUSE)
        os.close(self._reports)

    def _handle_report(self, report: Report) -> None:
        self._on_report(report)
        if report.handlers:
            self.ready, self.retry_delays = True, report.handlers
            if "shutdown" in report.hooks:
                self._exit_timeout = _SHUTDOWN_HOOKS_TIMEOUT
        elif report.failures:
            self.failures.update({failure.token: failure for failure in report.failures})
            return
        elif token := report.hook_ended:
            self.failures[token] = after_hook(self.failures[token])
            return
        elif report.failure_done:
            self.failures.pop(report.failure_done, None)
            self.has_run_hooks = True
        elif report.drain_reason:
            self.drain_reason = self.drain_reason or report.drain_reason
        elif report.exit_reason:
            self.exit_reason, self._exiting_since = report.exit_reason, time.monotonic()
        elif report.load_error or report.startup_error:
            self.load_error, self.startup_error = report.load_error, report.startup_error
            self._exiting_since = time.monotonic()
        else:
            return
        self._on_change()


def without_executor(suspects: Sequence[Held], executors: Iterable[ExecutorProcess]) -> list[Held]:
    given = {executor.suspect for executor in executors}
    return [suspect for suspect in suspects if suspect not in given]
