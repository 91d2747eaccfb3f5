"""Running a command as a person does, on a pseudo-terminal."""

import contextlib
import os
import pty
import signal
import subprocess

from tests.support.worker import QWP, clean_environment


class PseudoTerminal:
    def __init__(self, redis_url, *arguments):
        self._terminal, process_end = pty.openpty()
        self.shown = ""
        self.process = subprocess.Popen(
            [QWP, *arguments],
            env=clean_environment(QUEUE_REDIS_URL=redis_url),
            stdin=process_end,
            stdout=process_end,
            stderr=process_end,
            # Tests that run in the background ignore Ctrl-C, and the command would inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        os.close(process_end)

    def wait_for(self, text):
        while text not in self.shown:
            assert self._read(), self.shown

    def finish(self, typed=""):
        """Returns the exit code and all that was shown."""
        os.write(self._terminal, typed.encode())
        while self._read():
            pass
        os.close(self._terminal)
        return self.process.wait(60), self.shown

    def _read(self):
        chunk = b""
        with contextlib.suppress(OSError):  # how Linux says that the other end has closed
            chunk = os.read(self._terminal, 4096)
        self.shown += chunk.decode()
        return chunk
