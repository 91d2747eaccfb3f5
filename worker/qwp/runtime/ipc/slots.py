"""Memory that an executor shares with its supervisor: which job each slot runs, and until when.

Writing it costs a job next to nothing, and it can be read while a handler holds the GIL.
"""

import mmap
import os
import tempfile
from typing import NamedTuple

_TOKEN_BYTES = 64
_SLOT_BYTES = 2 * 8 + _TOKEN_BYTES


class BusySlot(NamedTuple):
    token: str  # empty while the job has yet to start
    started: float
    deadline: float


def allocate(count: int) -> int:
    """A descriptor for `count` empty slots."""
    if hasattr(os, "memfd_create"):  # macOS has none, nor has conda's Python on Linux
        descriptor = os.memfd_create("qwp-slots")  # needs no writable file system
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    os.ftruncate(descriptor, count * _SLOT_BYTES)
    return descriptor


class Slots:
    """Times are time.monotonic(), which all processes of a machine share."""

    def __init__(self, descriptor: int, count: int) -> None:
        memory = memoryview(mmap.mmap(descriptor, count * _SLOT_BYTES))
        # While a job runs, this is its deadline. Once it has finished, it is the time of that,
        # negated. Once the result has reached Redis, it is 0.
        self._deadlines = memory[: 8 * count].cast("d")
        self._starts = memory[8 * count : 16 * count].cast("d")
        self._tokens = memory[16 * count :]

    def begin(self, slot: int, token: str, now: float, timeout: float) -> None:
        at = slot * _TOKEN_BYTES
        self._tokens[at : at + _TOKEN_BYTES] = token.encode().ljust(_TOKEN_BYTES)
        self._starts[slot] = now
        self._deadlines[slot] = now + timeout

    def set_start_deadline(self, slot: int, now: float, timeout: float) -> None:
        """Notice an event loop that is blocked, and so never starts the job that it was given.

        The slot gets a deadline but no job yet, so a timeout here spends nobody's attempt.
        """
        self.begin(slot, "", now, timeout)

    def finish(self, slot: int, now: float) -> None:
        self._deadlines[slot] = -now

    def free(self, slot: int) -> None:
        self._deadlines[slot] = 0.0

    def running(self) -> list[BusySlot]:
        return [
            BusySlot(self._token(slot), self._starts[slot], deadline)
            for slot, deadline in enumerate(self._deadlines)
            if deadline > 0
        ]

    def last_unsettled_finish(self) -> float | None:
        """When the latest job finished, of those whose result has yet to reach Redis."""
        return -earliest if (earliest := min(self._deadlines)) < 0 else None

    def _token(self, slot: int) -> str:
        at = slot * _TOKEN_BYTES
        return self._tokens[at : at + _TOKEN_BYTES].tobytes().decode().rstrip()
