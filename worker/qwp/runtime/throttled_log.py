"""Warnings about a lasting problem, logged every 30 seconds instead of at every try."""

import logging
import time

log = logging.getLogger("qwp")

_REPEAT_AFTER = 30.0
_last_logged_at: dict[str, float] = {}


def warn_throttled(subject: str, problem: object) -> None:
    now = time.monotonic()
    if subject not in _last_logged_at or now - _last_logged_at[subject] >= _REPEAT_AFTER:
        _last_logged_at[subject] = now
        log.warning("%s: %s", subject, problem)


def warn_about_queues(problems: dict[str, str]) -> None:
    for queue, problem in problems.items():
        warn_throttled(f"cannot use queue {queue}", problem)
