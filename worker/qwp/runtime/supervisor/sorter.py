"""The supervisor's part in --fair-by: sorting while executors are busy, and handing jobs back."""

from collections.abc import Callable

from qwp.config.settings import Settings
from qwp.runtime.throttled_log import warn_about_queues
from qwp.store import Store
from qwp.store.rotation import FEW_QUEUES

_SORT_EVERY = 0.25
_QUEUES_A_CALL = 100


class Sorter:
    def __init__(self, settings: Settings, store: Store, is_on_duty: Callable[[], bool]) -> None:
        """Only a keeper that takes jobs is on duty: sorted jobs are hidden from other workers."""
        self._settings, self._store, self._is_on_duty = settings, store, is_on_duty

    def step(self) -> float:
        """Returns the seconds until the next step."""
        if not self._is_on_duty():
            return _SORT_EVERY
        named, pause = self._settings.queues, _SORT_EVERY
        queues = named if 0 < len(named) <= FEW_QUEUES else self._store.queues.active()
        queues = [queue for queue in queues if queue != self._settings.forward_unknown_to]
        for start in range(0, len(queues), _QUEUES_A_CALL):
            reply = self._store.tenants.keep_up(queues[start : start + _QUEUES_A_CALL])
            warn_about_queues(reply.problems)
            if reply.wait is not None:
                pause = min(pause, reply.wait / 1000)
        return pause

    def hand_back(self) -> None:
        """Once this worker has left: merge, if the others on a queue cannot see tenants' lists."""
        snapshot = self._store.snapshot(self._settings.queues)
        for queue in filter(snapshot.is_stranded, snapshot.queues):
            while self._store.tenants.merge_stranded(queue):
                pass
