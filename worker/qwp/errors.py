"""The errors that we raise, and the two that handlers raise to steer a retry."""

import math


class QueueError(RuntimeError):
    """The base of our errors. Its message is one line, fit to show to a user."""


class SettingError(QueueError):
    """A flag or variable has a value that it does not accept."""


class QueueDisabledError(QueueError):
    """A push was refused because QUEUE_ENABLED is 0."""


class InvalidJobError(QueueError, ValueError):
    """A job cannot be written, or read, as the queue's JSON."""


class HandlerLoadError(QueueError):
    """The handlers could not be loaded."""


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
    """Raise from a handler to run the job again in `after` seconds, spending no attempt."""

    def __init__(self, after: float = 0) -> None:
        if not 0 <= after < math.inf:
            raise ValueError(f"Retry(after=...) takes seconds, 0 or more, not {after!r}")
        super().__init__(f"retry in {after} s")
        self.after = float(after)
