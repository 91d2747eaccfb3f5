"""Pushing jobs, following them, and reading the queue's counters."""

import asyncio
import contextlib
import math
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from datetime import timedelta
from typing import Any, Self

from qwp import batches
from qwp import job as jobs
from qwp.config.settings import load_for_producer
from qwp.errors import InvalidJobError, QueueError, RedisError
from qwp.payloads import is_model
from qwp.producer import Producer, id_as_text
from qwp.records import DEFAULT_BATCH_KEEP, Cancellation, Record, Status, recording

_JOBS_PER_CALL = 1000
_BYTES_PER_CALL = 4 * 2**20

JobId = str | int


class Client:
    """A producer. Safe to share between threads, and across a fork.

    Keywords are settings (`key_prefix="shop:"`); those not given come from the environment.
    Variables that concern only workers are ignored.
    """

    def __init__(self, url: str | None = None, **settings: object) -> None:
        self._producer = Producer(load_for_producer({"redis_url": url, **settings}))
        self._store = self._producer.store

    def push(
        self,
        queue: str,
        job: str,
        payload: Any = None,
        max_attempts: int = jobs.DEFAULT_MAX_ATTEMPTS,
        delay_seconds: float = 0,
        *,
        unique_key: str | None = None,
        headers: Mapping[str, str] | None = None,
        keep_result: float | timedelta | None = None,
    ) -> str:
        """Queue a job and return its id; or the id of the waiting job that has `unique_key`.

        With `keep_result` the job has a record, which lasts until so many seconds after its end.
        """
        self._producer.check(queue, delay_seconds, unique_key)
        keep, records = recording(job, keep_result)
        job_id, data = jobs.new(queue, job, payload, max_attempts, unique_key, headers, keep)
        return self._producer.send(queue, [data], delay_seconds, unique_key, records) or job_id

    def push_many(
        self,
        queue: str,
        job: str,
        payloads: Iterable[Any],
        max_attempts: int = jobs.DEFAULT_MAX_ATTEMPTS,
        delay_seconds: float = 0,
        *,
        headers: Mapping[str, str] | None = None,
        keep_result: float | timedelta | None = None,
    ) -> list[str]:
        """Queue a job for each payload and return their ids. If one is invalid, none is queued."""
        self._producer.check(queue, delay_seconds)
        if isinstance(payloads, dict) or is_model(payloads):
            raise InvalidJobError("push_many takes a list of payloads, not one payload")
        keep, records = recording(job, keep_result)
        new_jobs = [
            jobs.new(queue, job, one, max_attempts, None, headers, keep) for one in payloads
        ]
        sent = 0
        for part in _parts([data for _, data in new_jobs]):
            with _noting_partial_push(sent, f"the first {sent} jobs were queued"):
                self._producer.send(queue, part, delay_seconds, None, records)
            sent += len(part)
        return [job_id for job_id, _ in new_jobs]

    def push_batch(
        self,
        queue: str,
        job: str,
        payloads: Iterable[Any],
        max_attempts: int = jobs.DEFAULT_MAX_ATTEMPTS,
        delay_seconds: float = 0,
        *,
        then: Sequence[Any] | None = None,
        headers: Mapping[str, str] | None = None,
        keep_result: float | timedelta = DEFAULT_BATCH_KEEP,
    ) -> str:
        """Queue a job for each payload, and return the id of the batch that they make up.

        `then` is (queue, job) or (queue, job, payload): a job to queue once they have all ended.
        """
        self._producer.check(queue, delay_seconds)
        if isinstance(then, tuple | list) and then:
            self._producer.check(then[0], 0)
        batch = batches.new(queue, job, payloads, max_attempts, then, headers, keep_result)
        sent = 0
        for part in list(_parts(batch.members)) or [[]]:
            so_far = f"the first {sent} jobs of batch {batch.id} were queued"
            then_body = None if sent else batch.then_body
            with _noting_partial_push(sent, f"{so_far}; the rest will count as failed"):
                given_up = self._producer.send(
                    queue, part, delay_seconds, None, batch.records_from(sent), then_body
                )
            if given_up:
                raise QueueError(f"{so_far}, and the rest came too late: they count as failed")
            sent += len(part)
        return batch.id

    def status(self, job_id: JobId) -> Status:
        """How a job or a batch is doing. One that has no record is `unknown`."""
        job_id = id_as_text(job_id)
        return _status_in(self._store.records.read(job_id), job_id)

    def wait(self, job_id: JobId, timeout: float | None = 30) -> Status:
        """Its status once it has ended, or as it stands after `timeout` seconds: see `ended`."""
        return self._wait(id_as_text(job_id), _as_seconds(timeout), None)

    def cancel(self, job_id: JobId) -> Cancellation:
        """Cancel a job that has a record, or every member of a batch. Returns what it found.

        "waiting": it will never start. "running": it is told to stop. Else "too_late" or "unknown".
        """
        return self._store.records.cancel(id_as_text(job_id))

    async def apush(
        self,
        queue: str,
        job: str,
        payload: Any = None,
        max_attempts: int = jobs.DEFAULT_MAX_ATTEMPTS,
        delay_seconds: float = 0,
        *,
        unique_key: str | None = None,
        headers: Mapping[str, str] | None = None,
        keep_result: float | timedelta | None = None,
    ) -> str:
        """`push` for async code: it does not block the event loop."""
        arguments = queue, job, payload, max_attempts, delay_seconds
        return await asyncio.to_thread(
            self.push, *arguments, unique_key=unique_key, headers=headers, keep_result=keep_result
        )

    async def apush_many(
        self,
        queue: str,
        job: str,
        payloads: Iterable[Any],
        max_attempts: int = jobs.DEFAULT_MAX_ATTEMPTS,
        delay_seconds: float = 0,
        *,
        headers: Mapping[str, str] | None = None,
        keep_result: float | timedelta | None = None,
    ) -> list[str]:
        """`push_many` for async code: it does not block the event loop."""
        arguments = queue, job, payloads, max_attempts, delay_seconds
        return await asyncio.to_thread(
            self.push_many, *arguments, headers=headers, keep_result=keep_result
        )

    async def apush_batch(
        self,
        queue: str,
        job: str,
        payloads: Iterable[Any],
        max_attempts: int = jobs.DEFAULT_MAX_ATTEMPTS,
        delay_seconds: float = 0,
        *,
        then: Sequence[Any] | None = None,
        headers: Mapping[str, str] | None = None,
        keep_result: float | timedelta = DEFAULT_BATCH_KEEP,
    ) -> str:
        """`push_batch` for async code: it does not block the event loop."""
        arguments = queue, job, payloads, max_attempts, delay_seconds
        return await asyncio.to_thread(
            self.push_batch, *arguments, then=then, headers=headers, keep_result=keep_result
        )

    async def astatus(self, job_id: JobId) -> Status:
        """`status` for async code: it does not block the event loop."""
        return await asyncio.to_thread(self.status, job_id)

    async def await_job(self, job_id: JobId, timeout: float | None = 30) -> Status:
        """`wait` for async code: it does not block the event loop."""
        arguments = id_as_text(job_id), _as_seconds(timeout), (given_up := threading.Event())
        waited: Future[Status] = Future()
        waited.set_running_or_notify_cancel()

        def wait() -> None:
            try:
                waited.set_result(self._wait(*arguments))
            except Exception as error:
                waited.set_exception(error)

        # A few long waits would use up the threads of `to_thread`, and hold up the program's exit.
        threading.Thread(target=wait, name="qwp-wait", daemon=True).start()
        try:
            return await asyncio.wrap_future(waited)
        finally:
            given_up.set()

    async def acancel(self, job_id: JobId) -> Cancellation:
        """`cancel` for async code: it does not block the event loop."""
        return await asyncio.to_thread(self.cancel, job_id)

    def processed_total(self, queue: str) -> int:
        """Jobs that have succeeded."""
        return self._store.queues.total(queue, "processed")

    def failed_total(self, queue: str) -> int:
        """Times that a job has used its last attempt and moved to `failed`."""
        return self._store.queues.total(queue, "failed")

    def exhausted_total(self, queue: str) -> int:
        """Jobs that have used their last requeue and moved to `exhausted`."""
        return self._store.queues.total(queue, "exhausted")

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _wait(self, job_id: str, timeout: float, given_up: threading.Event | None) -> Status:
        return _status_in(self._store.records.wait(job_id, timeout, given_up), job_id)


def producer_of(client: Client) -> Producer:
    """For our integrations, which need more than the public methods."""
    return client._producer


def _as_seconds(timeout: object) -> float:
    if timeout is None:
        return math.inf
    if isinstance(timeout, int | float) and not math.isnan(timeout):
        return timeout
    raise ValueError(f"timeout is a number of seconds, or None, not {timeout!r}")


def _status_in(record: Record | None, job_id: str) -> Status:
    return record.status if record else Status(id=job_id)


@contextlib.contextmanager
def _noting_partial_push(sent: int, note: str) -> Iterator[None]:
    """If Redis fails once some jobs have been `sent`, add the note to its error."""
    try:
        yield
    except RedisError as error:
        if not sent:
            raise
        raise type(error)(f"{error} ({note})") from None


def _parts(entries: list[bytes]) -> Iterator[list[bytes]]:
    size = min(_JOBS_PER_CALL, _BYTES_PER_CALL // max(map(len, entries), default=1)) or 1
    for start in range(0, len(entries), size):
        yield entries[start : start + size]
