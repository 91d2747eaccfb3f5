"""Warnings about a lasting trouble, repeated now and then instead of at every try."""

import logging
import time

log = logging.getLogger("qwp")

_EVERY = 30.0
_said: dict[str, float] = {}


def nag(subject: str, trouble: object) -> None:
    now = time.monotonic()
    if subject not in _said or now - _said[subject] >= _EVERY:
        _said[subject] = now
        log.warning("%s: %s", subject, trouble)


def nag_about_queues(problems: dict[str, str]) -> None:
    for queue, problem in problems.items():
        nag(f"cannot use queue {queue}", problem)
