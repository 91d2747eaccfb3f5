"""A thread of the supervisor that repeats one task, and keeps trying while Redis fails."""

import threading
from collections.abc import Callable

from qwp.errors import RedisError
from qwp.runtime.throttled_log import warn_throttled

_RETRY_REDIS_AFTER = 0.25


class PeriodicTask:
    """Calls `step`, which returns the seconds until it wants to be called again."""

    def __init__(self, purpose: str, step: Callable[[], float]) -> None:
        self.purpose, self._step = purpose, step
        self.error: RedisError | None = None  # of the latest step
        self._due = threading.Event()
        self._stopped = False
        self._thread = threading.Thread(target=self._run, name=purpose, daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def run_now(self) -> None:
        self._due.set()

    def stop(self) -> None:
        self._stopped = True
        self.run_now()

    def join(self, timeout: float) -> None:
        self._thread.join(timeout)

    def _run(self) -> None:
        while not self._stopped:
            try:
                pause, self.error = self._step(), None
            except RedisError as error:
                pause, self.error = _RETRY_REDIS_AFTER, error
                warn_throttled(f"cannot {self.purpose}", error)
            if self._due.wait(pause):
                self._due.clear()
