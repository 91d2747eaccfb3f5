"""Operations on whole queues: discovery, pausing, promotion, trimming and inspection."""

import contextlib
import hashlib
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

import msgspec

from qwp import job
from qwp.config.settings import Settings
from qwp.errors import InvalidJobError
from qwp.store.connection import RedisConnection
from qwp.store.pages import Entry, Pages
from qwp.store.rotation import ACTIVE_SECONDS, FEW_QUEUES
from qwp.store.tenancy import tenancy_of
from qwp.store.tenant_pages import TenantPages

log = logging.getLogger("qwp")

_BATCH = 250  # jobs a script moves: about a millisecond of Redis's time

# The lists that show that a job could start: it has been pushed, or a tenant has a turn.
Sign = Literal["pending", "turns"]


class Promotion(msgspec.Struct):
    now: int
    moved: dict[str, int]
    problems: dict[str, str]
    waits: dict[str, float]  # queue -> milliseconds until its next job is due, if that is soon
    with_tenants: tuple[str, ...] = ()  # queues that have jobs in tenants' lists or slots
    audits: tuple[str, ...] = ()  # queues whose audit is due
    too_many: bool = False  # no queue was named, and there are too many to look at them all


def group_of(settings: Settings) -> str:
    """Workers that could take each other's jobs, and do each other's upkeep, have the same id."""
    served = sorted(settings.queues), settings.forward_unknown_to, sorted(settings.rate_limit)
    upkeep = settings.auto_retry_failed, settings.max_len
    shared = (served, upkeep, tenancy_of(settings)) if settings.fair_by else (served, upkeep)
    return hashlib.blake2s(msgspec.json.encode(shared), digest_size=6).hexdigest()


def names_of(members: Iterable[bytes]) -> list[str]:
    names = []
    for name in members:
        with contextlib.suppress(UnicodeDecodeError):  # no JSON job can name such a queue
            names.append(name.decode())
    return names


class Queues:
    def __init__(self, redis: RedisConnection) -> None:
        self._redis = redis
        self._scanner = os.urandom(6).hex()

    def known(self) -> list[str]:
        """The known queues. One that only PHP has pushed to is known once a scan has found it."""
        pages = self._redis.scan("SSCAN", self._redis.key("queues"))
        return sorted({name for found in pages for name in names_of(found)})

    def scan_step(self) -> float:
        """Take a step of the scan that all callers share. Returns the seconds until the next."""
        _, wait = self._redis.run("scan", {"scanner": self._scanner})
        return float(wait) / 1000

    def discover(self) -> list[str]:
        """Scan every key now, for a command that cannot wait for the shared scan."""
        cursor = "0"
        while (cursor := self._redis.run("scan", {"cursor": cursor})[0].decode()) != "0":
            pass
        return self.known()

    def set_paused(self, queue: str, paused: bool) -> bool:
        """Returns whether that was a change."""
        return bool(self._redis.run("pause", {"queue": queue, "paused": paused}))

    def active(self) -> list[str]:
        """Those of our queues that have had jobs lately; or all known ones, if those are few."""
        named = self._redis.settings.queues
        request = {"few": -1 if named else FEW_QUEUES, "within": ACTIVE_SECONDS * 1000}
        active = names_of(self._redis.run("active_queues", request))
        return sorted(set(active) & set(named) if named else set(active))

    def sweep(self, queues: Sequence[str], horizon: float) -> None:
        """Mark as active those that have a pending job, or one due within `horizon` seconds."""
        times = {"horizon_ms": horizon * 1000, "forget_ms": ACTIVE_SECONDS * 1000}
        self._redis.run("sweep", {"queues": queues, **times})

    def promote(self, queues: Sequence[str], horizon_ms: int = 0) -> Promotion:
        request = {"queues": queues, "few": FEW_QUEUES, "limit": _BATCH, "horizon_ms": horizon_ms}
        reply = self._redis.run("promote", request)
        return msgspec.json.decode(reply.decode(errors="replace"), type=Promotion)

    def wait_for_job(self, queue: str, seconds: float, sign: Sign = "pending") -> bool:
        """Block until that list of the queue's holds something, without taking it."""
        key = self._redis.key(sign, queue)
        return self._redis.block("BLMOVE", key, key, "RIGHT", "RIGHT", seconds) is not None

    def wait_for_watch(self, worker: str, executor: int, seconds: float) -> bool:
        """Block until another executor gives this one the watch."""
        key = self._redis.key("wake", f"{worker}:{executor}")
        return self._redis.block("BLPOP", key, seconds) is not None

    def waiting(
        self, queue: str, kind: Literal["pending", "delayed"], count: int
    ) -> Iterator[Entry]:
        """The `count` entries that are next to leave."""
        pages = Pages(self._redis, queue, kind)
        _, entries, _, in_lists = pages.window(0, count, count)
        if in_lists:
            in_turn = TenantPages(self._redis, queue).next_in_turn(count)
            yield from in_turn
            count -= len(in_turn)
            # Those that we read in `pending` may have been sorted since.
            yield from pages.walk(0, count)
        elif entries:
            yield from entries
            yield from pages.walk(len(entries), count)

    def total(self, queue: str, counter: Literal["processed", "failed", "exhausted"]) -> int:
        return job.as_int(self._redis.call("GET", self._redis.key(f"{counter}_total", queue)), 0)

    def trim(self, queue: str, writes: int) -> int:
        """Count `writes` to the queue and apply QUEUE_MAX_LEN. Returns how many were dropped."""
        settings = self._redis.settings
        if not settings.max_len:
            return 0
        request: dict[str, Any] = {
            "queue": queue,
            "writes": writes,
            "check_every": settings.trim_every,
            "max_len": settings.max_len,
            "threshold": settings.max_len * (100 + settings.trim_overflow_pct) // 100,
            "unfinished": [],
        }
        dropped = 0
        while True:
            answer, *entries = self._redis.run("trim", request)
            reply = msgspec.json.decode(answer)
            for kind, entry in zip(reply.get("dropped", ()), entries, strict=True):
                _log_dropped(queue, kind, entry)
            dropped += len(entries)
            if "unfinished" not in reply:
                return dropped
            request["unfinished"] = reply["unfinished"]


def _log_dropped(queue: str, kind: str, entry: bytes) -> None:
    try:
        dropped = job.decode(entry, queue)
        job_id, name = dropped.id, dropped.job
    except InvalidJobError:
        job_id = name = "unreadable"
    # A producer's own log format may show no extra fields, so the id is in the message too.
    fields = {"queue": queue, "job_id": job_id, "job_name": name}
    log.warning("QUEUE_MAX_LEN trimmed job %r from %s of %r", job_id, kind, queue, extra=fields)
