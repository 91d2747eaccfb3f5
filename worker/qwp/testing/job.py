"""Jobs that a test can stop, cancel and follow."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, cast

from qwp import job as jobs


class StoppingJob(jobs.Job, frozen=True):
    @property
    def stopping(self) -> bool:
        return True


class ScriptedJob(jobs.FollowedJob, frozen=True):
    """A followed job, with the test in the place of its record."""

    reported: list[tuple[float, str]]
    is_cancelled: Callable[[], object] | None  # None if the test never cancels it
    is_stopping: bool

    def listen(self) -> bool:
        """Hear of a cancel, as a worker does before the handler looks."""
        if self.is_cancelled and not self.tracker.cancelled:
            self.tracker.cancelled = bool(self.is_cancelled())
        return self.tracker.cancelled

    @property
    def cancelled(self) -> bool:
        self.listen()
        return super().cancelled

    @property
    def stopping(self) -> bool:
        return self.is_stopping

    def progress(self, fraction: float, message: str = "") -> None:
        super().progress(fraction, message)
        if update := self.tracker.update:
            self.reported.append(update)


async def until_cancelled(job: ScriptedJob, coroutine: Coroutine[Any, Any, None]) -> None:
    async def watch(task: asyncio.Task[Any]) -> None:
        # At every turn of the loop, so that the job stops at the same `await` in every run.
        with suppress(Exception):  # of the test's function, which `run_handler` calls again
            while not job.cancelled:
                await asyncio.sleep(0)
        task.cancel()

    watcher = asyncio.create_task(watch(cast(asyncio.Task[Any], asyncio.current_task())))
    try:
        await coroutine
    finally:
        watcher.cancel()
