"""Settling the jobs that nobody is running: those of our ended executors, and of lost workers.

Each call settles one batch at most, so that heartbeats go on between batches.
"""

import random
import time
from collections.abc import Callable, Sequence

from qwp.config.settings import Settings
from qwp.job import Job
from qwp.runtime import results
from qwp.runtime.ipc.messages import Report
from qwp.runtime.results import JobResult
from qwp.runtime.supervisor import recovery
from qwp.runtime.supervisor.capacity import MAX_ISOLATED
from qwp.runtime.supervisor.executor_process import ExecutorProcess, without_executor
from qwp.runtime.supervisor.failure_relay import FailureRelay
from qwp.runtime.supervisor.usage import UsageMeter
from qwp.runtime.throttled_log import warn_about_queues
from qwp.store import Store
from qwp.store.exchange import Held

# A job can lose its owner with nothing to tell us: Redis lost writes in a failover, or the job
# could not be put back at the first try. So search this often regardless.
_SEARCH_EVERY = 15.0
_SAMPLED_QUEUES = 32
_PASS_SUSPECTS_EVERY = 5.0


class Recoverer:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        worker: str,
        on_report: Callable[[Report], None],
        meter: UsageMeter | None,
        relay: FailureRelay,
    ) -> None:
        self._settings, self._store, self._worker = settings, store, worker
        self._on_report, self._meter, self._relay = on_report, meter, relay
        self._search_every = min(settings.lease, _SEARCH_EVERY)
        self.suspects: list[Held] = []  # handed over by executors, oldest first
        self.suspects_changed = False
        self._own_search_at = self._orphan_search_at = self._pass_suspects_at = 0.0
        self._lapsed, self._skip = "", 0
        self._stuck: set[Held] = set()  # could not be put back; tried again at the next search
        self._calls = 0
        self._unconfirmed: list[JobResult] = []  # sent to Redis, which has yet to answer

    def search_own_jobs_soon(self) -> None:
        self._own_search_at = 0.0

    def recover_own_jobs(
        self, executors: Sequence[ExecutorProcess], working: bool, now: float
    ) -> bool:
        """`now` is Redis's clock. Returns whether there is more to do."""
        self._confirm()
        ended = {e.number: e for e in executors if e.ended_at and not e.settled.is_set()}
        if working:
            self._pass_on_suspects(executors)
        give_up_suspects = not working and bool(self.suspects)
        if time.monotonic() >= self._own_search_at:
            self._stuck.clear()
        elif not (ended or self.suspects_changed or give_up_suspects):
            return False
        self.suspects_changed, self._own_search_at = False, 0.0  # 0 until we have the list
        alive = [
            each for each in executors if each.number not in ended and not each.settled.is_set()
        ]
        held = self._store.workers.held(self._worker, [each.number for each in alive])
        self._own_search_at = time.monotonic() + self._search_every
        for executor in ended.values():
            self._relay.take_over(executor, held)
            if self._meter:
                self._meter.count_interrupted(executor, held)

        suspects = [job for job in held if job.owner.awaits_isolation]
        self.suspects = sorted(suspects, key=lambda job: job.owner.call)
        attended = {0, *(each.number for each in alive)}
        unattended = [job for job in held if job.owner.executor not in attended]
        if not working:
            unattended += without_executor(suspects, alive)
        endings = {number: executor.ending() for number, executor in ended.items()}

        def decide(owned: Held, job: Job) -> JobResult:
            if ending := endings.get(owned.owner.executor):
                return recovery.after_executor_ended(ending, owned, job, now)
            return results.released(owned.queue, owned.token, job, started=True)

        if self._settle_batch(unattended, decide, now):
            self.suspects_changed = True
            return True
        if not working:
            self.suspects = []
        for executor in ended.values():
            executor.settled.set()
        return False

    def recover_orphans(self, lapsed: str, only_dead: bool, now: float) -> bool:
        """For the keeper. `lapsed` changes when a lease lapses. Returns whether there is more."""
        self._confirm()
        began = time.monotonic()
        if began >= self._orphan_search_at:
            self._orphan_search_at = began + self._search_every
            queues = self._settings.queues or self._store.queues.active()
            sample = random.sample(queues, min(len(queues), _SAMPLED_QUEUES))
        elif lapsed and lapsed != self._lapsed:
            sample = []
        else:
            return False
        self._lapsed = ""  # until we have been through them all
        found = self._store.workers.orphans(only_dead, self._skip, sample)
        if time.monotonic() - began > self._settings.lease / 2:
            return True  # Redis was away during that call, so those workers may be alive

        def decide(owned: Held, job: Job) -> JobResult:
            cause = found.causes.get(owned.owner.worker, "")
            return recovery.after_worker_lost(owned, job, cause, self._settings.retry_delay, now)

        if found.jobs and not self._stuck.issuperset(found.jobs):
            self._settle_batch(found.jobs, decide, now)
            return True
        self._skip = found.next_skip
        if not (found.left_out or found.next_skip):
            self._lapsed = lapsed
        return bool(found.next_skip)

    def _pass_on_suspects(self, executors: Sequence[ExecutorProcess]) -> None:
        """We run only a few at a time. If they are slow, let other workers have those that wait."""
        able = [executor for executor in executors if not executor.waits_for_a_slot]
        waiting = [job for job in without_executor(self.suspects, able) if not job.owner.exclusive]
        if waiting and time.monotonic() < self._pass_suspects_at:
            return
        self._pass_suspects_at = time.monotonic() + _PASS_SUSPECTS_EVERY
        if waiting:
            self.suspects_changed = True
            self._store.workers.pass_suspects(self._worker, waiting[-MAX_ISOLATED:])

    def _settle_batch(self, held: list[Held], decide: recovery.Decide, now: float) -> bool:
        """Returns whether there are more."""
        # Each recovered job goes to the front of its queue, so the oldest must be put back last.
        held = sorted(set(held) - self._stuck, key=lambda job: job.owner.reservation_order)[::-1]
        if not held:
            return False
        bodies = self._store.workers.read(held)
        read = zip(held, bodies, strict=False)
        self._calls += 1
        self._unconfirmed = [
            recovery.decode_and_decide(job, data, now, decide)
            for job, data in read
            if data is not None
        ]
        self._confirm()
        return len(bodies) < len(held)

    def _confirm(self) -> None:
        """Settle the batch. If the reply is lost, only the same call can tell what became of it."""
        if not (batch := self._unconfirmed):
            return
        settlements = [result.settlement for result in batch]
        reply = self._store.workers.settle(settlements, self._worker, self._calls)
        self._unconfirmed = []
        self._stuck.update(Held(s.queue, s.token) for s in settlements if s.token in reply.stuck)
        warn_about_queues(reply.problems)
        self._relay.add_settled(batch, reply)
        self._on_report(results.log_and_report(batch, reply))
        if trimmed := results.trim_after(batch, reply, self._store):
            self._on_report(trimmed)
