"""Making an event loop's timers fire on time.

epoll counts in milliseconds, so asyncio's timers fire up to 2 ms late. A job that sleeps then keeps
its slot longer: about 5% longer, if it sleeps for 20 ms.
"""

import asyncio
import math
import select
import selectors
from typing import Any

_MAX_DESCRIPTOR = 1023  # `select.select` refuses a higher one
_NEARLY_DUE = 0.002  # seconds


def make_punctual(loop: asyncio.AbstractEventLoop) -> None:
    """A loop of another kind, such as uvloop's, is left as it is."""
    selector = getattr(loop, "_selector", None)  # asyncio has no public way to it
    if not isinstance(selector, selectors.DefaultSelector) or selector.fileno() > _MAX_DESCRIPTOR:
        return
    wait_in_milliseconds = selector.select

    def wait(timeout: float | None = None) -> Any:
        if not timeout:
            return wait_in_milliseconds(timeout)
        if timeout > _NEARLY_DUE:  # return a little early, and the loop calls again
            return wait_in_milliseconds(math.floor(timeout * 1000 - 1) / 1000)
        select.select([selector], [], [], timeout)  # this counts in microseconds
        return wait_in_milliseconds(0)

    selector.select = wait  # type: ignore[method-assign]
