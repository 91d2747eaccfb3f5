"""One executor process, as the supervisor sees it: start, drain, time out and kill."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable

from qwp.config.settings import Settings
from qwp.runtime.ipc import slots
from qwp.runtime.ipc.messages import ExecutorConfig, Report, read_reports, send
from qwp.runtime.ipc.slots import BusySlot

_READ_BYTES = 2**16
# Pausing between reads saves a wake-up for each job. The pause must stay short: with 0.02 s, the
# pipe would fill at 25,000 jobs a second.
_READ_PAUSE = 0.004
_EXIT_TIMEOUT = 5.0  # for exit hooks and users' threads, or for an import that has yet to end
_SETTLE_TIMEOUT = 25.0  # for a finished job's result to reach Redis


class ExecutorProcess:
    def __init__(
        self,
        settings: Settings,
        identity: tuple[str, str],
        number: int,
        on_report: Callable[[Report], None],
        on_change: Callable[[], None],
    ) -> None:
        self.number = number
        self.ready = False
        self.retry_delays: dict[str, float] = {}
        self.load_error = ""
        self.exit_reason = ""
        self.killed = False
        self.timed_out: list[BusySlot] = []
        self.ended_at = 0.0
        self.settled = threading.Event()  # it has ended, and its jobs have been dealt with
        self._on_report, self._on_change = on_report, on_change
        self._draining_since: float | None = None
        self._exiting_since: float | None = None

        memory = slots.allocate(settings.concurrency)
        self.slots = slots.Slots(memory, settings.concurrency)
        config_in, self._config_pipe = os.pipe()
        self._reports, reports_out = os.pipe()
        lifeline_in, self._lifeline = os.pipe()
        inherited = config_in, memory, reports_out, lifeline_in
        self._process = subprocess.Popen(
            # -P keeps a user's queue.py or email.py from shadowing the standard library.
            [sys.executable, "-P", "-u", "-m", "qwp.runtime.executor.main", str(config_in)],
            stdin=subprocess.DEVNULL,
            pass_fds=inherited,
            start_new_session=True,  # so that a timeout can kill its children with it
        )
        self.pid = self._process.pid
        send(
            self._config_pipe,
            ExecutorConfig(settings, *identity, number, memory, reports_out, lifeline_in),
        )
        for descriptor in inherited:
            os.close(descriptor)
        self._reader = threading.Thread(target=self._read_reports, daemon=True)
        self._reader.start()

    def drain(self) -> None:
        """Tell it to finish its jobs and exit."""
        if self._draining_since is None:
            self._draining_since = time.monotonic()
            os.close(self._config_pipe)

    def kill(self) -> None:
        if not self.ended_at:
            self.killed = True
            self._kill_group()

    def enforce_timeouts(self, now: float, shutting_down: bool) -> None:
        """Kill the process if a job is overdue, but let its other jobs finish first."""
        running = [slot for slot in self.slots.running() if slot.token or slot.deadline <= now]
        overdue = [slot for slot in running if slot.deadline <= now]
        finished = self.slots.last_unsettled_finish()
        settling = finished is not None and now - finished < _SETTLE_TIMEOUT
        if self.killed:
            return
        if self._draining_since is None and overdue:
            # It may have just reserved a job that is not in its slot yet, so kill on a later call.
            self.drain()
        elif len(running) > len(overdue) or settling:
            return
        elif overdue:
            self.timed_out = overdue
            self.kill()
        elif (shutting_down and finished is not None) or self._slow_to_exit(now):
            self.kill()

    def _slow_to_exit(self, now: float) -> bool:
        since = self._exiting_since if self.ready else self._draining_since
        return since is not None and now - since > _EXIT_TIMEOUT

    def mark_ended(self, wait_status: int) -> None:
        self._process.returncode = os.waitstatus_to_exitcode(wait_status)
        self._kill_group()  # whatever its handlers left running
        self.drain()
        os.close(self._lifeline)
        self._reader.join(1)  # limited: a child that left the group may hold the pipe open
        self.ended_at = time.monotonic()

    @property
    def crashed(self) -> bool:
        return not self.exit_reason and not self.killed

    @property
    def cause_of_death(self) -> str:
        code = self._process.returncode
        if code >= 0:
            return f"exited with status {code}"
        name = next((known.name for known in signal.Signals if known == -code), "a signal")
        return f"was killed by {name} (signal {-code})"

    def _kill_group(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)

    def _read_reports(self) -> None:
        unread = b""
        while chunk := os.read(self._reports, _READ_BYTES):
            lines, _, unread = (unread + chunk).rpartition(b"\n")
            for report in read_reports(lines):
                self._handle_report(report)
            if len(chunk) < _READ_BYTES // 2:
                time.sleep(_READ_PAUSE)
        os.close(self._reports)
        self._on_change()

    def _handle_report(self, report: Report) -> None:
        self._on_report(report)
        if report.handlers:
            self.ready, self.retry_delays = True, report.handlers
            self._on_change()
        elif report.exit_reason:
            self.exit_reason, self._exiting_since = report.exit_reason, time.monotonic()
        elif report.load_error:
            self.load_error, self._exiting_since = report.load_error, time.monotonic()
