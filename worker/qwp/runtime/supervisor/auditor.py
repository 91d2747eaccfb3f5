"""The keeper's audits of records. They may take seconds, so they have a thread of their own."""

import threading
from collections.abc import Iterable

from qwp.runtime.supervisor.periodic_task import PeriodicTask
from qwp.store import Store


class Auditor:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._due: dict[str, None] = {}  # queues, in the order in which they fell due
        self.task = PeriodicTask("audit jobs' records", self._step)

    def add(self, queues: Iterable[str]) -> None:
        self._due.update(dict.fromkeys(queues))
        self.task.run_now()

    def _step(self) -> float:
        for queue in list(self._due):
            del self._due[queue]
            for _ in self._store.audit(queue):
                pass
        return 0.0 if self._due else threading.TIMEOUT_MAX
