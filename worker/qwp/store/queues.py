"""Operations on whole queues: discovery, pausing, promotion, trimming and inspection."""

import contextlib
import logging
import os
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import msgspec

from qwp import job
from qwp.errors import InvalidJobError
from qwp.store.connection import RedisConnection
from qwp.store.pages import Entry, Pages

log = logging.getLogger("qwp")

_BATCH = 250  # jobs a script moves: about a millisecond of Redis's time


class Promotion(msgspec.Struct):
    now: int
    moved: dict[str, int]
    problems: dict[str, str]
    wait: float | None = None  # milliseconds until the next job is due


class Queues:
    def __init__(self, redis: RedisConnection) -> None:
        self._redis = redis
        self._scanner = os.urandom(6).hex()

    def known(self) -> list[str]:
        """The known queues. One that only PHP has pushed to is known once a scan has found it."""
        key, names, cursor = self._redis.key("queues"), set(), 0
        while True:
            following, found = self._redis.call("SSCAN", key, cursor, "COUNT", 1000)
            for name in found:
                with contextlib.suppress(UnicodeDecodeError):  # no JSON job can name such a queue
                    names.add(name.decode())
            if not (cursor := int(following)):
                return sorted(names)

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

    def promote(self, queues: Sequence[str]) -> Promotion:
        reply = self._redis.run("promote", {"queues": queues, "limit": _BATCH})
        return msgspec.json.decode(reply.decode(errors="replace"), type=Promotion)

    def wait_for_job(self, queue: str, seconds: float) -> bool:
        """Block until `pending` holds a job, without taking it."""
        key = self._redis.key("pending", queue)
        return self._redis.call("BLMOVE", key, key, "RIGHT", "RIGHT", seconds) is not None

    def waiting(
        self, queue: str, kind: Literal["pending", "delayed"], count: int
    ) -> Iterator[Entry]:
        """The `count` entries that are next to leave."""
        return Pages(self._redis, queue, kind).walk(0, count)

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
