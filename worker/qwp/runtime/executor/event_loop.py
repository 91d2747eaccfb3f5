"""The event loop on which `async def` handlers run."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Coroutine
from typing import Any

from qwp.runtime.executor.leftovers import Offloads


class EventLoop:
    """One loop for the executor's life, so that handlers can keep connections between jobs.

    At concurrency 1 it has no thread of its own. It then runs only during a call to `run`.
    """

    def __init__(self, concurrency: int) -> None:
        self._own_thread = concurrency > 1
        self._loop: asyncio.AbstractEventLoop | None = None
        self._creating = threading.Lock()
        self.offloads = Offloads(concurrency)

    def get(self) -> asyncio.AbstractEventLoop:
        """The loop, created when a job first needs it. Raises RuntimeError if it gets no thread."""
        with self._creating:
            if self._loop is None:
                loop = asyncio.new_event_loop()
                loop.set_default_executor(self.offloads)
                if self._own_thread:
                    threading.Thread(
                        target=_run_until, args=[loop, lambda: False], name="qwp-loop", daemon=True
                    ).start()
                self._loop = loop
            return self._loop

    @property
    def shared(self) -> asyncio.AbstractEventLoop | None:
        """The loop, if it exists and has a thread of its own."""
        return self._loop if self._own_thread else None

    def run(self, coroutine: Coroutine[Any, Any, None]) -> None:
        """Run `coroutine` on the loop, and block until it has finished."""
        loop = self._loop or self.get()
        if self._own_thread:
            asyncio.run_coroutine_threadsafe(coroutine, loop).result()
            return
        # Stopping from inside the task takes one turn of the loop; run_until_complete takes two.
        task = loop.create_task(_then_stop(coroutine, loop))
        _run_until(loop, task.done)
        task.result()


async def _then_stop(coroutine: Coroutine[Any, Any, None], loop: asyncio.AbstractEventLoop) -> None:
    try:
        await coroutine
    finally:
        loop.stop()


def _run_until(loop: asyncio.AbstractEventLoop, finished: Callable[[], bool]) -> None:
    """A handler can stop the loop, by loop.stop() or by sys.exit() in a task. Start it again."""
    while not finished():
        with contextlib.suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()
