"""`qwp.push` and the like: a Client's methods, on one that the environment configures."""

import asyncio
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any

from qwp import job as jobs
from qwp.client import Client, JobId, producer_of
from qwp.producer import Producer
from qwp.records import DEFAULT_BATCH_KEEP, Cancellation, Status, recording


@functools.cache
def default_client() -> Client:
    return Client()


def default_producer() -> Producer:
    return producer_of(default_client())


def push(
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
    """`Client.push`, configured from the environment at the first call."""
    arguments = queue, job, payload, max_attempts, delay_seconds
    return default_client().push(
        *arguments, unique_key=unique_key, headers=headers, keep_result=keep_result
    )


def push_many(
    queue: str,
    job: str,
    payloads: Iterable[Any],
    max_attempts: int = jobs.DEFAULT_MAX_ATTEMPTS,
    delay_seconds: float = 0,
    *,
    headers: Mapping[str, str] | None = None,
    keep_result: float | timedelta | None = None,
) -> list[str]:
    """`Client.push_many`, configured from the environment at the first call."""
    arguments = queue, job, payloads, max_attempts, delay_seconds
    return default_client().push_many(*arguments, headers=headers, keep_result=keep_result)


def push_batch(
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
    """`Client.push_batch`, configured from the environment at the first call."""
    arguments = queue, job, payloads, max_attempts, delay_seconds
    client = default_client()
    return client.push_batch(*arguments, then=then, headers=headers, keep_result=keep_result)


def status(job_id: JobId) -> Status:
    """`Client.status`, configured from the environment at the first call."""
    return default_client().status(job_id)


def wait(job_id: JobId, timeout: float | None = 30) -> Status:
    """`Client.wait`, configured from the environment at the first call."""
    return default_client().wait(job_id, timeout)


def cancel(job_id: JobId) -> Cancellation:
    """`Client.cancel`, configured from the environment at the first call."""
    return default_client().cancel(job_id)


async def apush(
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
        push, *arguments, unique_key=unique_key, headers=headers, keep_result=keep_result
    )


async def apush_many(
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
    return await asyncio.to_thread(push_many, *arguments, headers=headers, keep_result=keep_result)


async def apush_batch(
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
        push_batch, *arguments, then=then, headers=headers, keep_result=keep_result
    )


async def astatus(job_id: JobId) -> Status:
    """`status` for async code: it does not block the event loop."""
    return await asyncio.to_thread(status, job_id)


async def await_job(job_id: JobId, timeout: float | None = 30) -> Status:
    """`wait` for async code: it does not block the event loop."""
    client = await asyncio.to_thread(default_client)  # the first one imports redis-py
    return await client.await_job(job_id, timeout)


async def acancel(job_id: JobId) -> Cancellation:
    """`cancel` for async code: it does not block the event loop."""
    return await asyncio.to_thread(cancel, job_id)


def prepare_push(
    queue: str,
    job: str,
    payload: Any,
    max_attempts: int,
    delay: float,
    unique_key: str | None,
    headers: Mapping[str, str] | None,
    keep_result: float | timedelta | None = None,
) -> tuple[str, Callable[[], str]]:
    """`push` in two steps: check and write the job now, and return its id and a call to send it."""
    producer = default_producer()
    producer.check(queue, delay, unique_key)
    keep, records = recording(job, keep_result)
    job_id, data = jobs.new(queue, job, payload, max_attempts, unique_key, headers, keep)
    return job_id, lambda: producer.send(queue, [data], delay, unique_key, records)
