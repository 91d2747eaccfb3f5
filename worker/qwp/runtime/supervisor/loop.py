"""The worker's main process. It never imports users' code, so no handler can stall it."""

import contextlib
import itertools
import logging
import os
import signal
import socket
import time
from queue import Empty, SimpleQueue

from qwp.config.settings import Settings, check_for_worker
from qwp.errors import HandlerLoadError, QueueError, RedisAuthError, RedisError
from qwp.protocol import WorkerState
from qwp.runtime.supervisor.executor_process import ExecutorProcess
from qwp.runtime.supervisor.lease import Lease
from qwp.runtime.supervisor.observers import Observers
from qwp.runtime.supervisor.periodic_task import PeriodicTask
from qwp.runtime.supervisor.upkeep import Upkeep
from qwp.store import Store, eviction_warning
from qwp.telemetry import logs

log = logging.getLogger("qwp")

_TICK = 0.1
_FAST_TICK = 0.01  # while an executor is exiting, to replace it without delay
_REDIS_TIMEOUT = 5.0  # how long an exit, or the start of --burst, waits for Redis
_BURST_OVER = -1  # sent to the loop like a signal


def run_worker(settings: Settings) -> None:
    """Work until told to stop. Raises QueueError if the worker cannot run."""
    check_for_worker(settings)
    store, observers = Store(settings), Observers(settings)
    signals: SimpleQueue[int] = SimpleQueue()  # 0 only wakes the loop
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda received, _: signals.put(received))
    try:
        # Kubernetes delays a pod that exits repeatedly (CrashLoopBackOff), so in a pool we restart
        # without exiting.
        while Supervisor(settings, store, observers, signals).run() == "restart" and settings.pool:
            observers.flush_soon()
    finally:
        observers.close()


class Supervisor:
    """Runs a worker from its first heartbeat to a restart or an exit."""

    def __init__(
        self, settings: Settings, store: Store, observers: Observers, signals: SimpleQueue[int]
    ) -> None:
        self._settings, self._store, self._observers = settings, store, observers
        self._signals = signals
        default_name = f"{socket.gethostname()}-{os.getpid()}-{os.urandom(2).hex()}"
        self._identity = os.urandom(6).hex(), settings.consumer_name or default_name
        logs.configure(settings.log_level, settings.log_format, worker=self._identity[1])
        self._started_at = time.monotonic()
        self._stop_reason = ""  # once it is stopping: restart, signal, burst or error
        self._error: QueueError | None = None
        self._state = WorkerState.STARTING
        self._numbers = itertools.count(1)
        self._executors = [self._spawn() for _ in range(settings.processes)]

        self._lease = Lease(settings, store, self._identity, observers.record)
        self._upkeep = Upkeep(settings, store, observers.record)
        self._lease_task = PeriodicTask("keep the lease", self._keep_lease)
        self._tasks = [self._lease_task, PeriodicTask("promote delayed jobs", self._upkeep.promote)]
        if not settings.queues:
            self._tasks.append(PeriodicTask("discover queues", store.queues.scan_step))
        if settings.auto_retry_failed:
            self._tasks.append(PeriodicTask("requeue failed jobs", self._upkeep.requeue_failed))
        if settings.burst:
            self._tasks.append(PeriodicTask("tell whether jobs are left", self._end_burst))

    def run(self) -> str:
        """Returns why it ended."""
        while self._executors:
            with contextlib.suppress(Empty):
                any_exiting = any(
                    executor.ended_at or executor.exit_reason for executor in self._executors
                )
                self._on_signal(self._signals.get(timeout=_FAST_TICK if any_exiting else _TICK))
            self._reap()
            self._act_on_heartbeat()
            now = time.monotonic()
            for executor in self._executors:
                if not executor.ended_at:
                    executor.enforce_timeouts(
                        now, shutting_down=self._stop_reason in ("signal", "error")
                    )
            self._replace_ended(now)
            self._observers.tick(sum(len(executor.slots.running()) for executor in self._executors))
        self._deregister()
        if self._error:
            raise self._error
        log.info("worker stopped", extra={"reason": self._stop_reason})
        return self._stop_reason

    def _spawn(self) -> ExecutorProcess:
        number = next(self._numbers)
        return ExecutorProcess(
            self._settings, self._identity, number, self._observers.record, self._wake
        )

    def _wake(self) -> None:
        self._signals.put(0)

    def _keep_lease(self) -> float:
        first = self._lease.last_reply is None
        pause = self._lease.keep(self._state, self._executors)
        self._wake()
        if first:
            with contextlib.suppress(RedisError):  # an ACL may deny INFO
                if warning := eviction_warning(self._store.server_info()):
                    log.warning(warning)
        return pause

    def _end_burst(self) -> float:
        if self._state == WorkerState.WORKING and self._upkeep.nothing_left():
            self._signals.put(_BURST_OVER)
        return _TICK / 2

    def _on_signal(self, number: int) -> None:
        if number == signal.SIGINT and self._stop_reason == "signal":
            log.warning("interrupted again: stopping the running jobs, which return to the queue")
            for executor in self._executors:
                executor.kill()
        elif number:
            self._stop("burst" if number == _BURST_OVER else "signal")

    def _stop(self, reason: str, error: QueueError | None = None) -> None:
        if not self._stop_reason:
            log.info("finishing the running jobs, and taking no more", extra={"reason": reason})
        if self._stop_reason in ("", "restart"):
            self._stop_reason = reason
        self._error = self._error or error
        self._set_state(WorkerState.DRAINING)
        for executor in self._executors:
            executor.drain()

    def _set_state(self, state: WorkerState) -> None:
        if state != self._state:
            self._state = state
            self._lease_task.run_now()

    def _reap(self) -> None:
        # As a container's process 1 we inherit the children of killed executors, so wait for any.
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                for executor in self._executors:
                    if executor.pid == ended[0] and not executor.ended_at:
                        executor.mark_ended(ended[1])
                        self._lease_task.run_now()
                        self._on_executor_ended(executor)

    def _on_executor_ended(self, executor: ExecutorProcess) -> None:
        if executor.load_error:
            self._stop("error", HandlerLoadError(executor.load_error))
        elif executor.crashed and not executor.ready and self._state == WorkerState.STARTING:
            cause = f"cannot load the handlers: the process {executor.cause_of_death}"
            self._stop("error", HandlerLoadError(cause))
        elif executor.crashed:
            log.warning("an executor %s", executor.cause_of_death)
        elif executor.exit_reason == "restart":
            self._stop("restart")
        elif executor.exit_reason and not self._stop_reason:
            log.info("replacing an executor", extra={"reason": executor.exit_reason})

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
            if all(executor.ready for executor in self._executors):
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

    def _replace_ended(self, now: float) -> None:
        def is_finished(executor: ExecutorProcess) -> bool:
            # If we are stopping and cannot reach Redis, give up: another worker recovers the jobs.
            unreachable = self._lease.last_reply is None or now - executor.ended_at > _REDIS_TIMEOUT
            return executor.settled.is_set() or bool(
                executor.ended_at and self._stop_reason and unreachable
            )

        remaining = [executor for executor in self._executors if not is_finished(executor)]
        if len(remaining) < len(self._executors):
            missing = 0 if self._stop_reason else self._settings.processes - len(remaining)
            self._executors = remaining + [self._spawn() for _ in range(missing)]
            self._lease_task.run_now()

    def _deregister(self) -> None:
        for task in self._tasks:
            task.stop()
        self._lease_task.join(_REDIS_TIMEOUT)
        if self._lease.last_reply:
            with contextlib.suppress(RedisError):  # then the lease lapses by itself
                self._store.workers.leave(self._identity[0])
