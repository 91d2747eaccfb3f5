"""The `failed` and `exhausted` lists: reading them, and moving entries out in bounded batches."""

import bisect
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from qwp.store.connection import RedisConnection
from qwp.store.pages import PAGE, Entry, Pages, count_within_budget
from qwp.store.queues import Queues
from qwp.store.tally import Tally

FailedKind = Literal["failed", "exhausted"]

_QUEUES_PER_CALL = 250


class Move(NamedTuple):
    """Where an entry goes. `retry` writes `body` to pending, or to delayed for `delay` seconds."""

    action: Literal["retry", "exhaust", "delete"]
    body: bytes = b""
    delay: float = 0


class Failed:
    def __init__(self, redis: RedisConnection) -> None:
        self._redis = redis

    def length(self, queue: str, kind: FailedKind) -> int:
        return self.pages(queue, kind).length()

    def pages(self, queue: str, kind: FailedKind) -> Pages:
        return Pages(self._redis, queue, kind)

    def move_failed(
        self,
        queue: str,
        kind: FailedKind,
        moves: Sequence[tuple[Entry, Move]],
        tally: Tally | None = None,
    ) -> int:
        """Apply moves, oldest first. Returns how many entries were still there."""
        tally = tally or Tally()
        before, total = tally.done, 0
        while batch := _first_batch(moves):
            # Each entry that an earlier batch took out has brought these nearer the old end.
            plan = [(max(e.position - total, 0), move.action, move.delay) for e, move in batch]
            bodies = [body for entry, move in batch for body in (entry.data, move.body)]
            request = {"queue": queue, "kind": kind, "moves": plan}
            [tried] = tally.run(self._redis, "move_failed", request, bodies, len(batch))
            total, moves = tally.done - before, moves[tried:]
        return total

    def walk_and_move(
        self,
        queue: str,
        kind: FailedKind,
        choose: Callable[[bytes], Move | None],
        limit: int | None = None,
        tally: Tally | None = None,
    ) -> Iterator[tuple[int, int]]:
        """Walk the list from its oldest entry, making up to `limit` of the moves that are chosen.

        Yields (read, moved) for each batch. Others may take entries out meanwhile. Entries that
        arrive during the walk are left alone, so it ends even if the retried jobs fail again.
        """
        pages, tally = self.pages(queue, kind), tally or Tally()
        unread, start = self.length(queue, kind), 0
        allowed = unread if limit is None else limit
        newest = {hash(entry.data) for entry in pages.read(0, unread, backwards=True, limit=1)}
        kept: set[int] = set()  # the hashes of the entries before `start`
        while allowed and unread and (entries := _next_batch(pages, start, kept)[:unread]):
            # If others have removed entries, reading `unread` more would reach ones that arrived
            # during the walk. So stop at the entry that was newest when it began.
            count = next((n for n, e in enumerate(entries, 1) if hash(e.data) in newest), unread)
            if count < unread and not _occurs_again(pages, entries[count - 1], unread - count):
                entries, unread = entries[:count], count
            moves: list[tuple[Entry, Move]] = []
            for entry in entries:
                if len(moves) < allowed and (move := choose(entry.data)):
                    moves.append((entry, move))
                else:
                    kept.add(hash(entry.data))
            moved = self.move_failed(queue, kind, moves, tally)
            # A chosen entry has left the list, whoever moved it.
            start = entries[-1].position + 1 - len(moves)
            unread, allowed = unread - len(entries), allowed - len(moves)
            yield len(entries), moved
            del entries, moves  # free these jobs before reading the next

    def claim_cycle(self, queues: Sequence[str], every: float) -> tuple[list[str], float]:
        """The queues whose requeue cycle is now ours, and the seconds until the next."""
        queues = queues or Queues(self._redis).known()
        interval_ms = max(int(every * 1000), 1)
        claimed, wait_ms = [], interval_ms
        for start in range(0, len(queues), _QUEUES_PER_CALL):
            names = queues[start : start + _QUEUES_PER_CALL]
            request = {"queues": names, "interval_ms": interval_ms}
            soonest_ms, *ours = self._redis.run("claim_requeue", request)
            claimed += [queue.decode() for queue in ours]
            wait_ms = min(wait_ms, soonest_ms)
        return claimed, wait_ms / 1000


def _first_batch(moves: Sequence[tuple[Entry, Move]]) -> Sequence[tuple[Entry, Move]]:
    """As many moves as fit in the byte budget, and at least one."""
    sizes = [len(entry.data) + len(move.body) for entry, move in moves[:PAGE]]
    return moves[: count_within_budget(sizes)]


def _next_batch(pages: Pages, start: int, kept: set[int]) -> list[Entry]:
    """The entries after those that `walk_and_move` has kept in the list.

    They begin at `start`, unless others have removed kept ones: then we search for where they do.
    """

    def is_past_the_kept(position: int) -> bool:
        return not any(hash(entry.data) in kept for entry in pages.read(position, position + 1))

    while True:
        entries = pages.read(start, start + PAGE)
        # Entries only ever shift towards the old end. So if a kept one is still just before
        # `start` now, nothing had shifted when the page was read.
        if start == 0 or not is_past_the_kept(start - 1):
            return entries
        start = bisect.bisect_left(range(start - 1), True, key=is_past_the_kept)


def _occurs_again(pages: Pages, entry: Entry, within: int) -> bool:
    """Whether one of the next `within` entries has the same bytes."""
    after = entry.position + 1
    later = pages.walk(after, after + within, backwards=True)
    return any(other.data == entry.data for other in later)
