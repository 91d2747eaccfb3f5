"""A record follows its job through real workers."""

import json
import signal
from datetime import timedelta

import pytest

import qwp
from tests.support.command_log import CommandLog
from tests.support.harness import SHORT_LEASE, entry
from tests.support.records import record_keys, wait_for_status
from tests.support.wait import wait_until


def test_a_record_shows_each_step_and_expires_only_after_the_end(client, harness, work):
    job_id = client.push("q", "report", keep_result=1)
    key = f"qwp:job:{job_id}"
    assert client.status(job_id) == qwp.Status(id=job_id, state="pending")
    assert harness.redis.ttl(key) == -1

    work()
    running = wait_for_status(client, job_id, progress=0.4)
    assert (running.state, running.message, running.attempts) == ("running", "row 4,000", 1)
    assert harness.redis.ttl(key) == -1

    harness.open_gate()
    done = {"state": "succeeded", "ended": True, "progress": 1.0, "message": "nearly"}
    assert client.wait(job_id) == qwp.Status(id=job_id, attempts=1, **done)
    wait_until(lambda: not record_keys(harness.redis))
    assert client.status(job_id) == qwp.Status(id=job_id, state="unknown", ended=False)


def test_results_come_back_as_they_were_returned(client, work):
    ids = {v: client.push("q", "give", {"value": v}, keep_result=60) for v in ("exact", "model")}
    ids |= {v: client.push("q", "give", {"value": v}, keep_result=60) for v in ("false", "largest")}
    ids["async"] = client.push("q", "echo", [1, {}], keep_result=timedelta(minutes=1))
    work("--concurrency=4")

    assert {name: client.wait(job_id).result for name, job_id in ids.items()} == {
        "exact": {"empty": [], "big": 2**63 + 1, "text": 'é\0"\\\N{SNOWMAN}'},
        "model": {"rows": 7},
        "false": False,
        "largest": "x" * (2**20 - 2),
        "async": [1, {}],
    }


def test_a_result_that_cannot_be_kept_is_reported_and_its_job_runs_once(client, harness, work):
    causes = {
        "too large": "1048577 bytes, over the limit of 1048576",
        "object": "Unprintable",
        "nan": "NaN",
        "raw": "JSON is malformed",
        "deep": "deeper than the limit",
        "very deep": "RecursionError",
        "surrogate": "surrogate",
    }
    ids = {value: client.push("q", "give", {"value": value}, keep_result=60) for value in causes}
    work()

    for value, cause in causes.items():
        status = client.wait(ids[value])
        assert (status.state, status.result, status.attempts) == ("succeeded", None, 1)
        assert status.error.startswith("the result was not kept: ")
        assert cause in status.error
    assert len(harness.runs()) == harness.view().processed_total == len(causes)


def test_a_failure_keeps_its_error_its_attempts_and_how_far_it_got(client, harness, work):
    harness.open_gate()
    job_id = client.push("q", "report", {"fails": True}, max_attempts=2, keep_result=60)
    work()

    status = client.wait(job_id)

    assert (status.state, status.error) == ("failed", "ValueError: row 9,000 is bad")
    assert (status.attempts, status.progress, status.message) == (2, 0.9, "nearly")


def test_between_attempts_it_is_pending_with_its_error_which_success_clears(client, work):
    waiting = client.push("q", "fail_with_long_delay", keep_result=60)
    mended = client.push("q", "fail_once", keep_result=60)
    deferred = client.push("q", "defer", {"after": 1000}, keep_result=60)
    last = client.push("q", "ok", delay_seconds=0.2, keep_result=60)
    work()
    client.wait(last)

    def brief(status):
        return status.state, status.attempts, status.error

    assert brief(client.wait(mended)) == ("succeeded", 2, None)
    assert brief(client.status(waiting)) == ("pending", 1, "ValueError: out of stock")
    assert brief(client.status(deferred)) == ("pending", 0, None)


@pytest.mark.parametrize("concurrency", [1, 4])
@pytest.mark.parametrize(
    ("job", "error"), [("block_on_socket", "timed out after 1 s"), ("die", "crashed")]
)
def test_it_is_right_after_a_timeout_or_a_crash(client, harness, work, job, error, concurrency):
    harness.open_gate()
    job_id = client.push("q", job, max_attempts=2, keep_result=60)
    work(f"--concurrency={concurrency}")

    status = client.wait(job_id, 60)

    [failed] = harness.jobs("failed")
    assert (status.state, status.attempts, status.error) == ("failed", 2, failed["last_error"])
    assert error in status.error


def test_a_worker_without_the_default_keeps_up_the_record_of_a_lost_one(client, harness, work):
    job_id = client.push("q", "hold")
    first = work("--keep-result=60", f"--lease={SHORT_LEASE}")
    wait_for_status(client, job_id, state="running")
    first.signal_all(signal.SIGKILL)
    harness.open_gate()
    work(f"--lease={SHORT_LEASE}")

    status = client.wait(job_id, 60)

    assert (status.state, status.attempts) == ("succeeded", 1)
    assert 0 < harness.redis.ttl(f"qwp:job:{job_id}") <= 60


def test_a_jobs_own_keep_result_beats_the_workers(client, harness, work):
    ids = [client.push("q", "ok", keep_result=keep) for keep in (0, None, 5000)]
    assert work("--keep-result=500", "--burst").wait() == 0

    none, default, own = (harness.redis.ttl(f"qwp:job:{job_id}") for job_id in ids)
    assert none == -2
    assert 400 < default <= 500 < 4900 < own


def test_a_bare_push_opts_in_with_one_field_however_php_writes_it(client, harness, work, lpush):
    kept = {"a": 600, "b": "600", "c": 600.0, "d": True, 2**62 + 1: 600, "é/ü": 10**12}
    not_kept = {"e": 0, "f": False, "g": None, "h": ""}
    lpush(*(entry(i, "echo", payload=[i], keep_result=k) for i, k in (kept | not_kept).items()))
    lpush(entry("i", payload={"keep_result": 600}))
    assert client.status("a").state == "unknown"

    worker = work("--burst")
    assert worker.wait() == 0

    assert [client.status(job_id).result for job_id in kept] == [[job_id] for job_id in kept]
    assert len(record_keys(harness.redis)) == len(kept)
    assert "gets none" not in worker.log


@pytest.mark.parametrize(
    "fields", [{"keep_result": "an hour"}, {"keep_result": -1}, {"id": None}, {"id": "x" * 201}]
)
def test_a_job_that_asks_in_vain_runs_and_the_log_says_why(harness, work, lpush, fields):
    lpush(json.dumps({"id": "a", "job": "ok", "keep_result": 60} | fields))

    worker = work("--burst")

    assert worker.wait() == 0
    assert (harness.view().processed_total, record_keys(harness.redis)) == (1, [])
    assert "it needs an `id` of 1 to 200 bytes, and `keep_result` in seconds" in worker.log


def test_an_unreadable_job_fails_in_its_record(client, work, lpush):
    lpush(json.dumps({"id": "a", "keep_result": 60}))
    work()

    status = client.wait("a")

    assert status.state == "failed"
    assert 'no "job" field' in status.error


def test_a_bare_push_that_is_too_large_fails_in_its_record(client, harness, work, lpush):
    lpush(entry("a", payload=["x" * 2**24], keep_result=60))
    work()

    status = client.wait("a")

    assert status.state == "failed"
    assert "over the limit" in status.error
    assert harness.redis.ttl("qwp:job:a") > 0


def test_an_id_that_is_used_again_starts_afresh(client, harness, work, lpush):
    lpush(entry("a", "echo", payload=[1], keep_result=60))
    work()
    assert client.wait("a").result == [1]

    lpush(entry("a", "hold", keep_result=60))

    assert wait_for_status(client, "a", state="running").result is None
    assert harness.redis.ttl("qwp:job:a") == -1


def test_a_record_goes_with_a_forwarded_job(client, harness, store, work):
    job_id = client.push("q", "unheard of", keep_result=60)

    assert work("--forward-unknown-to=php", "--burst").wait() == 0

    record = store.records.read(job_id)
    assert (record.queue, record.status.state, record.status.attempts) == ("php", "pending", 0)
    assert (harness.view("q").followed, harness.view("php").followed) == (0, 1)


def test_progress_in_a_tight_loop_takes_few_calls(client, harness, work):
    work().wait_ready()
    log = CommandLog(harness.redis)
    job_id = client.push("q", "report", {"rows": 200_000, "message": "é" * 5000}, keep_result=60)

    status = wait_for_status(client, job_id, progress=0.4)

    writes = [c for call in log.take() for c in call.inside if c[0] == b"HSET" and b"progress" in c]
    assert 1 <= len(writes) < 200
    assert status.message == "é" * 1000


def test_jobs_without_records_cost_no_key_and_no_command(client, harness, work):
    log = CommandLog(harness.redis)
    client.push_many("q", "report", [{}, {"fails": True}])
    harness.open_gate()

    assert work("--burst").wait() == 0

    keys = {command[1] for call in log.take(own=True) for command in call.inside if command[1:]}
    assert b"qwp:owners:q" in keys
    assert not [key for key in keys if key.startswith((b"qwp:job:", b"qwp:open:", b"qwp:ended:"))]
    assert (harness.view().processed_total, harness.view().failed_total) == (1, 1)


@pytest.mark.parametrize("keep", [True, -1, "1h", float("nan"), 10**9, timedelta(days=400)])
def test_a_bad_keep_result_is_refused(client, harness, keep):
    with pytest.raises(qwp.InvalidJobError, match="keep_result is a number of seconds"):
        client.push("q", "ok", keep_result=keep)

    assert harness.redis.keys() == []


@pytest.mark.parametrize("fraction", [40, -0.1, float("nan")])
@pytest.mark.parametrize("has_record", [False, True])
def test_progress_that_is_no_fraction_is_refused_with_or_without_a_record(fraction, has_record):
    job = qwp.job.decode(entry("a").encode(), "q")
    job = qwp.job.followed(job) if has_record else job
    job.progress(sum([0.1] * 3) / 0.3)

    with pytest.raises(ValueError, match="a fraction from 0 to 1"):
        job.progress(fraction)


def test_ids_are_taken_as_they_come_from_a_form(client):
    job_id = client.push("q", "ok", keep_result=60)

    assert client.status(f" {job_id}\n").state == "pending"
    assert {client.status(text).state for text in ("", "*", "\ud800", "\0", 7)} == {"unknown"}
    with pytest.raises(qwp.InvalidJobError, match="id is text, not NoneType"):
        client.status(None)


def test_a_push_to_a_broken_queue_leaves_no_record(client, harness):
    harness.redis.set("queue:q:pending", "text")

    with pytest.raises(qwp.RedisError, match="WRONGTYPE"):
        client.push("q", "ok", keep_result=60)

    assert record_keys(harness.redis) == []


def test_a_job_whose_record_is_broken_still_runs_once(client, harness, work):
    job_id = client.push("q", "fail_once", keep_result=60)
    harness.redis.set(f"qwp:job:{job_id}", "text")

    worker = work("--burst")

    assert worker.wait() == 0
    assert (len(harness.runs()), harness.view().processed_total) == (2, 1)
    assert "a job asks for a record, and gets none: " in worker.log
