"""Audits a pool's queues, so that the records of jobs that left unreported end without a pod.

An audit may read a whole queue, which no pass can wait for. So it has a thread, which exists only
while an audit runs. A pool that follows no job never has one.
"""

import logging
import threading
from collections.abc import Iterable, Iterator
from itertools import islice

from qwp.errors import QueueError
from qwp_operator.queues.pool_redis import PoolRedis

log = logging.getLogger(__name__)

# This many audits take turns, a step each, so that a flooded queue delays no other.
_AT_ONCE = 8


class Auditor:
    def __init__(self, pool_key: str) -> None:
        self._pool_key = pool_key
        self._lock = threading.Lock()
        self._redis: PoolRedis | None = None
        self._audits: dict[str, Iterator[None]] = {}  # by queue, in the order that they fell due
        self._running = False
        self._last_error = ""

    def start(self, redis: PoolRedis, queues: Iterable[str]) -> None:
        """Returns at once. Audits that are under way go on, unless they are on another Redis."""
        with self._lock:
            if redis is not self._redis:
                self._redis, self._audits = redis, {}
            for queue in queues:
                self._audits.setdefault(queue, redis.audit(queue))
            if self._audits and not self._running:
                threading.Thread(target=self._run, name="auditor", daemon=True).start()
                self._running = True

    def stop(self) -> None:
        """An audit that is left unfinished falls due again."""
        with self._lock:
            self._redis, self._audits = None, {}

    def _run(self) -> None:
        while audits := self._next_round():
            for queue, steps in audits:
                if not self._step(queue, steps):
                    self._forget(queue, steps)

    def _next_round(self) -> list[tuple[str, Iterator[None]]]:
        with self._lock:
            self._running = bool(self._audits)
            return list(islice(self._audits.items(), _AT_ONCE))

    def _step(self, queue: str, steps: Iterator[None]) -> bool:
        """False once the audit has ended or failed."""
        try:
            next(steps)
        except StopIteration:
            self._last_error = ""
            return False
        except Exception as error:
            if str(error) != self._last_error:
                context, unexpected = {"pool": self._pool_key}, not isinstance(error, QueueError)
                log.warning("Cannot audit %s: %s", queue, error, exc_info=unexpected, extra=context)
            self._last_error = str(error)
            return False
        return True

    def _forget(self, queue: str, steps: Iterator[None]) -> None:
        with self._lock:
            if self._audits.get(queue) is steps:
                del self._audits[queue]
