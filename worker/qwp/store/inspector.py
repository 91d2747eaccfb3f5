"""The slow, thorough reads that only `qwp doctor` makes, on a connection of their own."""

import re
from collections.abc import Iterator

from qwp.config.settings import Settings
from qwp.errors import RedisError
from qwp.store.connection import RedisConnection
from qwp.store.pages import Pages
from qwp.store.primary import Shard, shard_of
from qwp.store.tenant_pages import TenantPages
from qwp.store.transport import Host

_SCAN_STEPS = 200
_QUEUE_KEY = re.compile(rb"(.*?)queue:.+:(?:pending|processing|failed|exhausted|delayed)", re.S)


class Inspector:
    def __init__(self, settings: Settings) -> None:
        self._redis = RedisConnection(settings)

    def pending(self, queue: str, limit: int) -> Iterator[bytes]:
        """Entries from left to right. If there are over `limit`, only those nearest each end."""
        length, half = self._redis.call("LLEN", self._redis.key("pending", queue)), limit // 2
        spans = [(0, length)] if length <= limit else [(0, half), (length - half, length)]
        pages = Pages(self._redis, queue, "pending")
        newest_first = self._redis.settings.push_side == "left"
        for start, stop in reversed(spans) if newest_first else spans:
            yield from (entry.data for entry in pages.walk(start, stop, newest_first))

    def in_tenants_lists(self, queue: str, limit: int) -> Iterator[bytes]:
        return (entry.data for entry in TenantPages(self._redis, queue).sample(limit))

    def delayed(self, queue: str, limit: int) -> Iterator[tuple[bytes, float]]:
        """Entries and their scores, highest first, so that scores in milliseconds come first."""
        length = self._redis.call("ZCARD", self._redis.key("delayed", queue))
        pages = Pages(self._redis, queue, "delayed")
        for entry in pages.walk(max(length - limit, 0), length, backwards=True):
            yield entry.data, entry.score

    def prefixes(self) -> list[str]:
        """The prefixes of whatever looks like a queue among the first 200,000 keys or so."""
        found, cursor = set(), b"0"
        for _ in range(_SCAN_STEPS):
            cursor, keys = self._redis.call("SCAN", int(cursor), "MATCH", "*queue:*", "COUNT", 1000)
            found |= {match[1] for key in keys if (match := _QUEUE_KEY.fullmatch(key))}
            if cursor == b"0":
                break
        return sorted(prefix.decode(errors="replace") for prefix in found)

    def takes_snapshots(self) -> bool | None:
        """Whether Redis saves to disk on a schedule. None if it refuses CONFIG."""
        try:
            return any(self._redis.call("CONFIG", "GET", "save")[1:])
        except RedisError:
            return None

    def shard(self) -> Shard | None:
        """Where the cluster keeps the prefix's keys. None if it refuses to say."""
        try:
            ranges = self._redis.call("CLUSTER", "SLOTS")
        except RedisError:
            return None
        hosts = self._redis.address.hosts  # a Unix socket has none
        return shard_of(self._redis.key("queues"), ranges, Host(*hosts[0])) if hosts else None

    def requires_full_coverage(self) -> bool:
        """Whether the whole cluster stops with any one primary. False if it refuses CONFIG."""
        try:
            return b"yes" in self._redis.call("CONFIG", "GET", "cluster-require-full-coverage")
        except RedisError:
            return False

    def close(self) -> None:
        self._redis.close()
