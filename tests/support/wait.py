import contextlib
import itertools
import os
import random
import socket
import time

# Each pytest-xdist process has its own share of the ports, so that two never pick the same one.
_share = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
_candidates = range(17000 + _share, 32000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1)))
_ports = itertools.cycle(random.SystemRandom().sample(_candidates, len(_candidates)))


def wait_until(condition, timeout=60, what=None, interval=0.02):
    """Return the first true value of `condition()`, or fail the test."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what or condition}"
        time.sleep(interval)
    return value


def free_port():
    """A port below the ephemeral range, so that no outgoing connection takes it meanwhile."""
    for port in _ports:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
