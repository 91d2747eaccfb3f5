"""Reading a queue's lists, and `delayed`, in replies that are bounded in count and in bytes."""

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import msgspec

from qwp.store.connection import RedisConnection
from qwp.store.tenancy import as_argument

Kind = Literal["pending", "processing", "failed", "exhausted", "delayed"]

BYTE_BUDGET = 4 * 2**20  # as in lua/lib/budget.lua
PAGE = 250


def count_within_budget(sizes: Sequence[int]) -> int:
    """How many of the first of these one call may carry. One that is too large goes alone."""
    if sum(sizes) <= BYTE_BUDGET:
        return len(sizes)
    return max(bisect.bisect_right(list(itertools.accumulate(sizes)), BYTE_BUDGET), 1)


class Entry(msgspec.Struct, gc=False):
    position: int  # how many older entries there were when it was read
    data: bytes
    score: float = 0.0  # in `delayed`
    tenant: bytes | None = None  # whose list it is in; `position` then counts within that list

    @property
    def due_at(self) -> float | None:
        """The score, unless it is infinite, which JSON cannot carry."""
        return self.score if math.isfinite(self.score) else None


class Window(NamedTuple):
    start: int  # the position at which reading began
    entries: list[Entry]
    length: int  # of the whole list, at the same instant
    in_lists: int  # with `pending`: how many more jobs were in tenants' lists


class Pages(NamedTuple):
    redis: RedisConnection
    queue: str
    kind: Kind
    tenant: bytes | None = None  # with "pending": the tenant whose list to read in its place

    def length(self) -> int:
        if self.tenant is not None:
            return self.window(0, 0, 0).length
        command = "ZCARD" if self.kind == "delayed" else "LLEN"
        return int(self.redis.call(command, self.redis.key(self.kind, self.queue)))

    def read(
        self, start: int, stop: int, backwards: bool = False, limit: int = PAGE
    ) -> list[Entry]:
        """The first entries at positions from `start` to before `stop`; or the last, newest first.

        Large entries make a page short, so only an empty one means that there are no more.
        """
        return self.window(start, stop, limit, backwards).entries if start < stop else []

    def window(
        self,
        start: int,
        stop: int,
        limit: int,
        backwards: bool = False,
        at_least: int = 1,
        length: int = 0,
    ) -> Window:
        """One call of lua/page.lua, which explains the arguments."""
        request = {
            "queue": self.queue,
            "kind": self.kind,
            "tenant": as_argument(self.tenant),
            "start": start,
            "stop": stop,
            "at_least": at_least,
            "limit": limit,
            "backwards": backwards,
            "length": length,
        }
        first, data, scores, length, in_lists = self.redis.run("page", request)
        positions = itertools.count(first, -1 if backwards else 1)
        times, tenants = map(float, scores or [0] * len(data)), itertools.repeat(self.tenant)
        return Window(first, list(map(Entry, positions, data, times, tenants)), length, in_lists)

    def walk(self, start: int, stop: int, backwards: bool = False) -> Iterator[Entry]:
        """All of those entries, a page at a time.

        If older ones leave meanwhile, a walk forwards skips some, and one backwards repeats some.
        """
        while page := self.read(start, stop, backwards):
            yield from page
            if backwards:
                stop = page[-1].position
            else:
                start = page[-1].position + 1
