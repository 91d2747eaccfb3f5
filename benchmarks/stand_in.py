"""A busy worker as Redis sees it, without its processes, so that hundreds fit on one machine."""

import os
import threading
from types import SimpleNamespace
from typing import cast

from benchmarks.harness import BenchmarkError
from qwp.config.settings import load
from qwp.protocol import WorkerState
from qwp.runtime.supervisor.executor_process import ExecutorProcess
from qwp.runtime.supervisor.failure_relay import FailureRelay
from qwp.runtime.supervisor.lease import Lease
from qwp.runtime.supervisor.periodic_task import PeriodicTask
from qwp.runtime.supervisor.upkeep import Upkeep
from qwp.store import Store
from qwp.store.exchange import Settlement

QUEUE = "bench"


class StandIn:
    """Runs a supervisor's own tasks, in threads and on connections of its own.

    It reserves jobs as an executor does, but never runs them.
    """

    def __init__(self, url: str, slots: int) -> None:
        settings = load({"redis_url": url, "queues": QUEUE, "concurrency": slots}, environ={})
        self.id = os.urandom(6).hex()
        self.heartbeats = 0
        self.tokens: list[str] = []  # of the jobs that it holds, oldest first
        self._slots = slots
        self._store, self._executor_store = Store(settings), Store(settings)
        self._exchange = self._executor_store.exchange(self.id, 1)
        running = SimpleNamespace(
            role="taking",
            recall=lambda: None,
            number=1,
            ended_at=0.0,
            suspect=None,
            waits_for_a_slot=False,
            settled=threading.Event(),
        )
        self._executor = cast(ExecutorProcess, running)
        listeners = (lambda report: None), None, FailureRelay()
        self._lease = Lease(settings, self._store, (self.id, self.id), *listeners)
        self._upkeep = Upkeep(
            settings, self._store, lambda report: None, lambda: self.is_keeper, lambda queues: None
        )
        self._tasks: list[PeriodicTask] = []
        self._keep_lease()  # without a lease it could reserve nothing

    def start_upkeep(self) -> None:
        self._tasks = [
            PeriodicTask("keep the lease", self._keep_lease),
            PeriodicTask("promote delayed jobs", self._upkeep.promote),
        ]

    @property
    def is_keeper(self) -> bool:
        return self._lease.is_keeper

    @property
    def healthy(self) -> bool:
        return all(task.alive and not task.error for task in self._tasks)

    def fill_slots(self) -> None:
        while free := self._slots - len(self.tokens):
            reply, _ = self._exchange.call([], free)
            if not reply.places():
                raise BenchmarkError(f"a stand-in got no job for {free} slots: {reply.state}")
            self.tokens += [token for _, token in reply.places()]

    def end_jobs(self) -> None:
        """Acknowledge each in a call of its own, oldest first."""
        for token in self.tokens:
            self._exchange.call([Settlement(QUEUE, token, "done")], 0)
        self.tokens = []

    def close(self) -> None:
        for task in self._tasks:
            task.stop()
        for task in self._tasks:
            task.join(10)
        self._store.close()
        self._executor_store.close()

    def _keep_lease(self) -> float:
        pause = self._lease.keep(WorkerState.WORKING, [self._executor], 0)
        self.heartbeats += 1
        return pause
