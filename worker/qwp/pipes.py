"""Reading and writing pipes."""

import os

CHUNK_BYTES = 2**16


def write_all(descriptor: int, data: bytes) -> None:
    """os.write may take only a part."""
    while data:
        data = data[os.write(descriptor, data) :]


class ChunkReader:
    """For one thread. It reads as os.read does, but into a buffer that it keeps.

    os.read allocates the most that it may get, and then shrinks that to what it got. The leftovers
    fragment glibc's heap: a busy supervisor grew by megabytes a minute.
    """

    def __init__(self) -> None:
        self._buffer = memoryview(bytearray(CHUNK_BYTES))

    def read(self, descriptor: int) -> bytes:
        return bytes(self._buffer[: os.readv(descriptor, [self._buffer])])
