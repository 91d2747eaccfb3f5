"""What a job's record says, and how a running job adds to it. Pure."""

import math
from datetime import timedelta
from typing import Any, Literal, NamedTuple

import msgspec

from qwp.errors import InvalidJobError

MAX_KEEP = 366 * 86400
DEFAULT_BATCH_KEEP = 86400
MAX_MESSAGE = 1000  # characters

State = Literal["pending", "running", "succeeded", "failed", "cancelled", "unknown"]
# What a cancel found: a job that now never starts, one that is told to stop, an ending, no record.
Cancellation = Literal["waiting", "running", "too_late", "unknown"]

BATCH_COUNTS = "total", "succeeded", "failed", "cancelled", "unknown"


class Status(msgspec.Struct, frozen=True, kw_only=True):
    """How a job or a batch is doing. Without a record it is `unknown`, and has not `ended`."""

    id: str
    state: State = "unknown"
    ended: bool = False
    progress: float = 0.0  # from 0 to 1; of a batch, the share of its members that have ended
    message: str = ""
    result: Any = None
    error: str | None = None  # of the latest attempt that failed, until one succeeds
    attempts: int = 0  # with the one that is running
    # A batch's members:
    total: int = 0
    succeeded: int = 0
    failed: int = 0
    cancelled: int = 0
    unknown: int = 0


class Record(NamedTuple):
    """A status, with what the commands and integrations need beside it. Times are Unix seconds."""

    status: Status
    queue: str
    job: str
    is_batch: bool
    batch_id: str | None  # of a member
    then: tuple[str, str] | None  # the queue and name of a batch's `then` job
    cancel_requested: bool
    pushed_at: float | None  # for a bare LPUSH, when it first started
    started_at: float | None  # of the latest run
    ended_at: float | None
    worker: str | None  # the id of the latest run's
    expires_in: float | None
    details: str | None  # an integration's own text, from the push
    notes: str | None  # likewise, from a run
    token: str = ""  # the latest run's, under which it may write to the record


class BatchPart(msgspec.Struct, omit_defaults=True):
    """Where the jobs of one push belong in their batch. The first part brings the `then` job."""

    id: str
    total: int
    first: int  # the number of the first member
    then_queue: str | None = None
    then_job: str | None = None


class NewRecords(msgspec.Struct, omit_defaults=True):
    """What the records of one push have in common."""

    job: str
    keep: str  # seconds
    details: str | None = None
    batch: BatchPart | None = None


class Tracker(msgspec.Struct, gc=False):
    """Between a running job and its record. A job only sets fields here, which costs no I/O."""

    update: tuple[float, str] | None = None  # its latest progress
    notes: str | None = None
    cancelled: bool = False
    noticed: bool = False  # the job has seen that, so it may have stopped short

    def as_fields(self) -> list[str]:
        """Names and values by turns."""
        fields = [] if self.notes is None else ["notes", self.notes]
        if update := self.update:
            message = update[1][:MAX_MESSAGE].encode(errors="backslashreplace").decode()
            fields += "progress", f"{min(update[0], 1):.6g}", "message", message
        return fields


def recording(job: str, keep_result: object) -> tuple[int | None, NewRecords | None]:
    """`keep_result` as it is written in a job, and the records that it asks for."""
    if keep_result is None:
        return None, None
    seconds = keep_result.total_seconds() if isinstance(keep_result, timedelta) else keep_result
    if isinstance(seconds, int | float) and type(seconds) is not bool and 0 <= seconds <= MAX_KEEP:
        keep = math.ceil(seconds)
        return keep, NewRecords(job, str(keep)) if keep else None
    raise InvalidJobError(
        f"keep_result is a number of seconds, from 0 to {MAX_KEEP} (a year), not {keep_result!r}"
    )


def ended_batch(field: object) -> Status | None:
    """The `batch` field of a `then` job. A producer may use that name for something else."""
    if not (type(field) is dict and field.keys() >= {"id", "state", *BATCH_COUNTS}):
        return None
    try:
        return msgspec.convert(field | {"ended": True, "progress": 1.0}, Status)
    except msgspec.ValidationError:
        return None
