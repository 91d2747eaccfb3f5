"""The worker's main process. It never imports users' code, so no handler can stall it."""

import contextlib
import logging
import os
import signal
import socket
import time
from queue import Empty, SimpleQueue
from typing import TextIO, cast

from qwp.config.settings import Settings, check_for_worker
from qwp.errors import HandlerLoadError, QueueError, RedisAuthError, RedisError
from qwp.protocol import WorkerState
from qwp.runtime.failures import Wanted
from qwp.runtime.ipc.messages import Report
from qwp.runtime.supervisor.auditor import Auditor
from qwp.runtime.supervisor.executor_process import ExecutorProcess
from qwp.runtime.supervisor.executors import Executors
from qwp.runtime.supervisor.failure_relay import FailureRelay
from qwp.runtime.supervisor.lease import Lease
from qwp.runtime.supervisor.observers import Observers
from qwp.runtime.supervisor.output import Output
from qwp.runtime.supervisor.periodic_task import PeriodicTask
from qwp.runtime.supervisor.scheduler import Scheduler
from qwp.runtime.supervisor.sorter import Sorter
from qwp.runtime.supervisor.upkeep import Upkeep
from qwp.runtime.supervisor.usage import UsageMeter
from qwp.store import Store, eviction_warning
from qwp.store.rotation import FEW_QUEUES
from qwp.telemetry import logs

log = logging.getLogger("qwp")

_TICK = 0.1
_FAST_TICK = 0.01  # while an executor is exiting, to replace it without delay
_SHARING_TICK = 0.025  # while slots pass from one executor to another
# If we did not run for this long, the whole container was paused. Executors then look frozen.
_PAUSED_AFTER = 1.0
_LOG_TIMEOUT = 2.0  # how long an exit waits for stderr to take the last lines
_REDIS_TIMEOUT = 5.0  # how long an exit, or the start of --burst, waits for Redis
_WAKE, _BURST_OVER = 0, -1  # other threads send these to the loop, among the signals' numbers


def run_worker(settings: Settings) -> None:
    """Work until told to stop. Raises QueueError if the worker cannot run."""
    check_for_worker(settings)
    store, observers, output = Store(settings), Observers(settings), Output(settings.job_timeout)
    signals: SimpleQueue[int] = SimpleQueue()
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda received, _: signals.put(received))
    try:
        # Kubernetes delays a pod that exits repeatedly (CrashLoopBackOff), so in a pool we restart
        # without exiting.
        while True:
            reason = Supervisor(settings, store, observers, output, signals).run()
            if reason != "restart" or not settings.pool:
                break
            observers.flush_soon()
    finally:
        observers.close()
        output.wait_until_written(_LOG_TIMEOUT)


class Supervisor:
    """Runs a worker from its first heartbeat to a restart or an exit."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        observers: Observers,
        output: Output,
        signals: SimpleQueue[int],
    ) -> None:
        self._settings, self._store, self._observers = settings, store, observers
        self._output, self._signals = output, signals
        default_name = f"{socket.gethostname()}-{os.getpid()}-{os.urandom(2).hex()}"
        self._worker, name = os.urandom(6).hex(), settings.consumer_name or default_name
        identity = self._worker, name
        stream = cast(TextIO, output)
        logs.configure(settings.log_level, settings.log_format, stream, worker=name)
        self._started_at = time.monotonic()
        self._stop_reason = ""  # once it is stopping: restart, signal, burst or error
        self._error: QueueError | None = None
        self._state = WorkerState.STARTING
        self._meter = UsageMeter() if settings.pool else None
        self._relay = FailureRelay()
        lease = Lease(settings, store, identity, observers.record, self._meter, self._relay)
        self._lease = lease
        self._scheduler = Scheduler(settings, store, self._worker, lease, lambda: self._state)
        self._executors = Executors(
            settings, identity, output, self._on_report, self._wake, observers.app_metrics
        )

        auditor = Auditor(store)
        self._upkeep = Upkeep(
            settings, store, observers.record, lambda: lease.is_keeper, auditor.add
        )
        self._keeper_tasks = [PeriodicTask("promote delayed jobs", self._upkeep.promote)]
        if not settings.queues:
            self._keeper_tasks.append(PeriodicTask("discover queues", self._upkeep.discover))
        if not 0 < len(settings.queues) <= FEW_QUEUES:
            self._keeper_tasks.append(PeriodicTask("sweep the queues", self._upkeep.sweep))
        if settings.auto_retry_failed:
            requeue = PeriodicTask("requeue failed jobs", self._upkeep.requeue_failed)
            self._keeper_tasks.append(requeue)
        self._sorter = Sorter(settings, store, self._is_working_keeper)
        self._sort_task = None
        if settings.fair_by:
            self._sort_task = PeriodicTask("sort jobs by tenant", self._sorter.step)
            self._keeper_tasks.append(self._sort_task)
        self._lease_task = PeriodicTask("keep the lease", self._keep_lease)
        self._tasks = [self._lease_task, self._scheduler.task, auditor.task, *self._keeper_tasks]
        if settings.burst:
            self._tasks.append(PeriodicTask("tell whether jobs are left", self._end_burst))

    def run(self) -> str:
        """Returns why it ended."""
        executors, ticked_at, examine_from = self._executors, time.monotonic(), 0.0
        while executors.all or not self._stop_reason:
            self._output.check(ticked_at)
            suspects = self._lease.recoverer.suspects if self._state != WorkerState.STANDBY else []
            if executors.adjust(ticked_at, suspects, may_start=not self._stop_reason):
                self._lease_task.run_now()  # a heartbeat lets the new ones reserve
            with contextlib.suppress(Empty):
                self._on_signal(self._signals.get(timeout=self._tick()))
            for executor in executors.reap():
                self._lease_task.run_now()
                self._on_executor_ended(executor)
            self._act_on_heartbeat()
            now = time.monotonic()
            if now - ticked_at > _PAUSED_AFTER:
                examine_from = now + _PAUSED_AFTER / 2
            ticked_at = now
            if now >= examine_from:
                executors.end_stuck(now, shutting_down=self._stop_reason in ("signal", "error"))
            executors.forget(self._is_finished)
            self._relay_failures()
            busy = sum(executor.slots.count_running() for executor in executors.alive)
            self._observers.tick(busy, not (self._output.blocked or executors.failed_to_start))
        self._deregister()
        if self._error:
            raise self._error
        log.info("worker stopped", extra={"reason": self._stop_reason})
        return self._stop_reason

    def _is_working_keeper(self) -> bool:
        return self._lease.is_keeper and self._state == WorkerState.WORKING

    def _tick(self) -> float:
        executors = self._executors.all
        if any(executor.exit_reason or executor.killed for executor in executors):
            return _FAST_TICK
        sharing = any(executor.role != "taking" for executor in executors)
        return _SHARING_TICK if sharing and not self._stop_reason else _TICK

    def _relay_failures(self) -> None:
        executors, relay = self._executors, self._relay
        relay.hand_out(executors.alive)
        if not relay.has_work:
            for executor in executors.alive:
                if executor.only_hooks and not executor.failures:
                    executor.drain("its hooks have run")
        elif self._stop_reason and not executors.all:
            executors.start_for_hooks()

    def _wake(self) -> None:
        self._signals.put(_WAKE)

    def _on_report(self, report: Report) -> None:
        self._observers.record(report)
        if self._meter:
            self._meter.count_reported(report)
        if report.outcomes:
            self._output.note_progress()
        if report.handlers:
            self._relay.wanted = Wanted("failure" in report.hooks, "worker_error" in report.hooks)
            self._scheduler.on_loaded(report.schedules)
        if report.any_isolated:
            self._lease_task.run_now()

    def _keep_lease(self) -> float:
        first, was_keeper = self._lease.last_reply is None, self._lease.is_keeper
        executors = self._executors
        pause = self._lease.keep(self._state, executors.all, executors.oom_kills.of_executors)
        self._wake()
        self._scheduler.on_heartbeat()
        if self._lease.is_keeper and not was_keeper:
            for task in self._keeper_tasks:
                task.run_now()
        if first:
            with contextlib.suppress(RedisError):  # an ACL may deny INFO
                if warning := eviction_warning(self._store.server_info()):
                    log.warning(warning)
        return pause

    def _end_burst(self) -> float:
        working = self._state == WorkerState.WORKING and self._scheduler.has_looked
        if working and self._upkeep.nothing_left():
            self._signals.put(_BURST_OVER)
        return _TICK / 2

    def _on_signal(self, number: int) -> None:
        if number == signal.SIGINT and self._stop_reason == "signal":
            log.warning("interrupted again: stopping the running jobs, which return to the queue")
            self._relay.give_up("the worker was interrupted")
            for executor in self._executors.alive:
                executor.kill()
        elif number != _WAKE:
            self._stop("burst" if number == _BURST_OVER else "signal")

    def _stop(self, reason: str, error: QueueError | None = None) -> None:
        if not self._stop_reason:
            log.info("finishing the running jobs, and taking no more", extra={"reason": reason})
        if self._stop_reason in ("", "restart"):
            self._stop_reason = reason
        self._error = self._error or error
        self._set_state(WorkerState.DRAINING)
        for executor in self._executors.alive:
            executor.mark_worker_stopping()
            if not executor.only_hooks:
                executor.drain(reason)

    def _set_state(self, state: WorkerState) -> None:
        if state != self._state:
            self._state = state
            self._scheduler.task.run_now()
            self._lease_task.run_now()

    def _on_executor_ended(self, executor: ExecutorProcess) -> None:
        if executor.only_hooks and not (executor.has_run_hooks or executor.slots.running()):
            self._relay.give_up("the worker is stopping, and an executor for it has failed")
        if executor.load_error:
            self._stop("error", HandlerLoadError(executor.load_error))
        elif executor.startup_error and self._state == WorkerState.STARTING:
            self._stop("error", HandlerLoadError(executor.startup_error))
        elif executor.startup_error:  # perhaps a database is away for a moment, so try again
            log.error("an executor could not start: %s", executor.startup_error)
        elif executor.crashed and not executor.ready and self._state == WorkerState.STARTING:
            cause = f"cannot load the handlers: the process {executor.cause_of_death}"
            self._stop("error", HandlerLoadError(cause))
        elif executor.slow_to_load and self._state == WorkerState.STARTING:
            cause = f"cannot load the handlers: {self._executors.load_timeout_message}"
            self._stop("error", HandlerLoadError(cause))
        elif executor.crashed:
            log.warning("an executor %s", executor.cause_of_death)
        elif executor.exit_reason == "restart":
            self._stop("restart")
        elif executor.exit_reason and not (self._stop_reason or executor.suspect):
            log.info("replacing an executor", extra={"reason": executor.drain_reason})

    def _act_on_heartbeat(self) -> None:
        beat, error = self._lease.last_reply, self._lease_task.error
        if broken := next((task for task in self._tasks if not task.alive), None):
            self._stop("error", QueueError(f"the worker can no longer {broken.purpose}"))
        elif beat is None:
            # A wrong password ends a worker, except in a pool: there the operator reports it in the
            # pool's status, and the pod keeps trying.
            refused = isinstance(error, RedisAuthError) and not self._settings.pool
            late = self._settings.burst and time.monotonic() - self._started_at > _REDIS_TIMEOUT
            if error and (refused or late):
                self._stop("error", error)
        elif beat.restart:
            self._stop("restart")
        elif self._state == WorkerState.STARTING:
            first = [e for e in self._executors.all if e.number <= self._settings.processes]
            if all(executor.ready for executor in first):
                self._observers.ready = True
                self._set_state(WorkerState.WORKING)
                queues = ",".join(self._settings.queues) or "*"
                log.info("worker ready", extra={"queues": queues, "redis": self._store.address})
        elif not self._stop_reason:
            self._set_standby(beat.standby)

    def _set_standby(self, standby: bool) -> None:
        if standby != (self._state == WorkerState.STANDBY):
            log.info("standing by at the operator's request" if standby else "resuming work")
            self._set_state(WorkerState.STANDBY if standby else WorkerState.WORKING)
        if standby:
            self._observers.flush_soon()

    def _is_finished(self, executor: ExecutorProcess) -> bool:
        if executor.settled.is_set():
            return True
        # If we are stopping and cannot reach Redis, give up: another worker recovers the jobs.
        unreachable = self._lease.last_reply is None or (
            self._lease_task.error is not None
            and time.monotonic() - executor.ended_at > _REDIS_TIMEOUT
        )
        return bool(executor.ended_at and self._stop_reason and unreachable)

    def _deregister(self) -> None:
        for task in self._tasks:
            task.stop()
        self._lease_task.join(_REDIS_TIMEOUT)
        if self._sort_task:  # or it could sort a last batch after we have handed the lists back
            self._sort_task.join(_REDIS_TIMEOUT)
        if self._lease.last_reply:
            with contextlib.suppress(RedisError):  # then the lease lapses by itself
                self._store.workers.leave(self._worker)
                if self._settings.fair_by:
                    self._sorter.hand_back()
