"""Reading the first jobs of many tenants' lists, in few calls."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from qwp.store.connection import RedisConnection
from qwp.store.pages import Entry, Pages

SHORT = 200  # jobs. Lists up to this long are read whole, many in one call.
_NAMES = 500  # of one call


class TenantList(NamedTuple):
    tenant: bytes
    length: int
    entries: list[Entry]  # its first jobs

    @property
    def is_whole(self) -> bool:
        return len(self.entries) == self.length


class TenantPages(NamedTuple):
    redis: RedisConnection
    queue: str

    def of(self, tenant: bytes) -> Pages:
        return Pages(self.redis, self.queue, "pending", tenant)

    def read(
        self, tenants: Sequence[bytes], most: int, skip_longer: bool = False
    ) -> Iterator[list[TenantList]]:
        """What each call of lua/tenant_pages.lua gives, which explains the arguments."""
        request, done = {"queue": self.queue, "most": most, "skip_longer": skip_longer}, 0
        while names := tenants[done : done + _NAMES]:
            reply = self.redis.run("tenant_pages", request, *names)
            done += len(reply)
            yield [
                TenantList(name, length, [Entry(n, job, 0.0, name) for n, job in enumerate(jobs)])
                for name, (length, *jobs) in zip(names, reply, strict=False)
            ]

    def next_in_turn(self, count: int) -> list[Entry]:
        """About the jobs that start next: one of each tenant in turn, and those at a limit last."""
        turns = self.redis.call("LRANGE", self.redis.key("turns", self.queue), 0, count - 1)
        others = [name for name in self._longest_waiting(count) if name not in turns]
        found = list[Entry]()
        for tenants in turns, others:
            if len(found) < count:
                lists = itertools.chain.from_iterable(self.read(tenants, count))
                entries = [entry for each in lists for entry in each.entries]
                found += sorted(entries, key=lambda entry: entry.position)
        return found[:count]

    def sample(self, limit: int) -> Iterator[Entry]:
        """Up to `limit` jobs. Short lists come first, so that a flood does not hide them."""
        longer = []
        calls = self.read(self._longest_waiting(limit), SHORT, skip_longer=True)
        for each in itertools.chain.from_iterable(calls):
            if not each.is_whole:
                longer.append((each.length, each.tenant))
                continue
            yield from each.entries[:limit]
            if (limit := limit - each.length) <= 0:
                return
        for done, (length, tenant) in enumerate(sorted(longer)):
            share = min(length, limit // (len(longer) - done))
            yield from self.of(tenant).walk(0, share)
            limit -= share

    def _longest_waiting(self, count: int) -> list[bytes]:
        key, names = self.redis.key("tenants", self.queue), list[bytes]()
        for start in range(0, count, _NAMES):
            names += self.redis.call("ZRANGE", key, start, min(start + _NAMES, count) - 1)
            if len(names) < start + _NAMES:
                break
        return list(dict.fromkeys(names))
