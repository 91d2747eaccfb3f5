"""Real workers with --fair-by. With --sleep=3600 they never poll, so something must wake them."""

import pytest

from qwp.store.rotation import FEW_QUEUES
from tests.support.tenants import FAIR, job_of, jobs_of, tenant_keys
from tests.support.wait import wait_until

NO_POLLING = "--sleep=3600"
MANY_QUEUES = ",".join(["q", *map(str, range(FEW_QUEUES))])


def wait_until_sorted(harness, jobs):
    wait_until(lambda: (tenants := harness.view().tenants) and tenants.jobs == jobs)


@pytest.mark.parametrize("queues", ["q", "*", MANY_QUEUES], ids=["one", "all", "many"])
def test_a_job_behind_a_flood_is_among_the_next_two(harness, lpush, queues):
    lpush(job_of("a", "first", "hold"))
    harness.start(f"--queues={queues}", FAIR)
    harness.wait_for_runs(1)

    lpush(*jobs_of("a", 20_000), job_of("b", "other"))
    wait_until_sorted(harness, 20_001)
    harness.open_gate()

    assert [run["id"] for run in harness.wait_for_runs(4)[:4]] == ["first", "a0", "other", "a1"]


def test_a_burst_reaches_every_idle_executor(harness, lpush):
    for _ in range(2):
        harness.start("--queues=q", FAIR, "--processes=2", NO_POLLING).wait_ready()

    lpush(*jobs_of("a", 4, "hold"))

    assert len({run["pid"] for run in harness.wait_for_runs(4)}) == 4


def test_a_slot_that_a_stopping_worker_frees_wakes_another(harness, lpush):
    flags = "--queues=q", FAIR, "--tenant-concurrency=q=1", NO_POLLING
    lpush(*jobs_of("a", 2, "hold"))
    stopping = harness.start(*flags)
    harness.wait_for_runs(1)
    harness.start(*flags).wait_ready()
    stopping.process.terminate()
    wait_until(lambda: "taking no more" in stopping.log)

    harness.open_gate()

    harness.wait_for(processed_total=2)


def test_a_worker_goes_on_when_a_tenants_rate_allows(harness, lpush):
    lpush(*jobs_of("a", 5), *jobs_of("b", 1))

    harness.start("--queues=q", FAIR, "--tenant-rate-limit=q=2/s", NO_POLLING)

    harness.wait_for(processed_total=6)
    assert harness.run_ids() == ["a0", "b0", "a1", "a2", "a3", "a4"]


def test_a_backlog_at_its_limit_does_not_keep_an_idle_worker_calling(harness, lpush):
    lpush(*jobs_of("a", 50, "hold"))
    harness.start("--queues=q", FAIR, "--tenant-concurrency=q=1", "--concurrency=4", NO_POLLING)
    harness.wait_for_runs(1)

    def executors_calls():
        (heartbeat,) = harness.redis.keys("qwp:worker:*")
        return int(harness.redis.hget(heartbeat, "call:1"))

    before = executors_calls()
    harness.wait_for_heartbeats_after(1)

    assert executors_calls() - before <= 2


def test_a_job_that_times_out_frees_its_slot(harness, lpush):
    lpush(job_of("a", "stuck", "block_on_socket", max_attempts=1), job_of("a", "next"))

    harness.run_burst("--queues=q", FAIR, "--tenant-concurrency=q=1")

    assert harness.run_ids() == ["stuck", "next"]
    assert tenant_keys(harness.redis) == []


def test_the_queue_for_forwarded_jobs_is_left_unsorted(harness, lpush):
    lpush(job_of("a", "for PHP", "unknown"))
    harness.start(FAIR, "--forward-unknown-to=php")
    harness.wait_for("php", pending=1)

    harness.wait_for_heartbeats_after(1)

    assert [job["id"] for job in harness.jobs("pending", "php")] == ["for PHP"]


@pytest.mark.parametrize("queues", ["q", MANY_QUEUES], ids=["one", "many"])
def test_a_worker_without_the_flag_runs_what_was_left_sorted(harness, lpush, queues):
    lpush(job_of("a", "first", "hold"), *jobs_of("a", 30), *jobs_of("b", 30))
    fair = harness.start("--queues=q", FAIR, "--tenant-concurrency=q=1")
    wait_until_sorted(harness, 60)
    fair.process.terminate()
    wait_until(lambda: "taking no more" in fair.log)
    harness.open_gate()
    assert fair.wait() == 0
    harness.redis.delete("qwp:active")
    assert harness.view().tenants.jobs > 50

    harness.run_burst(f"--queues={queues}")

    for tenant in "ab":
        ran = [job_id for job_id in harness.run_ids() if job_id[0] == tenant]
        assert ran == [f"{tenant}{number}" for number in range(30)]
    assert tenant_keys(harness.redis) == []


def test_a_job_that_continues_with_a_typed_payload_keeps_its_tenant(harness, start_worker, client):
    handlers = """
        import dataclasses, qwp

        @dataclasses.dataclass
        class Progress:
            row: int

        @qwp.handler("import", payload=Progress)
        def resume(payload):
            raise qwp.Retry(after=3600, payload=Progress(payload.row + 1))
    """
    client.push("q", "import", {"customer": 7, "row": 1})

    start_worker("--queues=q", "--fair-by=customer", handlers=handlers)

    harness.wait_for(delayed=1)
    assert harness.delayed()[0][0]["payload"] == {"customer": 7, "row": 2}
