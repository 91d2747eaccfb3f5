"""The threads in which `def` handlers run, at a concurrency above 1."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class ThreadPool(Generic[T]):
    """A pool in which each thread wakes the next only when it takes a job and more are waiting.

    Quick jobs thus run back to back in one thread, and jobs that block fan out. Waking a thread
    for each job, as ThreadPoolExecutor does, costs several times what a no-op job does.
    """

    def __init__(self, size: int, call: Callable[[T], None]) -> None:
        self._unstarted, self._call = size, call
        self._waiting: deque[T] = deque()
        self._asleep: list[threading.Lock] = []
        self._waking = False
        self._lock = threading.Lock()

    def submit(self, runs: list[T]) -> None:
        with self._lock:
            self._waiting.extend(runs)
            if not self._waking:
                self._wake_one()

    def _wake_one(self) -> None:
        if self._asleep:
            self._waking = True
            self._asleep.pop().release()
        elif self._unstarted:
            self._waking, self._unstarted = True, self._unstarted - 1
            threading.Thread(target=self._work, name="qwp-job", daemon=True).start()

    def _work(self) -> None:
        alarm, just_woken = threading.Lock(), True
        alarm.acquire()
        while True:
            with self._lock:
                if just_woken:
                    self._waking = False
                run = self._waiting.popleft() if self._waiting else None
                if run is None:
                    self._asleep.append(alarm)
                elif self._waiting and not self._waking:
                    self._wake_one()
            just_woken = run is None
            if run is None:
                alarm.acquire()
            else:
                self._call(run)
