"""Schedules, and which of them are in force. Pure: no Redis, and the caller passes in the time."""

from qwp.schedules.schedule import MAX_SCHEDULES, Schedule, check_together

__all__ = ["MAX_SCHEDULES", "Schedule", "check_together"]
