"""For users' tests: see what code pushes and asks, and run a handler, all without Redis."""

from qwp.testing.application import started
from qwp.testing.handlers import run_handler
from qwp.testing.pushes import Push, capture_pushes
from qwp.testing.statuses import given_statuses

__all__ = ["Push", "capture_pushes", "given_statuses", "run_handler", "started"]
