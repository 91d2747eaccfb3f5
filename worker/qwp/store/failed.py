"""The `failed` and `exhausted` lists: reading them, and moving entries out in bounded batches."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from qwp.store.connection import RedisConnection

Kind = Literal["failed", "exhausted"]

_BATCH = 200


class Entry(NamedTuple):
    position: int  # how many older entries there were when it was read
    data: bytes


class Move(NamedTuple):
    """Where an entry goes. `retry` writes `body` to pending, or to delayed for `delay` seconds."""

    action: Literal["retry", "exhaust", "delete"]
    body: bytes = b""
    delay: float = 0


class Failed:
    def __init__(self, redis: RedisConnection) -> None:
        self._redis = redis

    def length(self, queue: str, kind: Kind) -> int:
        return int(self._redis.call("LLEN", self._redis.key(kind, queue)))

    def page(self, queue: str, kind: Kind, start: int, count: int) -> list[Entry]:
        """Up to `count` entries, oldest first, after the `start` oldest."""
        key, last = self._redis.key(kind, queue), start + count - 1
        if count <= 0:
            return []
        if self._redis.settings.push_side == "left":
            entries = self._redis.call("LRANGE", key, -1 - last, -1 - start)[::-1]
        else:
            entries = self._redis.call("LRANGE", key, start, last)
        return [Entry(position, data) for position, data in enumerate(entries, start)]

    def move_failed(self, queue: str, kind: Kind, moves: Sequence[tuple[Entry, Move]]) -> int:
        """Apply one batch of moves, oldest first. Returns how many entries were still there."""
        if not moves:
            return 0
        plan = [(entry.position, move.action, move.delay) for entry, move in moves]
        bodies = [body for entry, move in moves for body in (entry.data, move.body)]
        request = {"queue": queue, "kind": kind, "moves": plan}
        return int(self._redis.run("move_failed", request, *bodies))

    def sweep(
        self,
        queue: str,
        kind: Kind,
        choose: Callable[[bytes], Move | None],
        limit: int | None = None,
    ) -> Iterator[tuple[int, int]]:
        """Walk the list from its oldest entry, making up to `limit` of the moves that are chosen.

        Yields (read, moved) for each batch. Others may take entries out meanwhile. Entries that
        arrive during the walk are left alone, so it ends even if the retried jobs fail again.
        """
        unread, start = self.length(queue, kind), 0
        allowed = unread if limit is None else limit
        end = 0 if self._redis.settings.push_side == "left" else -1
        newest = self._redis.call("LINDEX", self._redis.key(kind, queue), end)
        kept: set[int] = set()  # the hashes of the entries before `start`
        while (
            allowed and unread and (entries := self._next_batch(queue, kind, start, kept)[:unread])
        ):
            # If others have removed entries, reading `unread` more would reach ones that arrived
            # during the walk. So stop at the entry that was newest when it began.
            count = next((n for n, entry in enumerate(entries, 1) if entry.data == newest), unread)
            if count < unread and not self._occurs_again(
                queue, kind, entries[count - 1], unread - count
            ):
                entries, unread = entries[:count], count
            moves: list[tuple[Entry, Move]] = []
            for entry in entries:
                if len(moves) < allowed and (move := choose(entry.data)):
                    moves.append((entry, move))
                else:
                    kept.add(hash(entry.data))
            moved = self.move_failed(queue, kind, moves)
            # A chosen entry has left the list, whoever moved it.
            start = entries[-1].position + 1 - len(moves)
            unread, allowed = unread - len(entries), allowed - len(moves)
            yield len(entries), moved

    def _next_batch(self, queue: str, kind: Kind, start: int, kept: set[int]) -> list[Entry]:
        """The entries after those that the walk has kept in the list.

        They begin at `start`, unless others have removed kept ones: then we step back to find them.
        """

        def is_kept(entry: Entry) -> bool:
            return entry.position < start and hash(entry.data) in kept

        first = max(start - 1, 0)
        while True:
            entries = self.page(queue, kind, first, _BATCH)
            if first == 0 or (entries and is_kept(entries[0])):
                # Identical entries can make a whole batch look kept. Its last one is new even so.
                return list(itertools.dropwhile(is_kept, entries)) or entries[_BATCH - 1 :]
            first = max(first - _BATCH // 2, 0)

    def _occurs_again(self, queue: str, kind: Kind, entry: Entry, within: int) -> bool:
        """Whether one of the next `within` entries has the same bytes."""
        end = entry.position + 1 + within
        return any(
            later.data == entry.data
            for start in reversed(range(entry.position + 1, end, _BATCH))
            for later in self.page(queue, kind, start, min(_BATCH, end - start))
        )

    def claim_cycle(self, queues: Sequence[str], every: float) -> tuple[list[str], float]:
        """The queues whose requeue cycle is now ours, and the seconds until the next."""
        request = {"queues": queues, "interval_ms": max(int(every * 1000), 1)}
        wait, *claimed = self._redis.run("claim_requeue", request)
        return [queue.decode(errors="replace") for queue in claimed], wait / 1000
