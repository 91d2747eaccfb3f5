"""Work that outlives a cancelled job: cancelling a task stops neither threads nor programs."""

import contextlib
import os
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from qwp.job import Job
from qwp.telemetry.logs import current_job

T = TypeVar("T")

_CLOCK_SLACK = 1.0  # Linux gives a process's start time only to the second


class Offloads(ThreadPoolExecutor):
    """The loop's pool for `asyncio.to_thread`, which knows the job that each call is for."""

    def __init__(self, concurrency: int) -> None:
        # As many as asyncio gives a program, and one for each other job, in case all of those hang.
        self._size = min(32, (os.cpu_count() or 1) + 4) + concurrency - 1
        super().__init__(self._size, thread_name_prefix="asyncio")
        self._unfinished: dict[Future[Any], Job | None] = {}

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future = super().submit(function, *args, **kwargs)
        self._unfinished[future] = current_job.get()
        future.add_done_callback(self._unfinished.pop)
        return future

    def is_working_for(self, job: Job) -> bool:
        return any(each is job for each in list(self._unfinished.values()))

    def starving(self) -> set[int]:
        """The `id` of each job that waits for a thread, while another job's call has one."""
        jobs = list(map(id, list(self._unfinished.values())))  # calls start in this order
        served, waiting = set(jobs[: self._size]), set(jobs[self._size :])
        return waiting if len(served) > 1 else waiting - served


def has_child_younger_than(seconds: float) -> bool:
    import psutil

    for child in psutil.Process().children():
        with contextlib.suppress(psutil.Error):
            if time.time() - child.create_time() < seconds + _CLOCK_SLACK:
                return True
    return False
