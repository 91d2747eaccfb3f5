"""Attempts, the failed list, automatic requeues and the three counters."""

import json

from tests.support.harness import entry
from tests.support.wait import wait_until

AUTO_RETRY = "--auto-retry-failed=1"


def totals(client):
    return client.processed_total("q"), client.failed_total("q"), client.exhausted_total("q")


def fill_failed(harness, count, queue="q", **fields):
    """Failed jobs as a PHP worker leaves them."""
    entries = [entry(str(n), "fail", queue=queue, attempts=3, **fields) for n in range(count)]
    harness.redis.lpush(f"queue:{queue}:failed", *entries)


def test_a_failing_job_retries_at_the_back_then_fails_with_its_error(harness, client):
    assert totals(client) == (0, 0, 0)
    bad, good = client.push("q", "fail"), client.push("q", "fail_once")

    harness.run_burst()

    runs = [(run["id"], run["attempts"]) for run in harness.runs()]
    assert runs == [(bad, 0), (good, 0), (bad, 1), (good, 1), (bad, 2)]
    [failed] = harness.jobs("failed")
    assert (failed["id"], failed["attempts"]) == (bad, 3)
    assert failed["last_error"] == "ValueError: out of stock"
    assert 'raise ValueError("out of stock")' in failed["traceback"]
    assert 0 <= harness.now() - failed["failed_at"] < 120
    assert totals(client) == (1, 1, 0)


def test_counters_go_on_from_what_php_counted(harness, client):
    keys = [f"queue:q:metrics:{name}_total" for name in ("processed", "failed", "exhausted")]
    harness.redis.mset(dict(zip(keys, (100, 20, 3), strict=True)))
    fill_failed(harness, 1, failed_requeues=3)
    client.push("q", "ok")
    client.push("q", "permanent")

    harness.run_burst(AUTO_RETRY)

    assert harness.redis.mget(keys) == [b"101", b"21", b"4"]
    assert totals(client) == (101, 21, 4)


def test_a_permanent_error_skips_attempts_and_retry_spends_none(harness, client):
    client.push("q", "permanent", max_attempts=5)
    client.push("q", "defer", {"after": 1000}, max_attempts=1)
    began = harness.now()

    harness.run_burst()

    [failed] = harness.jobs("failed")
    assert (failed["attempts"], failed["last_error"]) == (1, "PermanentError: no such customer")
    [(deferred, due)] = harness.delayed()
    assert deferred["attempts"] == 0
    assert began <= due - 1000 <= harness.now()


def test_the_retry_delay_doubles_and_a_handler_can_set_its_own(harness):
    for attempts in range(3):
        harness.redis.lpush(
            "queue:q:pending", entry("a", "fail", attempts=attempts, max_attempts=9)
        )
    harness.redis.lpush("queue:q:pending", entry("b", "fail_with_long_delay"))
    began = harness.now()

    harness.run_burst("--retry-delay=200")

    assert [int(due - began) // 200 * 200 for _, due in harness.delayed()] == [200, 400, 800, 1000]


def test_identical_jobs_stay_distinct_while_they_wait_to_retry(harness):
    harness.redis.lpush("queue:q:pending", *[entry("same", "fail_with_long_delay")] * 20)

    harness.run_burst("--concurrency=4")

    assert [job["id"] for job, _ in harness.delayed()] == ["same"] * 20


def test_a_delayed_job_runs_when_due_and_not_before(harness, client):
    harness.start("--queues=q", "--sleep=3600").wait_ready()
    client.push("q", "ok", delay_seconds=600)
    began = harness.now()

    soon = client.push("q", "ok", delay_seconds=1)

    [run] = harness.wait_for_runs(1)
    assert (run["id"], harness.view().delayed) == (soon, 1)
    assert run["time"] >= began + 1


def test_failed_jobs_stay_put_by_default(harness):
    fill_failed(harness, 2)

    harness.run_burst()

    assert (harness.view().failed, harness.view().delayed, harness.runs()) == (2, 0, [])


def test_a_default_cycle_requeues_the_25_oldest_of_each_queue_for_60_seconds(harness):
    for queue in "q", "other":
        fill_failed(harness, 30, queue)
    began = harness.now()

    harness.start(AUTO_RETRY)

    for queue in "q", "other":
        harness.wait_for(queue, delayed=25)
        assert [job["id"] for job in harness.jobs("failed", queue)] == [
            "25",
            "26",
            "27",
            "28",
            "29",
        ]
        for job, due in harness.delayed(queue):
            assert (job["attempts"], job["failed_requeues"]) == (0, 1)
            assert began <= due - 60 <= harness.now()


def test_the_requeue_delay_doubles_and_the_third_requeue_is_the_last(harness, client):
    for requeues in 0, 1, "2", 3:
        fill_failed(harness, 1, failed_requeues=requeues)
    began = harness.now()

    harness.run_burst(AUTO_RETRY, "--failed-retry-delay=200")

    waits = [
        (job["failed_requeues"], int(due - began) // 200 * 200) for job, due in harness.delayed()
    ]
    assert waits == [(1, 200), (2, 400), (3, 800)]
    assert [job["failed_requeues"] for job in harness.jobs("exhausted")] == [3]
    assert totals(client) == (0, 0, 1)


def test_a_poison_job_ends_in_exhausted_with_its_error(harness, client):
    client.push("q", "fail", max_attempts=2)
    cycle = "--failed-retry-every=0.1", "--failed-retry-delay=0.05"

    harness.start(AUTO_RETRY, *cycle, "--failed-retry-max-requeues=2")

    harness.wait_for(exhausted=1)
    assert [run["attempts"] for run in harness.runs()] == [0, 1] * 3
    [job] = harness.jobs("exhausted")
    assert (job["failed_requeues"], job["last_error"]) == (2, "ValueError: out of stock")
    assert totals(client) == (0, 3, 1)


def test_more_workers_do_not_multiply_the_limit(harness):
    fill_failed(harness, 20)
    flags = AUTO_RETRY, "--failed-retry-limit=4", "--failed-retry-every=3600"

    workers = [harness.start("--burst", *flags, "--failed-retry-delay=3600") for _ in range(3)]

    assert [worker.wait() for worker in workers] == [0, 0, 0]
    assert (harness.view().delayed, harness.view().failed) == (4, 16)


def test_a_queue_discovered_late_does_not_wait_a_whole_cycle(harness):
    harness.redis.mset({f"unrelated:{n}": "" for n in range(10_000)})
    for queue in "abcdef":
        fill_failed(harness, 1, queue)

    harness.run_burst(AUTO_RETRY, "--failed-retry-every=3600", "--failed-retry-delay=3600")

    assert [harness.view(queue).delayed for queue in "abcdef"] == [1] * 6


def test_an_unknown_job_fails_with_the_known_names(harness, client):
    client.push("q", "sned_email", max_attempts=2)

    worker = harness.start("--log-format=json")

    harness.wait_for(failed=1)
    [failed] = harness.jobs("failed")
    assert failed["attempts"] == 2
    assert "'sned_email'" in failed["last_error"]
    assert "fail_once, fail_with_long_delay" in failed["last_error"]
    wait_until(lambda: "failed_terminal" in worker.log)
    outcomes = [json.loads(line).get("outcome") for line in worker.log.splitlines()]
    assert list(filter(None, outcomes)) == ["failed_retry", "failed_terminal"]
