"""Starts each pool's pass when it is due, in a thread that ends with the pass.

With a thread for each pass, no pool waits for another's Redis. Pools do not sleep in threads of
their own: after a moment without CPU a thousand would wake together, and their competition for the
GIL would starve the thread that renews the Lease. Here, late passes wait in a queue instead.
"""

import heapq
import itertools
import logging
import math
import threading
import time
from collections.abc import Callable

log = logging.getLogger(__name__)

Task = Callable[[], None]

FIRST = -math.inf  # as a time: ahead of every task that is late
_RETRY_AFTER = 1.0  # seconds, when the system refuses another thread


class Scheduler:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._due: dict[Task, float] = {}
        # A heap. An entry is out of date, and is skipped, if `_due` has another time for its task.
        self._queue: list[tuple[float, int, Task]] = []
        self._tie_breaker = itertools.count()
        threading.Thread(target=self._run, name="scheduler", daemon=True).start()

    def run_by(self, when: float, task: Task) -> None:
        """Run the task once, at this monotonic time, unless it is already due sooner."""
        with self._changed:
            if when < self._due.get(task, math.inf):
                self._due[task] = when
                heapq.heappush(self._queue, (when, next(self._tie_breaker), task))
                if self._queue[0][0] == when:
                    self._changed.notify()

    def _run(self) -> None:
        while True:
            task = self._next_due()
            try:
                # This returns once the thread runs, so tasks start no faster than there is CPU.
                threading.Thread(target=task, name="pass", daemon=True).start()
            except RuntimeError as error:
                log.warning("Cannot start a pass, and will try again: %s", error)
                self.run_by(time.monotonic(), task)
                time.sleep(_RETRY_AFTER)

    def _next_due(self) -> Task:
        with self._changed:
            while True:
                if not self._queue:
                    self._changed.wait()
                elif (early := self._queue[0][0] - time.monotonic()) > 0:
                    self._changed.wait(early)
                else:
                    when, _, task = heapq.heappop(self._queue)
                    if self._due.get(task) == when:
                        del self._due[task]
                        return task
