import contextlib
import os
import subprocess
import sys
from pathlib import Path

import psutil

from tests.support.wait import wait_until

QWP = str(Path(sys.executable).with_name("qwp"))


def clean_environment(**variables):
    """This process's variables, less the developer's own queue settings."""
    return {k: v for k, v in os.environ.items() if not k.startswith("QUEUE_")} | variables


class Worker:
    """A real `qwp worker`, in a process group of its own."""

    def __init__(self, flags, environment, log_file, stdout=None, stderr=None):
        self.log_file = log_file
        with log_file.open("wb") as log:
            self.process = subprocess.Popen(
                [QWP, "worker", *flags],
                env=environment,
                cwd=log_file.parent,
                stdout=stdout or log,
                stderr=stderr or log,
                start_new_session=True,
            )
        self.pid = self.process.pid

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    def executors(self):
        return psutil.Process(self.pid).children()

    def wait_ready(self):
        wait_until(lambda: "worker ready" in self.log or self.process.poll() is not None)
        assert "worker ready" in self.log, self.log
        return self

    def wait(self, timeout=60):
        return self.process.wait(timeout)

    def stop(self):
        """Drain, and return the exit code."""
        self.process.terminate()
        return self.wait()

    def signal_all(self, number):
        """Signal the supervisor and every process under it, as systemd does."""
        supervisor = psutil.Process(self.pid)
        for process in [supervisor, *supervisor.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def kill(self):
        self.process.kill()
        self.process.wait()
