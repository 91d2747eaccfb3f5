"""The words in which a job's `last_error`, and its record, say why an attempt failed. Pure.

Only these words are stored, and workers of several releases read them, so keep how they begin.
"""

import traceback

from qwp.errors import JobCrashedError, JobTimeoutError, QueueError

_MAX_REASON = 2000
_MAX_TRACEBACK = 8000
_TIMED_OUT = "timed out after"
_CRASHED = "crashed: its process"
_KILLED = "its process was killed"
_WORKER_DIED = "its worker died while it ran"

KILLED_WHILE_HELD_UP = f"{_KILLED} while it was held up"
WORKER_VANISHED = f"{_WORKER_DIED}, as when the container runs out of memory"


def timed_out(seconds: float) -> str:
    return f"{_TIMED_OUT} {round(seconds, 3):g} s"


def crashed(what_happened: str) -> str:
    return f"{_CRASHED} {what_happened}"


def killed(problem: str) -> str:
    return f"{_KILLED}: {problem}"


def worker_died(cause: str) -> str:
    return f"{_WORKER_DIED}: {cause}"


def error_class(reason: str) -> type[QueueError]:
    """The error that stands for a failure which the handler did not raise."""
    if reason.startswith(_TIMED_OUT):
        return JobTimeoutError
    return JobCrashedError if reason.startswith((_CRASHED, _KILLED, _WORKER_DIED)) else QueueError


def clipped(reason: str) -> str:
    return _clip(reason, _MAX_REASON)


def traceback_of(error: BaseException) -> str:
    return _clip("".join(traceback.format_exception(error)), _MAX_TRACEBACK)


def _clip(text: str, length: int) -> str:
    """Shorten text by cutting out its middle, and escape what JSON cannot carry."""
    if len(text) > length:
        text = f"{text[: length // 2]} [...] {text[-length // 2 :]}"
    return text.encode(errors="backslashreplace").decode()
