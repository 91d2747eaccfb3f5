"""However many large jobs there are, no call to Redis moves more than a few megabytes."""

import re

import pytest

from tests.support.command_log import CommandLog, bytes_sent, full_length
from tests.support.harness import SHORT_LEASE, entry
from tests.support.wait import wait_until

JOBS = 64
SIZE = 2**19  # all of them together are eight times what one call may move
MOST_BYTES = 5 * 2**20  # 4 MiB and some slack; a call may move one job more than this

# Those of the harness would write every payload to a file.
HANDLERS = """
    import time
    from pathlib import Path

    def hold(payload, job):
        Path(f"started-{job.id}").touch()
        while not Path("gate").exists():
            time.sleep(0.05)
        Path(f"ended-{job.id}").touch()

    def hold_then_fail(payload, job):
        hold(payload, job)
        raise ValueError("out of stock")

    HANDLERS = {"hold": hold, "hold_then_fail": hold_then_fail}
"""


class LargeJobs:
    """Pushes jobs of one size, and checks how many bytes each later call moves."""

    def __init__(self, harness, redis_server, start_worker):
        self._harness, self._redis, self._start_worker = harness, harness.redis, start_worker
        self._redis_log = redis_server.folder / "redis.log"

    def push(self, job="hold", count=JOBS, size=SIZE, due=None):
        template = entry("NUMBER", job, max_attempts=1, payload={"text": "TEXT"})
        template = template.replace("TEXT", "x" * size).encode()
        for number in range(count):
            body = template.replace(b"NUMBER", b"%d" % number, 1)
            if due is None:
                self._redis.lpush("queue:q:pending", body)
            else:
                self._redis.zadd("queue:q:delayed", {body: due})
        self._count, self._size, self._limit = count, size, MOST_BYTES + size
        self._log = CommandLog(self._redis)
        # Redis cuts off a client whose reply is larger, and logs that. It counts its buffers, which
        # it rounds up by as much as a quarter.
        self._redis.config_set("client-output-buffer-limit", f"normal {self._limit * 5 // 4} 0 0")

    def start(self, *flags, concurrency=JOBS):
        flags = "--queues=q", f"--concurrency={concurrency}", *flags
        return self._start_worker(*flags, handlers=HANDLERS)

    def wait_until_running(self):
        def all_started():
            self._check_replies()
            return len(list(self._harness.folder.glob("started-*"))) == self._count

        wait_until(all_started, what="every job to start")

    def end_together(self):
        """Redis holds back the first result, so that all the others are waiting behind it."""
        self._redis.client_pause(60_000, all=False)
        self._harness.open_gate()
        wait_until(lambda: len(list(self._harness.folder.glob("ended-*"))) == self._count)
        self._redis.client_unpause()

    def wait_for(self, kind, count=JOBS):
        def reached():
            self._check_replies()
            return self._redis.llen(f"queue:q:{kind}") == count

        wait_until(reached, what=f"{count} jobs in {kind}")

    def check_calls(self):
        self._check_replies()
        self._redis.config_set("client-output-buffer-limit", "normal 0 0 0")
        calls = self._log.take()
        assert max(sum(map(full_length, call.words)) for call in calls) < self._limit
        assert 0 < max(map(self._jobs_handled, calls)) * self._size < self._limit

    def _jobs_handled(self, call):
        """How many jobs a script passed to its commands."""
        bodies = (
            word for command in call.inside for word in command if full_length(word) >= self._size
        )
        return len({re.search(rb'"id": ?"(\d+)"', body)[1] for body in bodies})

    def _check_replies(self):
        assert "output buffer limits" not in self._redis_log.read_text(), "a reply was too large"


@pytest.fixture
def large(harness, redis_server, start_worker):
    return LargeJobs(harness, redis_server, start_worker)


# Each job of the second kind is larger than what a call may move. 64 would take half a minute.
@pytest.mark.parametrize(("count", "size"), [(JOBS, SIZE), (4, 10_000_000)])
def test_large_jobs_run_at_once_and_end_together(harness, large, count, size):
    large.push(count=count, size=size)

    large.start()
    large.wait_until_running()
    large.end_together()

    large.wait_for("processing", 0)
    assert harness.view().processed_total == count
    large.check_calls()


def test_64_large_jobs_fall_due_together_and_fail_together(large):
    large.push("hold_then_fail", due=1)

    large.start()
    large.wait_until_running()
    large.end_together()

    large.wait_for("failed")
    large.check_calls()


def test_64_large_jobs_return_when_their_executor_crashes(harness, large, store):
    large.push()
    worker = large.start()
    large.wait_until_running()
    store.queues.set_paused("q", True)  # or each would run again, in a process of its own

    worker.executors()[0].kill()

    large.wait_for("pending")
    large.check_calls()
    assert [(job["id"], job["attempts"]) for job in harness.jobs("pending")] == [
        (str(number), 0) for number in range(JOBS)
    ]


def test_64_large_jobs_are_recovered_from_a_dead_worker(harness, large, store):
    large.push()
    dead = large.start()
    large.wait_until_running()
    store.queues.set_paused("q", True)
    [dead_id] = store.snapshot().workers

    dead.kill()
    store.workers.expire(dead_id)
    large.start()

    large.wait_for("pending")
    large.check_calls()
    assert [(job["id"], job["recoveries"]) for job in harness.jobs("pending")] == [
        (str(number), 1) for number in range(JOBS)
    ]


def test_running_jobs_are_not_sent_again(harness, large):
    large.push()
    # With a free slot, it keeps calling.
    large.start(f"--lease={SHORT_LEASE}", concurrency=JOBS + 1)
    large.wait_until_running()
    before = bytes_sent(harness.redis)

    # A worker compares its jobs with Redis's at least once in a lease.
    then_ms = 1000 * (harness.now() + SHORT_LEASE + 1)
    wait_until(lambda: harness.redis.zcount("qwp:workers", then_ms, "+inf"), interval=0.2)

    assert bytes_sent(harness.redis) - before < SIZE
    large.check_calls()


def test_the_body_of_a_10_mb_job_due_tomorrow_is_not_read(harness, client, store):
    client.push("q", "ok", {"text": "x" * 10_000_000}, delay_seconds=86400)
    log = CommandLog(harness.redis)

    harness.start("--queues=q").wait_ready()
    harness.wait_for_heartbeats_after(1)

    # The job is still there, so each command gives what it gave the worker, or a snapshot.
    looks = {
        tuple(command)
        for call in log.take(own=True)
        for command in call.commands
        if b"queue:q:delayed" in command
    }
    assert looks
    for command in looks:
        before = bytes_sent(harness.redis)
        harness.redis.execute_command(*command)
        assert bytes_sent(harness.redis) - before < 100_000, command
    assert harness.view().delayed == 1
