"""Reading the records of followed jobs and batches."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from qwp.protocol import QueueView
from qwp.records import Record
from qwp.store import Store

_READ_AT_ONCE = 250
_LONGEST_ID = 200  # as in store/lua/lib/followed.lua
_SURROGATE = re.compile("[\ud800-\udfff]")  # from an argument that is not UTF-8


def _may_have_record(job_id: str) -> bool:
    return 0 < len(job_id) <= _LONGEST_ID and not _SURROGATE.search(job_id)


def find(store: Store, text: str) -> Record | None:
    """By a whole id. Ids are often hexadecimal, and people paste those in either case."""
    for job_id in dict.fromkeys((text, text.lower())):
        if _may_have_record(job_id) and (record := store.records.read(job_id)):
            return record
    return None


def of_jobs(store: Store, jobs: Iterable[tuple[str, str]]) -> dict[tuple[str, str], Record]:
    """(queue, id) -> its record, without the result, for those of these jobs that have one."""
    wanted = {(queue, job_id) for queue, job_id in jobs if _may_have_record(job_id)}
    return {
        (record.queue, record.status.id): record
        for record in store.records.read_many([job_id for _, job_id in wanted])
        if record and (record.queue, record.status.id) in wanted
    }


def of_open_jobs(
    store: Store, views: Mapping[str, QueueView], jobs: Iterable[tuple[str, str]]
) -> dict[tuple[str, str], Record]:
    """As `of_jobs`, for waiting and running jobs. A queue that follows none costs no command."""
    return of_jobs(store, (job for job in jobs if views[job[0]].followed))


def open_batches(store: Store, queue: str, limit: int) -> list[Record]:
    """The oldest first."""
    ids = store.records.open_batches(queue, limit)
    return list(filter(None, store.records.read_many(ids)))


def then_job(store: Store, batch: Record) -> Record | None:
    """It has a record only once it is queued."""
    return store.records.read_many([f"{batch.status.id}-then"])[0] if batch.status.ended else None


def batch_holding(store: Store, text: str) -> Record | None:
    """The batch whose `then` job will have this id, if that is yet to be queued."""
    batch_id, _, suffix = text.lower().rpartition("-")
    batch = find(store, batch_id) if suffix == "then" else None
    return batch if batch and batch.then and not batch.status.ended else None


class Unsuccessful(NamedTuple):
    """Some of a batch's members that ended without succeeding. Cancelled ones come last."""

    members: list[Record]
    total: int  # by the batch's counts
    unread_from: int | None  # the number of the first member not read, if more may be there


def unsuccessful(store: Store, batch: Record, limit: int, start: int, most: int) -> Unsuccessful:
    """There is no index, so it reads up to `most` members' records, from the number `start`."""
    status, failed, cancelled = batch.status, list[Record](), list[Record]()
    failures, end = status.failed + status.unknown, min(start + most, status.total)

    def wants_more() -> bool:
        lacks_failures = len(failed) < min(failures, limit)
        return lacks_failures or len(cancelled) < min(status.cancelled, limit - len(failed))

    while start < end and wants_more():
        numbers = range(start, min(start + _READ_AT_ONCE, end))
        for member in filter(None, store.records.read_many([f"{status.id}-{n}" for n in numbers])):
            if member.status.ended and member.status.state != "succeeded":
                kept = cancelled if member.status.state == "cancelled" else failed
                if len(kept) < limit:
                    kept.append(member)
        start = numbers.stop
    unread_from = start if start < status.total and wants_more() else None
    return Unsuccessful([*failed, *cancelled][:limit], failures + status.cancelled, unread_from)
