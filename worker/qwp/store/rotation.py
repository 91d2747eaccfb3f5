"""Which queues an executor looks at in its next call. Pure: the caller passes in the time.

A queue is ready until a call finds it empty or closed. It then rests, for longer the longer it has
been empty, so that the jobs of a busy queue do not each pay for looking at it.
"""

import math
from bisect import bisect_right, insort
from collections.abc import Callable, Collection, Iterable
from typing import Any

from qwp.config.settings import Settings

# An idle executor watches at most this many queues, each on a connection. If it serves more, it
# watches those that had a job most recently, within ACTIVE_SECONDS. It learns of jobs in the
# others from `qwp:active`.
FEW_QUEUES = 32
ACTIVE_SECONDS = 30.0
_SHORTEST_REST, _LONGEST_REST = 0.02, 1.0


class Rotation:
    def __init__(self, settings: Settings, now: float) -> None:
        self._named = {queue: index for index, queue in enumerate(settings.queues)}
        self._order: Callable[[str], Any] = self._named.__getitem__ if self._named else str
        self._fair, self._unserved = settings.queue_order == "fair", settings.forward_unknown_to
        self._limited = set(settings.rate_limits)
        self.many = len(self._named) > FEW_QUEUES
        self.closed: set[str] = set()  # paused, at their rate limit or broken, when last looked at
        self._turn = ""  # the queue that was served last
        self._ready = list(self._named)  # in serving order
        self._resting: dict[str, float] = {}  # queue -> until when
        self._first_rest_ends = math.inf
        self._active_at = dict.fromkeys(self._named, now)  # every queue that is ready or resting

    def resume_after(self, queue: str) -> None:
        if self._serves(queue):
            self._turn = queue

    def choose(self, want: int, now: float, backlog: bool) -> list[str]:
        """The queues to reserve `want` jobs from, in order. In a backlog, few will be empty."""
        if now >= self._first_rest_ends:
            for queue in [queue for queue, until in self._resting.items() if until <= now]:
                self.make_ready(queue)
            self._first_rest_ends = min(self._resting.values(), default=math.inf)
        ready = self._ready
        if len(ready) < 2:
            return ready[:]
        if not self._fair:
            return ready[: want + FEW_QUEUES]
        count = want + (3 if backlog else FEW_QUEUES)  # spare ones, for those that are empty
        at = bisect_right(ready, self._order(self._turn), key=self._order) if self._turn else 0
        chosen = ready[at : at + count]
        return chosen + ready[: min(at, count - len(chosen))]

    def served(self, queue: str, now: float) -> None:
        self._turn, self._active_at[queue] = queue, now
        self.closed.discard(queue)

    def rest(self, drained: Collection[str], closed: Collection[str], now: float) -> None:
        self.closed = self.closed.difference(drained).union(closed)
        if self._looks_at_all:
            return
        for queue in {*drained, *closed}:
            self._ready.remove(queue)
            rest = min(max((now - self._active_at[queue]) / 10, _SHORTEST_REST), _LONGEST_REST)
            self._resting[queue] = now + rest
            self._first_rest_ends = min(self._first_rest_ends, now + rest)

    def make_ready(self, queue: str) -> None:
        if self._resting.pop(queue, None) is not None:
            insort(self._ready, queue, key=self._order)

    def make_all_ready(self) -> None:
        for queue in list(self._resting):
            self.make_ready(queue)

    def has_more_than(self, looked_at: list[str]) -> bool:
        """Whether a queue is ready that the last call did not get to."""
        return not set(looked_at).issuperset(self._ready)

    def watched(self) -> list[str]:
        """The queues to block on while idle. A closed one has jobs, so it would never block."""
        return [queue for queue in self._most_active() if queue not in self.closed]

    def _most_active(self) -> list[str]:
        if len(self._active_at) <= FEW_QUEUES:
            return list(self._active_at)
        return sorted(self._active_at, key=self._active_at.__getitem__)[-FEW_QUEUES:]

    def hear(self, queues: Iterable[str], complete: bool, now: float) -> None:
        """Take in the queues that are active, or with `complete` all that there are."""
        self.many = not complete
        heard = set(filter(self._serves, queues))
        for queue in heard:
            if queue not in self._active_at:
                self._active_at[queue] = now
                insort(self._ready, queue, key=self._order)
            elif self.many:
                self._active_at[queue] = now
                self.make_ready(queue)
        if complete:
            self._forget(self._active_at.keys() - heard)
        else:
            recent = {q for q in self._most_active() if now - self._active_at[q] < ACTIVE_SECONDS}
            self._forget(self._resting.keys() - recent - self._limited)

    def _forget(self, queues: set[str]) -> None:
        self.closed -= queues
        for queue in queues:
            del self._active_at[queue]
            if self._resting.pop(queue, None) is None:
                self._ready.remove(queue)

    def _serves(self, queue: str) -> bool:
        return queue != self._unserved and (queue in self._named or not self._named)

    @property
    def _looks_at_all(self) -> bool:
        """Strict order holds only if every call looks at the queues that come first."""
        return not self.many and (not self._fair or len(self._active_at) == 1)
