"""QUEUE_MAX_LEN, QUEUE_TRIM_EVERY and QUEUE_TRIM_OVERFLOW_PCT."""

import pytest

import qwp
from tests.support.harness import entry

ALWAYS_TRIM_TO_3 = {"QUEUE_MAX_LEN": "3", "QUEUE_TRIM_EVERY": "1", "QUEUE_TRIM_OVERFLOW_PCT": "0"}


@pytest.fixture
def producer(redis_server, monkeypatch):
    def make(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return qwp.Client(redis_server.url)

    return make


def lengths_while_pushing(harness, client, count):
    return [client.push("q", "ok") and harness.view().pending for _ in range(count)]


def test_nothing_is_trimmed_by_default(harness, client):
    client.push_many("q", "ok", [{}] * 20_000)

    assert (harness.view().pending, harness.view().trimmed_total) == (20_000, 0)


def test_the_oldest_jobs_are_dropped_counted_and_logged(harness, producer, caplog):
    client = producer(**ALWAYS_TRIM_TO_3)

    ids = [client.push("q", "ok") for _ in range(5)]

    assert [job["id"] for job in harness.jobs("pending")] == ids[2:]
    assert harness.view().trimmed_total == 2
    assert [record.job_id for record in caplog.records] == ids[:2]


def test_lengths_are_checked_every_tenth_write_by_default(harness, producer):
    lengths = lengths_while_pushing(harness, producer(QUEUE_MAX_LEN="3"), 20)

    assert lengths == [*range(1, 10), *range(3, 13), 3]


def test_short_lived_producers_share_the_count_of_writes(harness, producer):
    for _ in range(10):
        with producer(QUEUE_MAX_LEN="3") as client:
            client.push("q", "ok")

    assert harness.view().pending == 3


def test_trimming_starts_ten_percent_past_the_limit_by_default(harness, producer):
    lengths = lengths_while_pushing(harness, producer(QUEUE_MAX_LEN="20", QUEUE_TRIM_EVERY="1"), 24)

    assert lengths[-5:] == [20, 21, 22, 20, 21]


def test_a_large_overflow_is_dropped_whole(harness, producer, client, caplog):
    client.push_many("q", "ok", [{}] * 2000)

    producer(**ALWAYS_TRIM_TO_3).push("q", "ok")

    assert (harness.view().pending, harness.view().trimmed_total, len(caplog.records)) == (
        3,
        1998,
        1998,
    )


def test_trimming_delayed_jobs_drops_those_that_are_due_first(harness, producer):
    client = producer(**ALWAYS_TRIM_TO_3)

    ids = {delay: client.push("q", "ok", delay_seconds=delay) for delay in (900, 300, 1200, 600)}

    assert [job["id"] for job, _ in harness.delayed()] == [ids[600], ids[900], ids[1200]]


def test_a_trimmed_job_frees_its_unique_key(harness, producer):
    client = producer(**ALWAYS_TRIM_TO_3)
    first = client.push("q", "ok", unique_key="order-1")
    client.push_many("q", "ok", [{}] * 3)

    assert client.push("q", "ok", unique_key="order-1") != first


def test_a_worker_trims_failed_and_exhausted_but_never_processing(harness, client):
    for kind in "failed", "exhausted", "processing":
        harness.redis.lpush(f"queue:q:{kind}", *(entry(f"{kind}-{n}") for n in range(5)))
    newest = client.push("q", "permanent")

    worker = harness.run_burst(env=ALWAYS_TRIM_TO_3)

    assert [job["id"] for job in harness.jobs("failed")] == ["failed-3", "failed-4", newest]
    assert [job["id"] for job in harness.jobs("exhausted")] == [f"exhausted-{n}" for n in (2, 3, 4)]
    assert (harness.view().processing, harness.view().trimmed_total) == (5, 5)
    assert worker.log.count("QUEUE_MAX_LEN trimmed job") == 5
