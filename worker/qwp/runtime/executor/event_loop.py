"""The event loop on which `async def` handlers run."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Coroutine
from queue import SimpleQueue
from typing import Any

from qwp.runtime.executor.leftovers import Offloads
from qwp.runtime.executor.timers import make_punctual


class EventLoop:
    """One loop for the executor's life, so that handlers can keep connections between jobs.

    At concurrency 1 a job runs it in the executor's own thread, which is much faster than passing
    each job to another. A stand-in thread runs it in between, for background tasks and connections.
    """

    def __init__(self, concurrency: int) -> None:
        self._own_thread = concurrency > 1
        self._loop: asyncio.AbstractEventLoop | None = None
        self._creating = threading.Lock()
        self.offloads = Offloads(concurrency)
        self._turning = threading.Lock()  # held by the thread that runs the loop
        self._lent = False  # whether the stand-in thread is to run the loop
        self._stand_in_calls: SimpleQueue[None] | None = None

    def get(self) -> asyncio.AbstractEventLoop:
        """The loop, created when a job first needs it. Raises RuntimeError if it gets no thread."""
        with self._creating:
            if self._loop is None:
                loop = asyncio.new_event_loop()
                loop.set_default_executor(self.offloads)
                make_punctual(loop)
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
        if self._lent:
            self._lent = False
            loop.call_soon_threadsafe(loop.stop)
        with self._turning:
            # Stopping from inside the task takes one turn of the loop, run_until_complete two.
            task = loop.create_task(_then_stop(coroutine, loop))
            _run_until(loop, task.done)
        task.result()

    def keep_turning(self) -> None:
        """Have the stand-in run the loop until the next `run`, while we wait or run a `def`."""
        if self._loop is None or self._own_thread or self._lent:
            return
        if self._stand_in_calls is None:
            calls: SimpleQueue[None] = SimpleQueue()
            arguments = self._loop, calls
            thread = threading.Thread(None, self._stand_in, "qwp-loop", arguments, daemon=True)
            try:
                thread.start()
            except RuntimeError:  # the process has no more threads; we try again next time
                return
            self._stand_in_calls = calls
        self._lent = True
        self._stand_in_calls.put(None)

    def _stand_in(self, loop: asyncio.AbstractEventLoop, calls: SimpleQueue[None]) -> None:
        while True:
            calls.get()
            with self._turning:
                _run_until(loop, lambda: not self._lent)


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
