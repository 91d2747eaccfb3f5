"""An executor's thread that notices timeouts and stalls, and listens to the supervisor."""

import select
import threading
from collections.abc import Callable
from time import monotonic

from qwp.runtime.executor.runner import Runner
from qwp.runtime.ipc.slots import (
    CLAIMED,
    LIMIT,
    LOOP_BLOCKED_SINCE,
    PULSE,
    RECALLS,
    STUCK_FOR,
    Slots,
)

# A thread that spins on the CPU makes each wake-up 5 ms late, which must show as a stall.
_TICK = 0.025
_IDLE_TICK = 0.2


class Watchdog:
    def __init__(self, slots: Slots, concurrency: int, runner: Runner) -> None:
        self._shared, self._concurrency, self._runner = slots.shared, concurrency, runner
        # Outside a job, the main thread can still hang on a handler's objects or locks. So it gives
        # each such step a new number, and a number that stays means that it is stuck. It sets 0
        # while it waits for something that has its own time limit.
        self.step = 0
        self.limit_seen = 0.0  # the limit on slots that the main thread last acted on

    def start(self, config_pipe: int, drain: Callable[[], None], wake: Callable[[], None]) -> None:
        """Call `drain` when the pipe closes, and `wake` when the supervisor has news."""
        self._shared[PULSE] = monotonic()
        arguments = config_pipe, drain, wake
        threading.Thread(target=self._run, args=arguments, name="qwp-watchdog", daemon=True).start()

    def _run(self, config_pipe: int, drain: Callable[[], None], wake: Callable[[], None]) -> None:
        shared, stalls, step, recalls = self._shared, self._runner.stalls, 0, 0.0
        pipe = select.poll()
        pipe.register(config_pipe, select.POLLIN)
        while True:
            any_neighbours = self._concurrency > 1 and shared[CLAIMED] > 0
            tick = _TICK if any_neighbours or self.limit_seen < self._concurrency else _IDLE_TICK
            stalls.expect_wake_up(monotonic() + tick)
            if pipe.poll(tick * 1000):
                pipe.unregister(config_pipe)
                drain()
            shared[PULSE] = now = monotonic()
            self._runner.measure_stalls(now, tick)
            shared[LOOP_BLOCKED_SINCE] = stalls.probe_sent_at
            # Counted in ticks, not by the clock, since a held GIL stops the main thread as well.
            shared[STUCK_FOR] = shared[STUCK_FOR] + tick if step and step == self.step else 0
            step = self.step
            self._runner.enforce_timeouts(now)
            if self.limit_seen != shared[LIMIT] or recalls != shared[RECALLS]:
                recalls = shared[RECALLS]
                wake()
