"""A container's process 1 must stop for a SIGTERM that comes while it is still importing."""

import signal
import subprocess
import sys

SCRIPT = """
import os, signal
from qwp.signals import accept_sigterm

class Garbage:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

os.getpid = lambda: 1
accept_sigterm()
Garbage()
"""


def test_a_sigterm_during_a_finalizer_is_not_lost():
    assert subprocess.run([sys.executable, "-c", SCRIPT]).returncode == 128 + signal.SIGTERM
