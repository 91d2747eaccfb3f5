"""The record of a job that has left the queue unreported ends, and no other does."""

import pytest

from qwp.store.pages import Pages
from tests.support.command_log import CommandLog
from tests.support.harness import entry
from tests.support.records import make_audit_due, record_keys


@pytest.fixture
def audit(harness, store):
    def run():
        make_audit_due(harness.redis)
        return len(list(store.audit("q")))

    return run


def test_only_the_job_that_is_nowhere_is_given_up(client, harness, consumer, audit):
    lost, with_php = client.push_many("q", "ok", [{}] * 2, keep_result=60)
    harness.redis.rpop("queue:q:pending")
    harness.redis.rpoplpush("queue:q:pending", "queue:q:processing")
    by_default = client.push("q", "ok")
    sorted_away = client.push_many("q", "ok", [{"system_id": 1}] * 3, keep_result=60)
    worker = consumer(keep_result=60)
    assert by_default in worker.take(2)
    others = [client.push("q", "ok", delay_seconds=delay, keep_result=60) for delay in (0, 1000)]

    audit()

    status = client.status(lost)
    assert (status.state, status.ended) == ("unknown", True)
    assert harness.redis.ttl(f"qwp:job:{lost}") > 0
    alive = [with_php, by_default, *sorted_away, *others]
    assert [job_id for job_id in alive if client.status(job_id).ended] == []


@pytest.mark.parametrize("lands_in", ["pending", "processing"])
def test_a_job_that_dodges_every_read_is_not_given_up(
    client, harness, audit, monkeypatch, lands_in
):
    """As one that PHP retries at once may: it is elsewhere just while a list is read."""
    job_id = client.push("q", "ok", keep_result=60)
    job, place = harness.redis.rpop("queue:q:pending"), f"queue:q:{lands_in}"
    harness.redis.lpush(place, *(entry(number) for number in range(1000)), job)
    read = Pages.window

    def read_without_it(*arguments, **options):
        harness.redis.lrem(place, 1, job)
        window = read(*arguments, **options)
        harness.redis.lpush(place, job)
        return window

    monkeypatch.setattr(Pages, "window", read_without_it)
    audit()

    assert client.status(job_id).state == "pending"


def test_attempts_that_php_has_spent_are_counted(client, harness, consumer):
    job_id = client.push("q", "ok", keep_result=60)
    job = harness.redis.rpop("queue:q:pending")
    harness.redis.lpush("queue:q:pending", job.replace(b'"attempts":0', b'"attempts":2'))

    consumer(fair_by="").take(1)

    assert client.status(job_id).attempts == 3


def test_status_sees_at_once_that_an_empty_queue_has_lost_its_jobs(client, harness):
    batch_id = client.push_batch("q", "ok", [{}] * 600, then=("after", "finish"))
    client.cancel(f"{batch_id}-0")
    harness.redis.delete("queue:q:pending")

    status = client.status(batch_id)

    assert (status.state, status.unknown, status.cancelled) == ("failed", 599, 1)
    assert [job["batch"]["unknown"] for job in harness.jobs("pending", "after")] == [599]
    assert harness.redis.ttl(f"qwp:job:{batch_id}-0") > 0


@pytest.mark.parametrize("queues", ["q", "*", ",".join(["q", *map(str, range(300))][::-1])])
def test_the_keeper_audits_a_queue_that_has_no_work_for_it(client, harness, work, queues):
    job_id = client.push("q", "ok", keep_result=60)
    harness.redis.delete("queue:q:pending", "qwp:active")
    harness.redis.zadd("queue:q:delayed", {entry("far off"): 4e9})
    make_audit_due(harness.redis)

    work(f"--queues={queues}")

    assert client.wait(job_id).state == "unknown"


def test_the_keeper_audits_the_queue_that_it_forwards_to(client, harness, work):
    batch_id = client.push_batch("q", "only in PHP", [{}], then=("after", "finish"))
    assert work("--burst", "--forward-unknown-to=php").wait() == 0
    harness.redis.rpop("queue:php:pending")
    make_audit_due(harness.redis, "php")

    work("--forward-unknown-to=php")

    assert client.wait(batch_id).unknown == 1
    assert harness.redis.ttl(f"qwp:job:{batch_id}-0") > 0


def test_the_audit_of_a_job_that_is_run_early_does_not_wait_for_its_delay(client, harness, qwp_cli):
    job_id = client.push("q", "ok", delay_seconds=86400, keep_result=60)

    assert qwp_cli("delayed", "run", "q", "--yes").returncode == 0

    assert harness.redis.zscore("qwp:open:q", job_id) / 1000 <= harness.now() + 20


def test_a_job_that_php_has_held_for_an_hour_is_given_up(client, harness, audit):
    job_id = client.push("q", "ok", keep_result=60)
    harness.redis.rpoplpush("queue:q:pending", "queue:q:processing")
    audit()
    assert client.status(job_id).state == "pending"

    harness.redis.hincrby(f"qwp:job:{job_id}", "held_since", -3_600_001)
    audit()

    assert client.status(job_id).state == "unknown"


def test_a_job_that_php_takes_again_after_an_hour_is_not_given_up(client, harness, audit):
    job_id = client.push("q", "ok", keep_result=60)
    harness.redis.rpoplpush("queue:q:pending", "queue:q:processing")
    audit()
    for field in "held_since", "held_at":
        harness.redis.hincrby(f"qwp:job:{job_id}", field, -3_600_001)

    audit()

    assert client.status(job_id).state == "pending"


def test_a_job_that_turns_up_again_has_its_record_and_its_place_in_the_batch(
    client, harness, consumer, audit
):
    batch_id = client.push_batch("q", "ok", [{}] * 2)
    taken = harness.redis.rpop("queue:q:pending")
    audit()
    assert client.status(batch_id).unknown == 1

    harness.redis.rpush("queue:q:pending", taken)
    worker = consumer(fair_by="")
    worker.settle(*worker.take(1))

    assert client.status(f"{batch_id}-0").state == "succeeded"
    assert (client.status(batch_id).unknown, client.status(batch_id).succeeded) == (0, 1)


def test_it_stops_reading_once_it_has_seen_every_job(client, harness, audit, lpush):
    client.push("q", "ok", keep_result=60)
    lpush(*(entry(number) for number in range(20_000)))

    assert audit() < 5


def test_one_that_is_not_due_reads_nothing(client, harness, store, audit):
    client.push("q", "ok", keep_result=60)
    audit()
    log = CommandLog(harness.redis)

    assert list(store.audit("q")) == []

    assert [c[0] for call in log.take(own=True) for c in call.inside] == [b"TIME", b"HGET"]
    assert not harness.view().audit_due


def test_a_record_that_was_deleted_leaves_nothing_behind(client, harness, audit):
    job_id = client.push("q", "ok", keep_result=60)
    harness.redis.delete("queue:q:pending", f"qwp:job:{job_id}")

    audit()

    assert record_keys(harness.redis) == []
