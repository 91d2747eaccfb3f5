"""Tenants' lists as a whole: keeping them up, showing them, and folding them back."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from qwp.store.connection import RedisConnection
from qwp.store.snapshots import Snapshots
from qwp.store.tally import Tally
from qwp.store.tenancy import Rules, tenancy_of

_BATCH = 250  # tenants or tokens of one call
# Executors wait while a batch is sorted. This one takes Redis under a millisecond.
_SORT_BATCH = 128
_MERGE_SECONDS = 0.25  # callers of merge_stranded have other work that must be on time


class SortReply(msgspec.Struct):
    problems: dict[str, str]
    unfinished: tuple[str, ...] = ()


class UpkeepReply(msgspec.Struct):
    done: int  # how many of the first queues
    cursors: dict[str, tuple[str, str]]
    problems: dict[str, str]
    wait: float | None = None  # milliseconds until a tenant's rate allows a job again


_read_sort_reply = msgspec.json.Decoder(SortReply).decode


class TenantState(NamedTuple):
    """One tenant's, in one queue."""

    name: bytes  # b"" for jobs that name no tenant; not always UTF-8
    waiting: int  # its jobs that have been sorted into its list
    running: int
    oldest_wait: float  # in seconds
    at_concurrency: bool  # one of its jobs must end before another starts
    rate_opens_in: float | None  # seconds, if its rate limit allows no job now


class Tenants:
    def __init__(self, redis: RedisConnection, snapshots: Snapshots) -> None:
        self._redis, self._snapshots = redis, snapshots
        self._tenancy = tenancy_of(redis.settings)
        self._cursors: dict[str, tuple[str, str]] = {}
        self._stranded = Tally()
        # By queue and field: token -> tenant, so that a page's refresh reads only new jobs.
        self._running: dict[tuple[str, str], dict[str, bytes]] = {}

    def sort(self, queues: Sequence[str]) -> SortReply:
        """Sort one batch, from the first of these queues that have jobs in `pending`."""
        request = {"queues": queues, "tenancy": self._tenancy, "limit": _SORT_BATCH}
        return _read_sort_reply(self._redis.run("sort", request).decode(errors="replace"))

    def keep_up(self, queues: Sequence[str]) -> UpkeepReply:
        """One call of lua/tenant_upkeep.lua, for a worker with --fair-by."""
        cursors = {queue: self._cursors[queue] for queue in queues if queue in self._cursors}
        request = {"queues": queues, "tenancy": self._tenancy, "cursors": cursors}
        answer = self._redis.run("tenant_upkeep", request).decode(errors="replace")
        reply = msgspec.json.decode(answer, type=UpkeepReply)
        self._cursors |= reply.cursors
        return reply

    def rules(self, queue: str) -> Rules | None:
        """As workers last applied them. None while no job is in a tenant's list or slot."""
        stored = self._redis.call("HGET", self._redis.key("counters", queue), "tenancy")
        return msgspec.json.decode(stored, type=Rules) if stored else None

    def names(self, queue: str) -> list[bytes]:
        """The tenants with a list, longest waiting first. One that keeps it is never missed."""
        since = dict[bytes, float]()
        for flat in self._redis.scan("ZSCAN", self._redis.key("tenants", queue)):
            since.update(zip(flat[::2], map(float, flat[1::2]), strict=True))
        return sorted(since, key=since.__getitem__)

    def states(self, queue: str, rules: Rules, most: int | None = None) -> list[TenantState]:
        """Of the `most` tenants that have waited longest, or of all; then of others that run."""
        if most is None:
            waiting = self.names(queue)
        else:
            waiting = self._redis.call("ZRANGE", self._redis.key("tenants", queue), 0, most - 1)
        running = self._count_running(queue, rules.field)
        names, found = list(dict.fromkeys([*waiting, *running])), []
        for start in range(0, len(names), _BATCH):
            batch = names[start : start + _BATCH]
            reply = self._redis.run("tenants", {"queue": queue, "rules": rules}, *batch)
            for name, (jobs, wait, limit) in zip(batch, msgspec.json.decode(reply), strict=True):
                opens_in = None if isinstance(limit, bool) else float(limit)
                found.append(TenantState(name, jobs, running[name], wait, limit is True, opens_in))
        return [each for each in found if each.waiting or each.running]

    def _count_running(self, queue: str, field: str) -> Counter[bytes]:
        owners = self._redis.call("HKEYS", self._redis.key("owners", queue))
        tokens, before = [token.decode() for token in owners], self._running.get((queue, field), {})
        known = {token: before[token] for token in tokens if token in before}
        unread = [token for token in tokens if token not in before]
        while unread:
            request = {"queue": queue, "field": field, "tokens": unread[:_BATCH]}
            tenants = self._redis.run("running_tenants", request)
            known |= {t: name for t, name in zip(unread, tenants, strict=False) if name is not None}
            del unread[: len(tenants)]
        self._running[queue, field] = known
        return Counter(known.values())

    def merge(self, queue: str, tally: Tally) -> Iterator[None]:
        """Fold the tenants' lists back into `pending`, and free leaked slots. Yields between calls.

        While workers with --fair-by sort the jobs again it may never end, so the caller must.
        """
        cursor = 0
        while True:
            request = {"queue": queue, "cursor": str(cursor)}
            more, cursor = tally.run(self._redis, "merge", request, [], jobs=0)
            if not (more or cursor):
                return
            yield

    def merge_stranded(self, queue: str) -> bool:
        """Merge for a moment, if no worker of the queue sees its tenants. True if more is left."""
        if not self._snapshots.take([queue], due_within=0, pool=None).is_stranded(queue):
            return False
        until = time.monotonic() + _MERGE_SECONDS
        steps = self.merge(queue, self._stranded)  # `any` stops taking them once the time is up
        return any(time.monotonic() > until for _ in steps)
