"""A worker's executors: starting them, sharing out the slots, and ending those that are stuck."""

import contextlib
import itertools
import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence

from qwp.config.settings import Settings
from qwp.runtime.ipc.messages import Report
from qwp.runtime.supervisor import capacity, container_memory
from qwp.runtime.supervisor.executor_process import ExecutorProcess, without_executor
from qwp.runtime.supervisor.oom_kills import OomKills
from qwp.runtime.supervisor.output import Output
from qwp.runtime.throttled_log import warn_throttled
from qwp.store.exchange import Held
from qwp.telemetry.app_metrics.receiver import Receiver

log = logging.getLogger("qwp")

_RETRY_START_AFTER = 1.0
# While nobody reads the worker's output, any job that logs is blocked. These are seconds of that.
_EXCUSE_AFTER = 0.5  # no job is blamed for its timeout
_TAKE_NONE_AFTER = 3.0  # no new job is taken


class Executors:
    def __init__(
        self,
        settings: Settings,
        identity: tuple[str, str],
        output: Output,
        on_report: Callable[[Report], None],
        on_change: Callable[[], None],
        app_metrics: Receiver,
    ) -> None:
        self._settings, self._identity, self._output = settings, identity, output
        self._on_report, self._on_change, self._app_metrics = on_report, on_change, app_metrics
        self._numbers = itertools.count(1)
        self._start_from = 0.0
        self.oom_kills = OomKills(time.monotonic())
        self.failed_to_start = False  # one died while loading, and none has been ready since
        # An executor that has ended stays here until its jobs have been dealt with. Other threads
        # read this list, so it is replaced and never changed.
        self.all: list[ExecutorProcess] = []
        for _ in range(settings.processes):
            self._start(None)

    @property
    def alive(self) -> list[ExecutorProcess]:
        return [executor for executor in self.all if not executor.ended_at]

    def reap(self) -> Iterator[ExecutorProcess]:
        """Yield those that have just ended."""
        self.oom_kills.watch(time.monotonic())
        # As a container's process 1 we inherit the children of killed executors, so wait for any.
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                for executor in self.alive:
                    if executor.pid == ended[0]:
                        executor.mark_ended(ended[1], self.oom_kills)
                        if not executor.ready:
                            self._start_from = executor.ended_at + _RETRY_START_AFTER
                            self.failed_to_start |= executor.crashed
                        yield executor

    def forget(self, is_finished: Callable[[ExecutorProcess], bool]) -> None:
        self.all = [executor for executor in self.all if not is_finished(executor)]

    def end_stuck(self, now: float, shutting_down: bool) -> None:
        output = self._output
        for executor in self.alive:
            if executor.killed:
                continue
            if output.blocked:
                executor.kill()
            elif not executor.ready and now - executor.started_at > self._settings.load_timeout:
                log.error("killing an executor: %s", self.load_timeout_message)
                self.failed_to_start = executor.slow_to_load = True
                executor.kill()
            elif finding := executor.examine(now, shutting_down, now - output.full_at < 1):
                if finding.kill:
                    log.warning("killing an executor: %s", finding.problem)
                    executor.kill(None if output.stalled_for > _EXCUSE_AFTER else finding)
                else:
                    executor.drain(finding.problem)

    @property
    def load_timeout_message(self) -> str:
        limit = f"--load-timeout={self._settings.load_timeout:g} s"
        return f"importing the handlers took over {limit}, with any on_startup hooks"

    def adjust(self, now: float, suspects: Sequence[Held], may_start: bool) -> bool:
        """Start what is missing, and share out the slots. Returns whether any was started."""
        before = len(self.all)
        for executor in self.alive:
            if executor.waits_for_a_slot and executor.suspect not in suspects:
                executor.drain("its suspect has gone to another worker")
        may_start = may_start and now >= self._start_from and not self._output.blocked
        while may_start and self._take_step(suspects):
            pass
        alive, stalled_for = self.alive, self._output.stalled_for
        limits = capacity.slot_limits([each.occupancy for each in alive], self._demand(suspects))
        take_none = self._output.stderr_stalled_for > _TAKE_NONE_AFTER
        for executor, limit in zip(alive, limits, strict=True):
            executor.allow(0 if take_none else limit, stalled_for > _EXCUSE_AFTER)
        if any(executor.ready and executor.role == "taking" for executor in alive):
            self.failed_to_start = False
        return len(self.all) > before

    def _demand(self, suspects: Sequence[Held]) -> capacity.Demand:
        settings, waiting = self._settings, without_executor(suspects, self.all)
        exclusive = any(suspect.owner.exclusive for suspect in waiting)
        return capacity.Demand(settings.processes, settings.concurrency, len(waiting), exclusive)

    def _take_step(self, suspects: Sequence[Held]) -> bool:
        alive = self.alive
        if len(self.all) - len(alive) > self._settings.processes + capacity.MAX_ISOLATED:
            return False  # executors keep ending while Redis is away
        taking = [executor for executor in alive if executor.role == "taking"]

        def has_memory() -> bool:
            others = [executor.pid for executor in alive if executor not in taking]
            if container_memory.has_room([executor.pid for executor in taking], others):
                return True
            warn_throttled("waiting to start an executor", "the container's memory is too full")
            return False

        step = capacity.next_step([e.occupancy for e in alive], self._demand(suspects), has_memory)
        if step == "start":
            self._start(None)
        elif step == "isolate":
            waiting = without_executor(suspects, self.all)
            self._start(max(waiting, key=lambda suspect: suspect.owner.exclusive))
        elif step == "drain one":
            min(taking, key=lambda each: each.occupancy.claimed).drain("a suspect needs its memory")
        elif step == "drain all":
            for executor in taking:
                executor.drain("a job that needs the worker to itself")
        return step is not None

    def start_for_hooks(self) -> None:
        self._start(None, only_hooks=True)

    def _start(self, suspect: Held | None, only_hooks: bool = False) -> None:
        executor = ExecutorProcess(
            self._settings,
            self._identity,
            next(self._numbers),
            suspect,
            self._on_report,
            self._on_change,
            self._app_metrics.connect(),
            only_hooks,
        )
        self.all = [*self.all, executor]
