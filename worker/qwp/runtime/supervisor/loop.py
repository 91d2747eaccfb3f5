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
_BRISK_TICK = 0.01  # while waiting for something that is about to happen
_REDIS_PATIENCE = 5.0  # how long an exit, or the start of --burst, waits for Redis
_BURST_OVER = -1  # sent to the loop like a signal


def run_worker(settings: Settings) -> None:
    """Work until told to stop. Raises QueueError if the worker cannot run."""
    check_for_worker(settings)
    store, observers = Store(settings), Observers(settings)
    signals: SimpleQueue[int] = SimpleQueue()  # 0 only wakes the loop
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda received, _: signals.put(received))
    try:
        # In a pool, exiting to restart would earn CrashLoopBackOff.
        while Supervisor(settings, store, observers, signals).run() == "restart" and settings.pool:
            observers.flush_soon()
    finally:
        observers.close()


class Supervisor:
    """One life of a worker, from its first heartbeat to a restart or an exit."""

    def __init__(
        self, settings: Settings, store: Store, observers: Observers, signals: SimpleQueue[int]
    ) -> None:
        self._settings, self._store, self._observers = settings, store, observers
        self._signals = signals
        default_name = f"{socket.gethostname()}-{os.getpid()}-{os.urandom(2).hex()}"
        self._identity = os.urandom(6).hex(), settings.consumer_name or default_name
        logs.configure(settings.log_level, settings.log_format, worker=self._identity[1])
        self._started_at = time.monotonic()
        self._ending = ""  # why, once it is: restart, signal, burst or error
        self._error: QueueError | None = None
        self._state = WorkerState.STARTING
        self._numbers = itertools.count(1)
        self._children = [self._spawn() for _ in range(settings.processes)]

        self._lease = Lease(settings, store, self._identity, observers.record)
        self._upkeep = Upkeep(settings, store, observers.record)
        self._keeper = PeriodicTask("keep the lease", self._keep_lease)
        self._duties = [self._keeper, PeriodicTask("promote delayed jobs", self._upkeep.promote)]
        if not settings.queues:
            self._duties.append(PeriodicTask("discover queues", store.queues.scan_step))
        if settings.auto_retry_failed:
            self._duties.append(PeriodicTask("requeue failed jobs", self._upkeep.requeue_failed))
        if settings.burst:
            self._duties.append(PeriodicTask("tell whether jobs are left", self._end_burst))

    def run(self) -> str:
        """Returns why it ended."""
        while self._children:
            with contextlib.suppress(Empty):
                brisk = any(child.ended_at or child.leaving for child in self._children)
                self._on_signal(self._signals.get(timeout=_BRISK_TICK if brisk else _TICK))
            self._reap()
            self._follow_lease()
            now = time.monotonic()
            for child in self._children:
                if not child.ended_at:
                    child.watch(now, shutting_down=self._ending in ("signal", "error"))
            self._replace_ended(now)
            self._observers.tick(sum(len(child.slots.running()) for child in self._children))
        self._leave()
        if self._error:
            raise self._error
        log.info("worker stopped", extra={"reason": self._ending})
        return self._ending

    def _spawn(self) -> ExecutorProcess:
        number = next(self._numbers)
        return ExecutorProcess(
            self._settings, self._identity, number, self._observers.record, self._wake
        )

    def _wake(self) -> None:
        self._signals.put(0)

    def _keep_lease(self) -> float:
        first = self._lease.latest is None
        pause = self._lease.keep(self._state, self._children)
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
        if number == signal.SIGINT and self._ending == "signal":
            log.warning("interrupted again: stopping the running jobs, which return to the queue")
            for child in self._children:
                child.kill()
        elif number:
            self._end("burst" if number == _BURST_OVER else "signal")

    def _end(self, reason: str, error: QueueError | None = None) -> None:
        if not self._ending:
            log.info("finishing the running jobs, and taking no more", extra={"reason": reason})
        if self._ending in ("", "restart"):
            self._ending = reason
        self._error = self._error or error
        self._set_state(WorkerState.DRAINING)
        for child in self._children:
            child.drain()

    def _set_state(self, state: WorkerState) -> None:
        if state != self._state:
            self._state = state
            self._keeper.poke()

    def _reap(self) -> None:
        # Any child: as a container's process 1, we inherit what killed executors leave behind.
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                for child in self._children:
                    if child.pid == ended[0] and not child.ended_at:
                        child.ended(ended[1])
                        self._keeper.poke()
                        self._note_end_of(child)

    def _note_end_of(self, child: ExecutorProcess) -> None:
        if child.load_error:
            self._end("error", HandlerLoadError(child.load_error))
        elif child.crashed and not child.ready and self._state == WorkerState.STARTING:
            cause = f"cannot load the handlers: the process {child.cause_of_death}"
            self._end("error", HandlerLoadError(cause))
        elif child.crashed:
            log.warning("an executor %s", child.cause_of_death)
        elif child.leaving == "restart":
            self._end("restart")
        elif child.leaving and not self._ending:
            log.info("replacing an executor", extra={"reason": child.leaving})

    def _follow_lease(self) -> None:
        beat, error = self._lease.latest, self._keeper.error
        if broken := next((duty for duty in self._duties if not duty.alive), None):
            self._end("error", QueueError(f"the worker can no longer {broken.purpose}"))
        elif beat is None:
            # A pool's status names the cause, and its pods wait for it to be mended.
            refused = isinstance(error, RedisAuthError) and not self._settings.pool
            late = self._settings.burst and time.monotonic() - self._started_at > _REDIS_PATIENCE
            if error and (refused or late):
                self._end("error", error)
        elif beat.restart:
            self._end("restart")
        elif self._state == WorkerState.STARTING:
            if all(child.ready for child in self._children):
                self._observers.ready = True
                self._set_state(WorkerState.WORKING)
                queues = ",".join(self._settings.queues) or "*"
                log.info("worker ready", extra={"queues": queues, "redis": self._store.address})
        elif not self._ending:
            self._follow_standby(beat.standby)

    def _follow_standby(self, standby: bool) -> None:
        if standby != (self._state == WorkerState.STANDBY):
            log.info("standing by at the operator's request" if standby else "resuming work")
            self._set_state(WorkerState.STANDBY if standby else WorkerState.WORKING)
        if standby:
            self._observers.flush_soon()

    def _replace_ended(self, now: float) -> None:
        def is_over(child: ExecutorProcess) -> bool:
            # Without Redis, an exit leaves the jobs for another worker to recover.
            unreachable = self._lease.latest is None or now - child.ended_at > _REDIS_PATIENCE
            return child.settled.is_set() or bool(child.ended_at and self._ending and unreachable)

        staying = [child for child in self._children if not is_over(child)]
        if len(staying) < len(self._children):
            missing = 0 if self._ending else self._settings.processes - len(staying)
            self._children = staying + [self._spawn() for _ in range(missing)]
            self._keeper.poke()

    def _leave(self) -> None:
        for duty in self._duties:
            duty.stop()
        self._keeper.join(_REDIS_PATIENCE)
        if self._lease.latest:
            with contextlib.suppress(RedisError):  # then the lease lapses by itself
                self._store.workers.leave(self._identity[0])
