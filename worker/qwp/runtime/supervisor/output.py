"""The supervisor's log stream, which never blocks, and whether the worker's output is read."""

import contextlib
import io
import logging
import os
import select
import sys
import threading
import time
from queue import Full, Queue

log = logging.getLogger("qwp")

_STDOUT, _STDERR = 1, 2
_MAX_WAITING_LINES = 10_000
_PROBE_AFTER = 1.0
_BLOCKED_AFTER = 15.0


class Output(io.TextIOBase):
    """A thread writes the lines to stderr. If too many are waiting, new ones are dropped."""

    def __init__(self, job_timeout: float) -> None:
        self._lines: Queue[str] = Queue(_MAX_WAITING_LINES)
        now = time.monotonic()
        streams = [stream.fileno() for stream in (sys.stderr, sys.stdout) if stream]
        if len(streams) == 2 and os.path.sameopenfile(*streams):
            streams.pop()
        self._moved_at = dict.fromkeys(streams, now)  # descriptor -> when it last took any bytes
        # We write nothing to stdout, so we cannot tell a slow reader from none: it is full for
        # both. It counts as blocked only once any job that writes to it should have ended.
        self._patience = {_STDOUT: job_timeout + _BLOCKED_AFTER, _STDERR: _BLOCKED_AFTER}
        self._job_ended_at = now
        self.full_at = -_BLOCKED_AFTER  # when stderr was last seen to be full
        self.stalled_for = self.stderr_stalled_for = 0.0
        self.blocked = False
        threading.Thread(target=self._write_lines, name="log", daemon=True).start()

    def write(self, line: str) -> int:
        with contextlib.suppress(Full):
            self._lines.put_nowait(line)
        return len(line)

    def check(self, now: float) -> None:
        writable = select.select([], list(self._moved_at), [], 0)[1]
        self._moved_at.update(dict.fromkeys(writable, now))
        if _STDERR in self._moved_at and _STDERR not in writable:
            self.full_at = now
            # If this line gets through, the reader is only slow.
            if now - self._moved_at[_STDERR] > _PROBE_AFTER and not self._lines.unfinished_tasks:
                log.warning("stderr is full: whatever reads it is not keeping up")
        stalled = {stream: now - moved_at for stream, moved_at in self._moved_at.items()}
        self.stalled_for = max(stalled.values(), default=0.0)
        self.stderr_stalled_for = stalled.get(_STDERR, 0.0)
        if _STDOUT in stalled:
            stalled[_STDOUT] = min(stalled[_STDOUT], now - self._job_ended_at)
        self.blocked = any(stalled[stream] > self._patience[stream] for stream in stalled)

    def note_progress(self) -> None:
        """A job has ended, so stdout is not holding every job up."""
        self._job_ended_at = time.monotonic()

    def wait_until_written(self, timeout: float) -> None:
        with self._lines.all_tasks_done:
            self._lines.all_tasks_done.wait_for(lambda: not self._lines.unfinished_tasks, timeout)

    def _write_lines(self) -> None:
        # Not through sys.stderr, whose lock a blocked write would hold when Python exits.
        while True:
            data = self._lines.get().encode(errors="backslashreplace")
            with contextlib.suppress(OSError):
                while data and _STDERR in self._moved_at:
                    data = data[os.write(_STDERR, data) :]
                    self._moved_at[_STDERR] = time.monotonic()
            self._lines.task_done()
