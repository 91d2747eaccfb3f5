"""Reading a pipe must not fragment the heap of a process that does it for weeks."""

import os
import tracemalloc

import pytest

from qwp.pipes import CHUNK_BYTES, ChunkReader


@pytest.fixture
def pipe():
    out, into = os.pipe()
    with os.fdopen(out, "rb", 0) as reading, os.fdopen(into, "wb", 0) as writing:
        yield reading.fileno(), writing


def test_a_chunk_outlasts_the_next_read_and_the_end_is_empty(pipe):
    (out, writing), reader, chunks = pipe, ChunkReader(), []
    for text in b"the first", b"next":
        writing.write(text)
        chunks.append(reader.read(out))
    writing.close()
    assert [*chunks, reader.read(out)] == [b"the first", b"next", b""]


def test_a_small_read_allocates_no_large_block(pipe):
    (out, writing), reader = pipe, ChunkReader()
    writing.write(b"x" * 600)
    tracemalloc.start()
    try:
        reader.read(out)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 600 <= peak < CHUNK_BYTES
