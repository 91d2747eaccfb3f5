"""The threads in which `def` handlers run, at a concurrency above 1."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class ThreadPool(Generic[T]):
    """A pool in which each thread wakes the next only when it takes a job and more are waiting.

    Quick jobs thus run back to back in one thread, and jobs that block fan out. Waking a thread
    for each job, as ThreadPoolExecutor does, costs several times what a no-op job does.
    If the system has no more threads to give, the waiting jobs go to `give_back`.
    """

    def __init__(
        self, size: int, call: Callable[[T], None], give_back: Callable[[T], None]
    ) -> None:
        self._unstarted, self._call, self._give_back = size, call, give_back
        self._queued: deque[T] = deque()
        self._idle: list[threading.Lock] = []
        self._waking = False  # a thread has been woken, and has yet to look at the queue
        self._lock = threading.Lock()

    def submit(self, items: list[T]) -> None:
        with self._lock:
            self._queued.extend(items)
            if not self._waking:
                self._wake_one()

    def _wake_one(self) -> None:
        if self._idle:
            self._waking = True
            self._idle.pop().release()
        elif self._unstarted:
            try:
                threading.Thread(target=self._work, name="qwp-job", daemon=True).start()
            except RuntimeError:
                with contextlib.suppress(IndexError):
                    while True:
                        self._give_back(self._queued.popleft())
            else:
                self._waking, self._unstarted = True, self._unstarted - 1

    def _work(self) -> None:
        wake_up = threading.Lock()
        wake_up.acquire()
        while True:
            with self._lock:
                self._waking = False
            idle = False
            while not idle:
                self._run_queued()
                with self._lock:
                    if idle := not self._queued:
                        self._idle.append(wake_up)
            wake_up.acquire()

    def _run_queued(self) -> None:
        queued, call = self._queued, self._call
        while True:
            try:
                item = queued.popleft()  # atomic, so the lock is needed only to wake another
            except IndexError:
                return
            if queued and not self._waking:
                with self._lock:
                    if not self._waking:
                        self._wake_one()
            call(item)
