"""Failed lists of large jobs are read and moved a few megabytes at a time."""

import json
import random
import re
import tracemalloc
from pathlib import Path

import pytest
from click.testing import CliRunner

from qwp.admin import failures
from qwp.admin.outcome import ActionOutcome
from qwp.cli.failed import failed as failed_command
from qwp.dashboard.failed.failure_index import FailureIndex
from qwp.store.failed import Move
from tests.support.calls import BUDGET, MIB
from tests.support.harness import entry

KEY = "queue:q:failed"


def add_failed(redis_server, sizes):
    jobs = [entry(str(n), payload=["x" * size]).encode() for n, size in enumerate(sizes)]
    for job in jobs:
        redis_server.client.lpush(KEY, job)
    return jobs


def peak_memory(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


def test_requeuing_200_jobs_of_2_mb_takes_the_memory_of_a_few(harness):
    flags = "--queues=q", "--auto-retry-failed=1", "--failed-retry-delay=600"
    worker = harness.start(*flags, "--failed-retry-every=0.2", "--failed-retry-limit=200")
    before = peak_memory(worker.wait_ready().pid)
    for number in range(200):
        harness.redis.lpush("staged", entry(str(number), payload=["x" * 2 * 10**6]))

    harness.redis.rename("staged", KEY)

    harness.wait_for(failed=0, delayed=200)
    print(f"the supervisor grew by {(peak_memory(worker.pid) - before) / MIB:.0f} MiB")
    assert peak_memory(worker.pid) - before < 60 * MIB


def test_a_sweep_of_a_shifting_list_visits_each_job_once(redis_server, store, calls):
    jobs = add_failed(redis_server, random.Random(1).choices([10, MIB, 5 * MIB], [4, 3, 1], k=50))
    chosen, visited, gone = set(jobs[::3]), [], set()

    def wanted(data):
        return visited.append(data) or data in chosen

    outcome = ActionOutcome("retry", "q")
    for _ in failures.BulkChange("failed", "retry", wanted, outcome).run(store):
        gone.add(redis_server.client.rpop(KEY))

    assert [hash(d) for d in visited if d not in gone] == [hash(d) for d in jobs if d not in gone]
    assert outcome.done == redis_server.client.llen("queue:q:pending") >= len(chosen - gone)
    assert calls.largest < BUDGET + 7 * MIB  # a retry carries its job twice: as read and as written


@pytest.mark.parametrize("taken", [0, 1])
def test_a_listing_has_each_large_job_once(redis_server, store, calls, taken):
    jobs, listed = add_failed(redis_server, [5 * MIB, 10, MIB, 5 * MIB] * 3), []

    for data in failures.newest_first(store, "q", "failed"):
        listed.append(hash(data))
        if taken and len(listed) % 3 == 0:
            redis_server.client.rpop(KEY)

    assert listed == list(map(hash, jobs[::-1]))[: len(listed)]
    assert len(listed) >= redis_server.client.llen(KEY)
    assert calls.largest < BUDGET + 5 * MIB


def test_looking_for_jobs_that_have_gone_reads_few_others(redis_server, store, calls):
    add_failed(redis_server, [10] * 20 + [MIB] * 20)
    moves = [(found, Move("delete")) for found in store.failed.pages("q", "failed").read(0, 20)]
    redis_server.client.rpop(KEY, 19)

    assert store.failed.move_failed("q", "failed", moves) == 1
    assert calls.most("lindex") <= 20
    assert max(call.commands["lpos"] for call in calls) <= 5


@pytest.mark.parametrize("flags", [[], ["--group"], ["--id=49"]], ids=str)
def test_the_list_command_holds_few_jobs_at_once(redis_server, flags):
    add_failed(redis_server, [MIB] * 50)

    tracemalloc.start()
    try:
        arguments = "list", "q", f"--redis-url={redis_server.url}", *flags
        result = CliRunner().invoke(failed_command, arguments)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert re.search(r"\b(49|50)\b", result.output)
    assert peak < 25 * MIB


def test_the_dashboard_reads_large_jobs_once(redis_server, store, calls):
    jobs, index = add_failed(redis_server, [MIB] * 50), FailureIndex(store)
    keys = [row.key for row in index.current("q", "failed").rows]
    assert keys == list(map(failures.key_of, jobs))
    assert calls.largest < BUDGET + MIB
    calls.clear()

    index.current("q", "failed")
    assert calls.received < 10 * MIB

    fetched = []
    for found in index.fetch("q", "failed", keys[10:40:3]):
        fetched.append(json.loads(found.data)["id"])
        store.failed.move_failed("q", "failed", [(found, Move("delete"))])
    assert fetched == [str(number) for number in range(10, 40, 3)]
