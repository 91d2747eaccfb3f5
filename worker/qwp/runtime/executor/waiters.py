"""Waiting in Redis for a push, so that an idle executor needs no polling to answer at once."""

import threading
import time
from collections.abc import Callable, Container, Sequence

from qwp.config.settings import Settings
from qwp.errors import RedisError
from qwp.store import Store

MAX_WAITERS = 128  # each is a connection; queues past these are found within --sleep
# Long, so that an idle worker sends few commands. If the connection dies unnoticed, the
# executor still finds new jobs within --sleep.
_BLOCK_SECONDS = 120.0


class Waiters:
    """A thread for each queue. Once armed, it calls `wake` when its queue holds a job."""

    def __init__(self, settings: Settings, wake: Callable[[], None]) -> None:
        self._store = Store(settings, timeout=_BLOCK_SECONDS + 5)
        self._wake = wake
        self._armed: dict[str, threading.Event] = {}

    def arm(self, queues: Sequence[str], skip: Container[str]) -> None:
        for queue in queues[:MAX_WAITERS]:
            if queue in skip:
                continue
            if queue not in self._armed:
                self._armed[queue] = threading.Event()
                threading.Thread(target=self._wait, args=[queue], daemon=True).start()
            if not self._armed[queue].is_set():
                self._armed[queue].set()

    def _wait(self, queue: str) -> None:
        armed = self._armed[queue]
        while armed.wait():
            try:
                found = self._store.queues.wait_for_job(queue, _BLOCK_SECONDS)
            except RedisError:
                # A full Redis refuses this wait, yet may hold jobs. Let the executor look; it
                # also logs any error that matters.
                time.sleep(1)
                found = True
            if found:
                armed.clear()
                self._wake()
