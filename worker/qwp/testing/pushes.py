"""Collecting what code pushes, in place of sending it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal
from unittest import mock

from qwp import job as jobs
from qwp.producer import Producer
from qwp.records import NewRecords


@dataclass(frozen=True)
class Push:
    """One pushed job. Its payload is what a handler would get: it has been through JSON."""

    queue: str
    job: str
    payload: Any
    max_attempts: int = jobs.DEFAULT_MAX_ATTEMPTS
    delay_seconds: float = 0
    unique_key: str | None = None
    headers: dict[str, str] = field(default_factory=dict, hash=False)
    keep_result: int | None = None
    batch_role: Literal["member", "then"] | None = None


@contextmanager
def capture_pushes() -> Iterator[list[Push]]:
    """Collect the pushes of every client in this process, in order, in place of sending them.

    A push that the real client would refuse is still refused.
    """
    pushes: list[Push] = []

    def note(queue: str, data: bytes, delay: float, key: str | None, role: Any) -> None:
        job = jobs.decode(data, queue)
        options = job.max_attempts, delay, key, job.headers, job.raw.get("keep_result"), role
        pushes.append(Push(queue, job.job, job.payload, *options))

    then_jobs: dict[str, tuple[str, bytes]] = {}  # by batch: it comes with the first members

    def send(
        _: Producer,
        queue: str,
        batch: list[bytes],
        delay: float,
        unique_key: str | None,
        records: NewRecords | None = None,
        then_body: bytes | None = None,
    ) -> str:
        part = records.batch if records else None
        for data in batch:
            note(queue, data, delay, unique_key, "member" if part else None)
        if part and part.then_queue and then_body:
            then_jobs[part.id] = part.then_queue, then_body
        if part and part.id in then_jobs and part.first + len(batch) == part.total:
            note(*then_jobs.pop(part.id), 0, None, "then")
        return ""

    with mock.patch.object(Producer, "send", send):
        yield pushes
