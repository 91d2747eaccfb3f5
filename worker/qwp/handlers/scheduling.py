"""Declaring schedules beside the handlers. Nothing reaches Redis until a worker has loaded them."""

from typing import Any

from qwp.errors import HandlerLoadError, InvalidScheduleError
from qwp.schedules import Schedule, check_together

_declared: list[Schedule] = []


def schedule(
    cron: str, queue: str, job: str, payload: Any = None, *, timezone: str = "UTC"
) -> None:
    """Have the workers queue `job` whenever the cron expression fires in `timezone`.

    Call it where the handlers are declared. Raises ValueError if an argument is bad.
    """
    _declared.append(Schedule.parse(cron, queue, job, payload, timezone))


def collect_schedules() -> tuple[Schedule, ...]:
    try:
        return check_together(_declared)
    except InvalidScheduleError as error:
        raise HandlerLoadError(str(error)) from None
