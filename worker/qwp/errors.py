"""The errors that we raise, and the two that handlers raise to steer a retry."""

import math
import traceback
from typing import Any

# What asyncio says of a client or a lock that belongs to another event loop than the running one.
_WRONG_LOOP = (
    "attached to a different loop",
    "bound to a different event loop",
    "Event loop is closed",
    "no running event loop",
)
_CAUSES_NAMED = 5


class QueueError(RuntimeError):
    """The base of our errors. Its message is one line, fit to show to a user."""


class SettingError(QueueError):
    """A flag or variable has a value that it does not accept."""


class QueueDisabledError(QueueError):
    """A push was refused because QUEUE_ENABLED is 0."""


class InvalidJobError(QueueError, ValueError):
    """A job cannot be written, or read, as the queue's JSON."""


class InvalidScheduleError(QueueError, ValueError):
    """A schedule has a bad expression, time zone, queue, job or payload."""


class HandlerLoadError(QueueError):
    """The handlers could not be loaded."""


class JobTimeoutError(QueueError, TimeoutError):
    """Given to on_failure: the job ran past its timeout."""


class JobCrashedError(QueueError):
    """Given to on_failure: the job's process died, or had to be killed, while it ran."""


class RedisError(QueueError):
    """Redis refused a command or could not be reached."""


class RedisUnavailableError(RedisError):
    """No primary answered. The command may or may not have run."""


class RedisFullError(RedisError):
    """Redis refused a write because it has reached `maxmemory`."""


class RedisAuthError(RedisError):
    """Redis refused our credentials."""


class PermanentError(Exception):
    """Raise from a handler to fail the job now, whatever attempts it has left."""


class Retry(Exception):
    """Raise from a handler to run the job again in `after` seconds, spending no attempt.

    With `payload`, the next run gets that in place of this run's.
    """

    payload: Any = None

    def __init__(self, after: float = 0, payload: Any = None) -> None:
        if not 0 <= after < math.inf:
            raise ValueError(f"Retry(after=...) takes seconds, 0 or more, not {after!r}")
        super().__init__(f"retry in {after} s")
        self.after = float(after)
        self.payload = payload


def leaves(error: BaseException) -> list[BaseException]:
    """The errors in a group, such as a TaskGroup raises, at any depth; or the error itself."""
    if isinstance(error, BaseExceptionGroup):
        return [leaf for each in error.exceptions for leaf in leaves(each)]
    return [error]


def summarize(error: BaseException) -> str:
    """An error's type and message. A group's own message names no cause, so its errors' follow."""
    # Unlike str(), this survives an error whose __str__ raises.
    message = str(traceback.TracebackException(type(error), error, None, limit=0, compact=True))
    summary = f"{type(error).__name__}: {message}".removesuffix(": ")
    if isinstance(error, BaseExceptionGroup):
        return f"{summary}: {'; '.join(map(summarize, leaves(error)[:_CAUSES_NAMED]))}"
    if any(words in message for words in _WRONG_LOOP):
        return f"{summary}; open async clients and pools in an `async def` @qwp.on_startup hook"
    return summary
