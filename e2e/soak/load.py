"""When the producer pushes: a wave of jobs for each step of the soak."""

import contextlib
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from e2e.soak.pools import PATIENCE
from e2e.support.cluster import until

PAUSE = 0.1
LARGEST_PUSH = 1500  # over the 1,000 of one call, so that some batches take two
JOBS_PER_BAD_JOB = 5000
MAX_BACKLOG = 30_000  # on a slow machine, the producer waits here for the workers


@contextlib.contextmanager
def wave(producer, count, rate):
    """Push `count` jobs while the block runs: a tenth at once, and the rest at `rate` a second.

    If the block outlasts them, a trickle follows, so that nothing in it happens without load.
    """
    ended, aborted = threading.Event(), threading.Event()

    def push_all():
        left, burst = count, count // 10
        producer.push_slow(2, seconds=6)  # these outlast a shrink or a rollout's step
        bad_jobs = math.ceil(count / JOBS_PER_BAD_JOB) if producer.features else 0
        bad_at = sorted(producer.random.randint(1, count) for _ in range(bad_jobs))
        while not aborted.is_set() and (left > 0 or not ended.is_set()):
            began = time.monotonic()
            until(lambda: producer.backlog() < MAX_BACKLOG, "the backlog to fall", PATIENCE)
            size = max(min(max(burst, round(rate * PAUSE)), left, LARGEST_PUSH), 2)
            producer.push_ordinary(size)
            left, burst = left - size, burst - size
            while bad_at and bad_at[-1] > left:
                bad_at.pop()
                producer.push_bad()
            time.sleep(max(began + PAUSE - time.monotonic(), 0))

    with ThreadPoolExecutor(1) as thread:
        pushing = thread.submit(push_all)
        try:
            yield
            ended.set()
            pushing.result()
        finally:
            aborted.set()
