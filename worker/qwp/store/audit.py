"""Ending the records of jobs that PHP or an older worker has taken, neither of which reports.

Nothing tells us when that happens. So an audit looks through the queue for the jobs whose records
have been quiet for a while, and stops as soon as it has seen them all.
"""

import itertools
import time
from collections.abc import Iterable, Iterator

import msgspec

from qwp.job import KEEP_RESULT_MARK
from qwp.store.connection import RedisConnection
from qwp.store.pages import Pages
from qwp.store.pending_walk import PendingWalk
from qwp.store.tenants import Tenants
from qwp.store.walk import Walk
from qwp.store.workers import Workers

# Those workers may move a job to where we have already looked, so it must be missed twice.
_ROUNDS = 2
_PAUSE_FACTOR = 50  # the next audit waits so many times as long as this one took


class _Identified(msgspec.Struct):
    id: str | int


_decode = msgspec.json.Decoder(_Identified).decode


def audit(redis: RedisConnection, tenants: Tenants, queue: str) -> Iterator[None]:
    """Claim the queue's audit, if it is due, and do it. It yields between bounded calls."""

    def step(name: str, **arguments: object) -> int:
        return int(redis.run("audit", {"queue": queue, "step": name, **arguments}))

    started = time.monotonic()
    if not (began := step("claim")):
        return
    rounds = (_look(redis, tenants, queue) for _ in range(_ROUNDS))
    for seen, jobs in itertools.chain.from_iterable(rounds):
        if not step(seen, began=began, ids=list(_ids_of(jobs))):
            break
        yield
    else:
        while step("give up", began=began):
            yield
    step("finish", began=began, pause_ms=int(_PAUSE_FACTOR * 1000 * (time.monotonic() - started)))


def _look(
    redis: RedisConnection, tenants: Tenants, queue: str
) -> Iterator[tuple[str, list[bytes]]]:
    """Pages of jobs, each with the step to report it by. A job that moves on is met further on."""
    # A job that is followed by its worker's default has no mark until it goes back to wait.
    for owned in Workers(redis).running_pages(queue):
        yield "seen", [job.data for job in owned]
    for page in Walk(Pages(redis, queue, "delayed")):
        yield "seen", [entry.data for entry in page if KEEP_RESULT_MARK in entry.data]
    for page in PendingWalk(Pages(redis, queue, "pending"), lambda: tenants.names(queue)):
        yield "seen", [entry.data for entry in page if KEEP_RESULT_MARK in entry.data]
    for page in Walk(Pages(redis, queue, "processing")):
        yield "seen in processing", [entry.data for entry in page]
    # A job that is retried at once may dodge each of those reads, but not one of all the lists.
    yield "glance", []


def _ids_of(jobs: Iterable[bytes]) -> Iterator[str]:
    for job in jobs:
        try:
            yield str(_decode(job).id)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            continue
