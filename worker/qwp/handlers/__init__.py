"""Declaring handlers and schedules, and loading them from a module or a file."""

from qwp.handlers.declaration import Handler, describe, handler
from qwp.handlers.loading import load_handlers
from qwp.handlers.scheduling import schedule

__all__ = ["Handler", "describe", "handler", "load_handlers", "schedule"]
