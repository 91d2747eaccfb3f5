"""Reading jobs' records, waiting for them, and cancelling."""

import contextlib
import math
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any, cast, get_args

import msgspec

from qwp.errors import RedisUnavailableError
from qwp.protocol import OwnerToken
from qwp.records import BATCH_COUNTS, Cancellation, Record, State, Status
from qwp.store.connection import RedisConnection

_READ_BATCH = 250
# A waiter reads the record again after so long, in case its connection or its stream was lost.
_LONGEST_BLOCK = 20.0
_RETRY_REDIS_AFTER = 0.25
_NOT_ENDED = None, b"pending", b"running"
# What lua/records.lua is asked for. The large fields are left out of lists.
_FIELDS = (
    *("state", "queue", "job", "progress", "message", "error", "attempts", "batch", "cancel"),
    *("token", "pushed_at", "ended_at", "then_queue", "then_job", *BATCH_COUNTS),
)
_LARGE_FIELDS = "result", "details", "notes"


class Records:
    def __init__(self, redis: RedisConnection) -> None:
        self._redis = redis

    def read(self, record_id: str) -> Record | None:
        return self._read([record_id], _FIELDS + _LARGE_FIELDS)[0]

    def read_many(self, ids: Sequence[str]) -> list[Record | None]:
        """Without their results, details and notes."""
        pages = (ids[start : start + _READ_BATCH] for start in range(0, len(ids), _READ_BATCH))
        return [record for page in pages for record in self._read(page, _FIELDS)]

    def open_batches(self, queue: str, limit: int) -> list[str]:
        """The ids of the queue's batches that have not ended, oldest first."""
        ids = self._redis.call("ZRANGE", self._redis.key("batches", queue), 0, limit - 1)
        return [each.decode() for each in ids]

    def wait(
        self, record_id: str, timeout: float, given_up: threading.Event | None = None
    ) -> Record | None:
        """The record once it has ended, or as it is after `timeout`. It outlasts an outage."""
        deadline, fields = time.monotonic() + timeout, _FIELDS + _LARGE_FIELDS
        while True:
            left = 0.0 if given_up and given_up.is_set() else deadline - time.monotonic()
            block_ms = math.ceil(min(max(left, 0), _LONGEST_BLOCK) * 1000)
            try:
                [record] = self._read([record_id], fields, block_ms)
                if not block_ms or (record and record.status.ended):
                    return record
                self._block_until_ended(record_id, block_ms)
            except RedisUnavailableError:
                if not block_ms:
                    raise
                time.sleep(_RETRY_REDIS_AFTER)

    def cancel(self, record_id: str) -> Cancellation:
        """A large batch takes several calls. Each says which member the next is to begin with."""
        first = 0
        while True:
            answer, *next_member = self._redis.run("cancel", {"id": record_id, "first": first})
            if not next_member:
                return cast(Cancellation, answer.decode())
            [first] = next_member

    def report(self, reports: Mapping[str, Sequence[str]]) -> list[str]:
        """Write running jobs' reports, by token. Returns the tokens of those that are cancelled."""
        return [token.decode() for token in self._redis.run("progress", {"reports": reports})]

    def _read(
        self, ids: Sequence[str], fields: Sequence[str], wait_ms: int = 0
    ) -> list[Record | None]:
        request, rows = {"ids": ids, "fields": fields, "wait_ms": wait_ms}, None
        while rows is None:
            rows = self._redis.run("records", request)
        found: list[Record | None] = []
        for record_id, (*values, ttl) in zip(ids, rows, strict=True):
            pairs = zip(fields, values, strict=True)
            given = {name: text.decode(errors="replace") for name, text in pairs if text}
            expires_in = ttl / 1000 if ttl >= 0 else None
            found.append(_parse(record_id, given, expires_in) if "state" in given else None)
        return found

    def _block_until_ended(self, record_id: str, block_ms: int) -> None:
        # A connection of its own, since the shared ones would take so long a silence for a fault.
        timeout = block_ms / 1000 + self._redis.address.timeout
        with contextlib.closing(RedisConnection(self._redis.settings, timeout)) as redis:
            # An ending leaves its stream for a second only, and connecting may take longer.
            if redis.call("HGET", redis.key("record", record_id), "state") not in _NOT_ENDED:
                return
            redis.block("XREAD", "BLOCK", block_ms, "STREAMS", redis.key("ended", record_id), 0)


def _parse(record_id: str, fields: Mapping[str, str], expires_in: float | None) -> Record:
    get = fields.get
    state: Any = fields["state"] if fields["state"] in get_args(State) else "unknown"
    counts = {name: int(get(name, 0)) for name in BATCH_COUNTS}
    ended = state not in ("pending", "running")
    if "total" in fields:
        total, *endings = counts.values()
        progress = sum(endings) / total if total else 1.0
    else:
        progress = float(get("progress", 0))
    status = Status(
        id=record_id,
        state=state,
        ended=ended,
        progress=progress,
        message=get("message", ""),
        result=msgspec.json.decode(get("result", "null")),
        error=get("error") or None,
        attempts=int(get("attempts", 0)),
        **counts,
    )
    latest_run = OwnerToken.parse(fields["token"]) if "token" in fields else None
    return Record(
        status,
        get("queue", ""),
        get("job", ""),
        is_batch="total" in fields,
        batch_id=get("batch"),
        then=(fields["then_queue"], fields["then_job"]) if "then_job" in fields else None,
        cancel_requested="cancel" in fields,
        pushed_at=_seconds(get("pushed_at")),
        started_at=latest_run.reserved_at_ms / 1000 if latest_run else None,
        ended_at=_seconds(get("ended_at")),
        worker=latest_run.worker if latest_run else None,
        expires_in=expires_in,
        details=get("details"),
        notes=get("notes"),
        token=get("token", ""),
    )


def _seconds(milliseconds: str | None) -> float | None:
    return int(milliseconds) / 1000 if milliseconds else None
