"""What the harness hands to every contender's process."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.probe import Probe

URL = os.environ["BENCH_REDIS_URL"]
CONCURRENCY = int(os.environ.get("BENCH_CONCURRENCY", "1"))
# Keywords, or fields of the payload, that bring a job to the size being measured.
PADDING = {"text": "x" * int(size)} if (size := os.environ.get("BENCH_PADDING")) else {}
hit = Probe(os.environ["BENCH_PROBE"]).hit


@contextmanager
def timed_push() -> Iterator[tuple[str, range]]:
    """Yield the job name and numbers that the command line asks for, and print jobs a second."""
    name, count = sys.argv[1], int(sys.argv[2])
    started = time.perf_counter()
    yield name, range(count)
    print(count / (time.perf_counter() - started))
