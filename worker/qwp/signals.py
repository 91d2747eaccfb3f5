"""Stopping on SIGTERM as a container's process 1, which ignores signals it has no handler for."""

import os
import signal
import sys


def accept_sigterm() -> None:
    """Our images block SIGTERM while Python starts, so that it is not lost. Let it arrive now."""
    if sys.platform == "win32":  # it has no signal masks
        return
    if os.getpid() == 1:
        # End at once, as any other process would. Python ignores sys.exit() if the signal comes
        # during a finalizer, and imports run many of those.
        signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
