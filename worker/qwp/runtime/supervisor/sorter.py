"""The supervisor's part in --fair-by: sorting while executors are busy, and handing jobs back."""

import time
from collections import deque
from collections.abc import Callable

from qwp.config.settings import Settings
from qwp.runtime.throttled_log import warn_about_queues
from qwp.store import Store
from qwp.store.rotation import FEW_QUEUES

_STEP_SECONDS, _SHORTEST_STEP = 0.25, 0.02
_QUEUES_PER_CALL = 100


class Sorter:
    def __init__(self, settings: Settings, store: Store, is_on_duty: Callable[[], bool]) -> None:
        """Only a keeper that takes jobs is on duty: sorted jobs are hidden from other workers."""
        self._settings, self._store, self._is_on_duty = settings, store, is_on_duty

    def step(self) -> float:
        """Returns the seconds until the next step."""
        if not self._is_on_duty():
            return _STEP_SECONDS
        named = self._settings.queues
        queues = named if 0 < len(named) <= FEW_QUEUES else self._store.queues.active()
        served = [queue for queue in queues if queue != self._settings.forward_unknown_to]
        next_step = time.monotonic() + self._keep_up(served)
        self._sort(served, until=next_step)
        return max(next_step - time.monotonic(), 0)

    def _keep_up(self, queues: list[str]) -> float:
        """Returns the seconds until it is due again."""
        pause = _STEP_SECONDS
        while queues:
            reply = self._store.tenants.keep_up(queues[:_QUEUES_PER_CALL])
            warn_about_queues(reply.problems)
            if reply.wait is not None:
                pause = min(pause, max(reply.wait / 1000, _SHORTEST_STEP))
            queues = queues[reply.done :]
        return pause

    def _sort(self, queues: list[str], until: float) -> None:
        """Look at every queue once. Those with a flood then take turns, while there is time."""
        flooded: deque[str] = deque()
        for start in range(0, len(queues), _QUEUES_PER_CALL):
            flooded += self._sort_batch(queues[start : start + _QUEUES_PER_CALL])
        while flooded and self._is_on_duty():
            flooded += self._sort_batch([flooded.popleft()])
            if time.monotonic() >= until:
                break

    def _sort_batch(self, queues: list[str]) -> tuple[str, ...]:
        reply = self._store.tenants.sort(queues)
        warn_about_queues(reply.problems)
        return reply.unfinished

    def hand_back(self) -> None:
        """Once this worker has left: merge, if the others on a queue cannot see tenants' lists."""
        snapshot = self._store.snapshot(self._settings.queues)
        for queue in filter(snapshot.is_stranded, snapshot.queues):
            while self._store.tenants.merge_stranded(queue):
                pass
