"""Waiting in Redis for a push, so that an idle executor needs no polling to answer at once."""

import threading
import time
from collections.abc import Callable, Sequence

from qwp.config.settings import Settings
from qwp.errors import RedisError
from qwp.store import Store
from qwp.store.queues import Sign

# A wait cannot be called off, so one that is no longer wanted lasts this long at most.
_QUEUE_BLOCK_SECONDS = 10.0
# Long, so that an idle worker sends few commands. If the connection dies unnoticed, the
# executor still finds new jobs within --sleep.
_WATCH_BLOCK_SECONDS = 120.0
_RETRY_AFTER = 1.0


class QueueWaiters:
    """For the watcher: a thread and a connection for each queue, kept while it is watched.

    `wake` is called once with a queue that holds a job. `watch` must then be called again.
    """

    def __init__(self, settings: Settings, sign: Sign, wake: Callable[[str], None]) -> None:
        self._settings, self._sign, self._wake = settings, sign, wake
        self._watched: Sequence[str] = ()
        self._armed: dict[str, threading.Event] = {}
        self._lock = threading.Lock()

    def watch(self, queues: Sequence[str]) -> None:
        with self._lock:
            self._watched = queues
            for queue in queues:
                if queue not in self._armed:
                    self._armed[queue] = threading.Event()
                    threading.Thread(target=self._wait, args=[queue], daemon=True).start()
                if not self._armed[queue].is_set():
                    self._armed[queue].set()

    def _wait(self, queue: str) -> None:
        store, armed = Store(self._settings, timeout=_QUEUE_BLOCK_SECONDS + 5), self._armed[queue]
        while True:
            found = armed.wait(_QUEUE_BLOCK_SECONDS) and _has_job(store, queue, self._sign)
            with self._lock:
                if found:
                    armed.clear()
                    if queue in self._watched:
                        self._wake(queue)
                elif queue not in self._watched:
                    del self._armed[queue]
                    break
        store.close()


def _has_job(store: Store, queue: str, sign: Sign) -> bool:
    try:
        return store.queues.wait_for_job(queue, _QUEUE_BLOCK_SECONDS, sign)
    except RedisError:
        # A full Redis refuses this wait, yet may hold jobs. Let the executor look; it also logs
        # any error that matters.
        time.sleep(_RETRY_AFTER)
        return True


class WatchWaiter:
    """For the others in the line: a thread that waits to be given the watch."""

    def __init__(
        self,
        settings: Settings,
        member: tuple[str, int],
        given: Callable[[], None],
        lost: Callable[[], None],
    ) -> None:
        """`lost` is called when the wait breaks: Redis may then have lost the line as well."""
        self._settings, self._member, self._given, self._lost = settings, member, given, lost
        self._started = False

    def start(self) -> None:
        if not self._started:
            self._started = True
            threading.Thread(target=self._wait, daemon=True).start()

    def _wait(self) -> None:
        store = Store(self._settings, timeout=_WATCH_BLOCK_SECONDS + 5)
        while True:
            try:
                if store.queues.wait_for_watch(*self._member, _WATCH_BLOCK_SECONDS):
                    self._given()
            except RedisError:
                time.sleep(_RETRY_AFTER)
                self._lost()
