"""Reading a queue's lists, and `delayed`, in replies that are bounded in count and in bytes."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from qwp.store.connection import RedisConnection

Kind = Literal["pending", "processing", "failed", "exhausted", "delayed"]

BYTE_BUDGET = 4 * 2**20  # as in lua/lib/budget.lua
PAGE = 250


def count_within_budget(sizes: Sequence[int]) -> int:
    """How many of the first of these one call may carry. One that is too large goes alone."""
    if sum(sizes) <= BYTE_BUDGET:
        return len(sizes)
    return max(bisect.bisect_right(list(itertools.accumulate(sizes)), BYTE_BUDGET), 1)


class Entry(NamedTuple):
    position: int  # how many older entries there were when it was read
    data: bytes
    score: float = 0.0  # in `delayed`


class Pages(NamedTuple):
    redis: RedisConnection
    queue: str
    kind: Kind

    def read(
        self, start: int, stop: int, backwards: bool = False, limit: int = PAGE
    ) -> list[Entry]:
        """The first entries at positions from `start` to before `stop`; or the last, newest first.

        Large entries make a page short, so only an empty one means that there are no more.
        """
        if start >= stop:
            return []
        request = {
            "queue": self.queue,
            "kind": self.kind,
            "start": start,
            "stop": stop,
            "limit": limit,
            "backwards": backwards,
        }
        first, entries, scores = self.redis.run("page", request)
        positions = itertools.count(first, -1 if backwards else 1)
        return list(map(Entry, positions, entries, map(float, scores or [0] * len(entries))))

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
