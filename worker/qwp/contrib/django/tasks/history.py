"""A task's runs and errors, which its record keeps as `notes`. Pure.

A task notes what it raises. It cannot note a timeout or a crash, so those are read off the record.
"""

import asyncio
from typing import NamedTuple

import msgspec

from qwp import reasons
from qwp.records import Record, Status

KEPT = 20  # the latest errors, and the latest workers' ids


class Error(NamedTuple):
    class_path: str
    traceback: str

    @classmethod
    def of(cls, kind: type[BaseException], traceback: str) -> "Error":
        return cls(f"{kind.__module__}.{kind.__qualname__}", traceback)

    @classmethod
    def without_frames(cls, kind: type[BaseException], message: str) -> "Error":
        return cls.of(kind, f"{kind.__module__}.{kind.__qualname__}: {message}\n")

    @classmethod
    def from_reason(cls, reason: str) -> "Error":
        return cls.without_frames(reasons.error_class(reason), reason)


CANCELLED = Error.without_frames(asyncio.CancelledError, "the task was cancelled")


class History(msgspec.Struct, omit_defaults=True):
    runs: int = 0
    workers: list[str] = []
    first_started_at: float | None = None
    last_started_at: float | None = None
    errors: list[Error] = []
    # By the record's count of attempts, which leaves out a run that has spent none:
    attempt: int = 0  # the latest run's
    explained: int = 0  # the last one whose error is listed
    reason: str = ""  # that error, as the record words it

    @classmethod
    def of(cls, record: Record) -> "History":
        """The notes, and the failure that the record has seen since they were written."""
        history = msgspec.json.decode(record.notes, type=cls) if record.notes else cls()
        status = record.status
        if status.error and history._lacks_error_of(status):
            history.add_failure(Error.from_reason(status.error), status.error)
        if status.state == "cancelled":
            history.errors.append(CANCELLED)
        return history

    @property
    def worker_ids(self) -> list[str]:
        """One for each run, because Django counts attempts by them."""
        return [""] * (self.runs - len(self.workers)) + self.workers

    def add_run(self, worker: str, started_at: float, attempt: int) -> None:
        self.runs, self.workers = self.runs + 1, [*self.workers, worker][-KEPT:]
        self.first_started_at = self.first_started_at or started_at
        self.last_started_at, self.attempt, self.explained = started_at, attempt, attempt - 1

    def add_failure(self, error: Error, reason: str) -> None:
        self.errors = [*self.errors, error][-KEPT:]
        self.explained, self.reason = self.attempt, reason

    def add_failure_before_requeue(self, record: Record, reason: str) -> None:
        """A record that is opened again, from `failed`, has a new `pushed_at` and no error."""
        requeued = (record.pushed_at or 0) > (self.last_started_at or float("inf"))
        if requeued and self.explained < self.attempt:
            self.add_failure(Error.from_reason(reason), reason)

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()

    def _lacks_error_of(self, status: Status) -> bool:
        if status.state == "succeeded":
            return False
        failed_attempts = status.attempts - (status.state not in ("pending", "failed"))
        # The same words twice are two timeouts. Other words at the end may be a trim or a delete.
        return failed_attempts > self.explained or (status.ended and status.error != self.reason)
