"""A batch counts its members' endings, and queues its `then` job once."""

import pytest

import qwp
from qwp.client import producer_of
from tests.support.records import make_audit_due, record_keys
from tests.support.wait import wait_until

THEN = "after", "finish", {"file": 7}


def counts(status):
    return status.state, status.succeeded, status.failed, status.cancelled, status.unknown


@pytest.fixture
def worker(consumer):
    return consumer(fair_by="")


@pytest.fixture
def thens(harness):
    return lambda: [job["batch"] for job in harness.jobs("pending", "after")]


def test_then_runs_once_with_the_counts_and_can_be_followed_too(client, harness, work):
    harness.open_gate()
    payloads = [{}, {"fails": True}, {}, {}]
    batch_id = client.push_batch("q", "report", payloads, then=("q", "finish", []), keep_result=3)
    assert client.status(batch_id) == qwp.Status(id=batch_id, state="pending", total=4)
    client.cancel(f"{batch_id}-3")
    assert client.status(batch_id).progress == 0.25

    work("--concurrency=4")

    status = client.wait(batch_id)
    assert counts(status) == ("failed", 2, 1, 1, 0)
    assert client.wait(f"{batch_id}-then").state == "succeeded"
    [run] = harness.runs(f"{batch_id}-then")
    assert qwp.Status(**run["batch"]) == status
    assert run == harness.runs()[-1]
    wait_until(lambda: not record_keys(harness.redis))


def test_the_then_job_keeps_its_bytes(client, harness):
    payload = {"empty": [], "big": 2**63 + 1}

    client.push_batch("q", "ok", [], then=["after", "finish", payload], headers={"a": "b"})

    [job] = harness.jobs("pending", "after")
    assert (job["payload"], job["headers"], job["queue"]) == (payload, {"a": "b"}, "after")


def test_an_empty_batch_ends_at_once(client, harness, thens):
    batch_id = client.push_batch("q", "ok", iter(()), then=THEN)

    status = client.status(batch_id)
    assert (status.state, status.ended, status.total, status.progress) == ("succeeded", True, 0, 1)
    assert [batch["id"] for batch in thens()] == [batch_id]
    assert harness.redis.ttl(f"qwp:job:{batch_id}") > 0


def test_members_that_end_before_the_rest_are_pushed_do_not_end_it(
    client, worker, thens, monkeypatch
):
    monkeypatch.setattr("qwp.client._JOBS_PER_CALL", 2)
    send, seen = producer_of(client).send, []

    def send_and_run(*arguments):
        answer = send(*arguments)
        worker.settle(*worker.take(2))
        seen.append((client.status(arguments[4].batch.id).state, len(thens())))
        return answer

    monkeypatch.setattr(producer_of(client), "send", send_and_run)

    client.push_batch("q", "ok", [{}] * 5, then=THEN)

    assert seen == [("running", 0), ("running", 0), ("succeeded", 1)]


@pytest.mark.parametrize("comes_back", [False, True])
def test_what_a_silent_producer_has_not_pushed_counts_as_failed(
    client, harness, store, worker, thens, monkeypatch, comes_back
):
    monkeypatch.setattr("qwp.client._JOBS_PER_CALL", 2)
    send = producer_of(client).send

    def fall_silent(*arguments):
        if arguments[4].batch.first:
            make_audit_due(harness.redis)
            list(store.audit("q"))
            if not comes_back:
                raise qwp.RedisError("gone")
        return send(*arguments)

    monkeypatch.setattr(producer_of(client), "send", fall_silent)

    with pytest.raises(qwp.QueueError, match=r"the first 2 jobs of batch \w+ were queued"):
        client.push_batch("q", "ok", [{}] * 5, then=THEN)

    [batch_id] = store.records.open_batches("q", 10)
    assert (harness.view().pending, thens()) == (2, [])
    worker.settle(*worker.take(2))
    status = client.status(batch_id)
    assert counts(status) == ("failed", 2, 3, 0, 0)
    assert status.error == "its producer stopped after pushing 2 of 5 jobs"
    assert (len(thens()), store.records.open_batches("q", 10)) == (1, [])


@pytest.mark.parametrize("way", ["by hand", "requeued"])
def test_a_failed_member_that_runs_again_is_waited_for(client, worker, thens, qwp_cli, work, way):
    batch_id = client.push_batch("q", "ok", [{}] * 2, then=THEN)
    first, second = worker.take(2)
    worker.settle(first, action="fail")
    assert counts(client.status(batch_id)) == ("running", 0, 1, 0, 0)

    if way == "by hand":
        assert qwp_cli("failed", "retry", "q").returncode == 0
    else:
        requeuer = work("--auto-retry-failed", "--failed-retry-delay=1000")
        wait_until(lambda: "failed jobs moved" in requeuer.log)
    worker.settle(second)

    assert counts(client.status(batch_id)) == ("running", 1, 0, 0, 0)
    assert (client.status(first).state, thens()) == ("pending", [])
    client.cancel(first)
    assert [(batch["succeeded"], batch["cancelled"]) for batch in thens()] == [(1, 1)]


def test_once_it_has_ended_its_counts_are_final(client, worker, thens, qwp_cli):
    batch_id = client.push_batch("q", "ok", [{}], then=THEN)
    [member] = worker.take(1)
    worker.settle(member, action="fail")

    assert qwp_cli("failed", "retry", "q").returncode == 0
    worker.settle(*worker.take(1))

    assert client.status(member).state == "succeeded"
    assert counts(client.status(batch_id)) == ("failed", 0, 1, 0, 0)
    assert len(thens()) == 1


@pytest.mark.parametrize("place", ["pending", "delayed", "a tenant's list"])
def test_a_deleted_member_is_cancelled(client, harness, consumer, thens, qwp_cli, place):
    delay = 1000 if place == "delayed" else 0
    batch_id = client.push_batch("q", "ok", [{"system_id": 1}] * 2, 3, delay, then=THEN)
    client.cancel(f"{batch_id}-0")
    if place == "a tenant's list":
        consumer().sort()

    done = qwp_cli("delayed" if delay else "pending", "delete", "q", "--yes")

    assert done.returncode == 0, done.stderr
    assert [batch["cancelled"] for batch in thens()] == [2]
    assert client.status(f"{batch_id}-1").error == "it was deleted while it waited"
    assert harness.redis.ttl(f"qwp:job:{batch_id}-0") > 0
    assert harness.view().followed == 0


def test_a_member_that_is_deleted_from_failed_stays_failed(client, worker, qwp_cli):
    batch_id = client.push_batch("q", "ok", [{}] * 2)
    worker.settle(*worker.take(1), action="fail")

    assert qwp_cli("failed", "delete", "q", "--yes").returncode == 0

    assert counts(client.status(batch_id)) == ("running", 0, 1, 0, 0)


def test_a_trimmed_member_has_failed(redis_server, worker, thens):
    with qwp.Client(redis_server.url, max_len=2, trim_every=1, trim_overflow_pct=0) as client:
        batch_id = client.push_batch("q", "ok", [{}] * 5, then=THEN)
        worker.settle(*worker.take(5))

        assert counts(client.status(batch_id)) == ("failed", 2, 3, 0, 0)
        assert "QUEUE_MAX_LEN" in client.status(f"{batch_id}-0").error
    assert len(thens()) == 1


def test_cancelling_it_stops_every_member(client, harness, work, thens):
    batch_id = client.push_batch("q", "until_cancelled", [{}] * 1200, then=THEN)
    work("--concurrency=4")
    harness.wait_for_runs(4)

    assert client.cancel(batch_id) == "running"

    assert counts(client.wait(batch_id)) == ("cancelled", 0, 0, 1200, 0)
    harness.wait_for(cancelled_total=1200, followed=0)
    assert (len(harness.runs()), len(thens())) == (4, 1)


def test_a_cancel_that_is_cut_short_stops_every_member_too(client, harness, store, work):
    batch_id = client.push_batch("q", "ok", [{}] * 600)
    _, following = store._redis.run("cancel", {"id": batch_id, "first": 0})
    assert client.status(batch_id).cancelled == following < 600

    work("--concurrency=16")

    assert counts(client.wait(batch_id)) == ("cancelled", 0, 0, 600, 0)
    assert harness.runs() == []


def test_a_then_job_waits_for_its_broken_queue(client, harness, store, worker, thens):
    batch_id = client.push_batch("q", "ok", [{}], then=THEN)
    harness.redis.set("queue:after:pending", "text")
    worker.settle(*worker.take(1))
    status = client.status(batch_id)
    assert (status.state, harness.view().processed_total) == ("running", 1)
    assert "waits for the queue after" in status.message

    harness.redis.delete("queue:after:pending")
    make_audit_due(harness.redis)
    list(store.audit("q"))

    assert (client.status(batch_id).state, len(thens())) == ("succeeded", 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"payloads": {"a": 1}}, "a list of payloads, not one"),
        ({"payloads": [{}, {"a": object()}]}, "cannot be written as JSON"),
        ({"payloads": iter(dict, None)}, "at most 1000000 jobs"),
        ({"payloads": [], "job": ""}, "a job's name"),
        ({"then": "finish"}, r"then is a tuple: \(queue, job\)"),
        ({"then": ("finish",)}, "then is a tuple"),
        ({"then": ("finish", {"file": 7})}, "a job's name"),
        ({"then": ("*", "finish")}, "cannot be the name of a queue"),
        ({"keep_result": 0}, "keep_result above 0"),
    ],
)
def test_a_bad_batch_is_refused_whole(client, harness, arguments, message):
    with pytest.raises(qwp.InvalidJobError, match=message):
        client.push_batch(**{"queue": "q", "job": "ok", "payloads": [{}]} | arguments)

    assert harness.redis.keys() == []


@pytest.mark.parametrize("field", [None, 7, "b-1", {"id": 1}, []])
def test_a_producers_own_batch_field_is_no_batch(field):
    data = qwp.job.rewrite(b'{"job":"ok"}', batch=field)

    assert qwp.job.decode(data, "q").batch is None
