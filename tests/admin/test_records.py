"""`qwp job`, `cancel`, `push`, `stats` and the lists, for jobs and batches that have records."""

import json

import pytest

from qwp.admin import record_text, records
from qwp.protocol import WorkerInfo, WorkerState
from tests.support.import_jobs import QUEUE
from tests.support.php_jobs import entry, fill
from tests.support.records import make_audit_due

STEERING = "\x1b[2J\x07\u202e"


def shown(qwp_cli, *arguments):
    [one] = json.loads(qwp_cli("job", *arguments, "--json").stdout)
    return one


def test_a_job_is_followed_from_push_to_result(qwp_cli, imports):
    job_id = qwp_cli("push", QUEUE, "import", "--keep-result=600").stdout.strip()
    assert qwp_cli("job", job_id).stdout.startswith(f"{job_id} is pending in imports: next in")

    imports.start_worker()
    imports.wait_for(job_id, progress=0.4)
    running = qwp_cli("job", job_id[:8]).stdout
    assert "is running in imports: on importer" in running
    assert "progress: 40%\nmessage: row 4,000\n" in running
    assert "40%, row 4,000)" in qwp_cli("workers").stdout
    while_running = shown(qwp_cli, job_id)
    assert (while_running["worker"], while_running["record"]["progress"]) == ("importer", 0.4)

    imports.let_finish()
    imports.wait_for(job_id, ended=True)
    text = qwp_cli("job", f' "{job_id.upper()}",\n').stdout
    assert text.startswith(f"{job_id} has succeeded in imports\n")
    for words in '"rows": 10000', "attempts: 1", "record expires: in ":
        assert words in text
    ended = shown(qwp_cli, job_id)
    assert ended.keys() == while_running.keys()
    assert (ended["state"], ended["job"]["job"]) == ("succeeded", "import")
    assert ended["record"]["result"] == {"rows": 10_000}


def test_a_started_job_is_shown_without_reading_the_waiting_ones(
    qwp_cli, imports, redis_server, store
):
    imports.start_worker()
    succeeded, failed = imports.ended(), imports.ended(error="no such column")
    running = imports.running()
    store.queues.set_paused(QUEUE, True)
    assert "Traceback" in qwp_cli("job", failed).stdout
    assert qwp_cli("failed", "delete", QUEUE).returncode == 0
    fill(redis_server, f"{QUEUE}:pending", map(entry, range(5000)))

    def bytes_read(*arguments):
        before = redis_server.client.info()["total_net_output_bytes"]
        output = qwp_cli("job", *arguments).stdout
        return redis_server.client.info()["total_net_output_bytes"] - before, output

    whole_queue, _ = bytes_read("nowhere")
    for job_id, words in (succeeded, "succeeded"), (failed, "no such column"), (running, "40%"):
        size, output = bytes_read(job_id)
        assert words in output
        assert size < whole_queue / 10


def test_naming_a_queue_finds_a_job_that_reuses_a_records_id(qwp_cli, imports, redis_server):
    imports.start_worker()
    job_id = imports.ended()
    fill(redis_server, "other:pending", [entry(job_id)])
    fill(redis_server, "third:pending", [entry("x")])
    reused = shown(qwp_cli, job_id, "--queue=other")
    assert (reused["state"], reused["record"]) == ("pending", None)
    assert shown(qwp_cli, job_id, f"--queue={QUEUE}")["state"] == "succeeded"
    assert qwp_cli("job", job_id, "--queue=third").returncode == 1


def test_users_text_cannot_steer_or_flood_the_terminal(qwp_cli, imports):
    imports.start_worker()
    result = [STEERING, "x" * (2**20 - 100)]
    large, failed = imports.ended(result=result), imports.ended(error=STEERING)
    running = imports.running(message=STEERING)
    for arguments in ("job", large), ("job", failed), ("job", running), ("workers",):
        output = qwp_cli(*arguments).stdout
        assert "\\u202e" in output
        assert not set(output) & set("\x1b\x07\u202e")
        assert len(output) < 5000
    assert "--json prints it whole" in qwp_cli("job", large).stderr
    assert shown(qwp_cli, large)["record"]["result"] == result


def test_a_deeply_nested_result_does_not_flood_the_terminal(qwp_cli, imports):
    imports.start_worker()
    nested = "[" * 200 + "]" * 200
    assert f"result: {nested}\n" in qwp_cli("job", imports.ended(result=json.loads(nested))).stdout


def test_a_batch_shows_its_counts_its_then_job_and_what_failed(qwp_cli, imports):
    batch = imports.push_batch([{}, {}, {"error": "bad row"}, {}, {"hold": True}])
    assert qwp_cli("cancel", f"{batch}-0").returncode == 0
    imports.start_worker()
    imports.wait_for(batch, succeeded=2, failed=1, cancelled=1)
    text = qwp_cli("job", batch).stdout
    assert text.startswith(f"Batch {batch} is running in imports\n")
    assert "5 in all: 2 succeeded, 1 failed, 1 cancelled, 0 unknown, 1 not ended" in text
    assert "then: finish will be queued in imports once they have all ended" in text
    assert text.index(f"{batch}-2") < text.index("bad row") < text.index(f"{batch}-0")
    assert f"batch: {batch}\n" in qwp_cli("job", f"{batch}-1").stdout

    imports.let_finish()
    imports.wait_for(f"{batch}-then", ended=True)
    assert f"then: finish {batch}-then has succeeded in imports" in qwp_cli("job", batch).stdout
    counts = shown(qwp_cli, batch)["record"]["batch"]
    assert (counts["total"], counts["succeeded"], counts["then"]["state"]) == (5, 3, "succeeded")
    assert [each["state"] for each in counts["unsuccessful"]] == ["failed", "cancelled"]


def test_the_search_for_unsuccessful_members_is_bounded_and_goes_on(imports, client, store):
    batch_id = imports.push_batch([{}] * 1200)
    for n in 3, 1100:
        client.cancel(f"{batch_id}-{n}")
    imports.start_worker()
    batch = store.records.read(imports.wait_for(batch_id, ended=True))

    def found(limit, start, most):
        members, total, unread_from = records.unsuccessful(store, batch, limit, start, most)
        return [int(each.status.id.rpartition("-")[2]) for each in members], total, unread_from

    assert found(10, 0, 5000) == ([3, 1100], 2, None)
    assert found(10, 0, 700) == ([3], 2, 700)
    assert found(10, 700, 700) == ([1100], 2, None)
    assert found(1, 0, 700) == ([3], 2, None)


@pytest.mark.parametrize(("kind", "delay"), [("pending", 0), ("delayed", 3600)])
def test_a_cancelled_job_that_is_still_listed_says_so(qwp_cli, imports, kind, delay):
    job_id, other = imports.push(delay_seconds=delay), imports.push(delay_seconds=delay)
    done = qwp_cli("cancel", f"\u200b'{job_id.upper()}' ")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == f"Cancelled job {job_id}, which was waiting. It will never start.\n"
    again = qwp_cli("cancel", job_id)
    assert (again.returncode, "already cancelled" in again.stdout) == (0, True)

    for text in job_id, job_id[:12]:
        assert qwp_cli("job", text).stdout.startswith(f"{job_id} is cancelled in imports")
        assert shown(qwp_cli, text)["state"] == "cancelled"
    assert (
        f"is cancelled: it stays in {kind}" in qwp_cli(kind, "list", QUEUE, "--id", job_id).stdout
    )
    rows = {row.split()[0]: row for row in qwp_cli(kind, "list", QUEUE).stdout.splitlines()}
    assert ["cancelled" in rows[each] for each in (job_id, other)] == [True, False]


def test_a_running_job_is_cancelled_and_counted(qwp_cli, imports):
    imports.start_worker()
    job_id = imports.running()
    assert "CANCELLED" not in qwp_cli("stats").stdout
    done = qwp_cli("cancel", job_id, "--json")
    assert (done.returncode, json.loads(done.stdout)) == (0, {"id": job_id, "outcome": "running"})
    imports.wait_for(job_id, state="cancelled")

    assert json.loads(qwp_cli("stats", "--json").stdout)["queues"][QUEUE]["cancelled_total"] == 1
    figures = dict(zip(*map(str.split, qwp_cli("stats").stdout.splitlines()), strict=False))
    assert (figures["PROCESSED"], figures["CANCELLED"]) == ("0", "1")


def test_a_batch_is_cancelled(qwp_cli, imports):
    batch = imports.push_batch([{"hold": True}] * 4)
    imports.start_worker()
    imports.wait_for(f"{batch}-0", progress=0.4)
    assert "its running ones are told to stop" in qwp_cli("cancel", batch).stdout
    imports.wait_for(batch, state="cancelled", cancelled=4)


def test_cancel_fails_when_it_is_too_late_or_there_is_no_record(qwp_cli, imports, client):
    imports.start_worker()
    late = qwp_cli("cancel", job_id := imports.ended())
    assert (late.returncode, late.stdout) == (1, "")
    assert f"Too late: job {job_id} has already succeeded." in late.stderr
    assert json.loads(qwp_cli("cancel", job_id, "--json").stdout)["outcome"] == "too_late"

    for text in client.push("unserved", "chunk"), "x" * 5000, "\udcff", STEERING:
        unknown = qwp_cli("cancel", text, "--json")
        assert (unknown.returncode, json.loads(unknown.stdout)["outcome"]) == (1, "unknown")
        assert "qwp pending delete QUEUE --id ID" in unknown.stderr
        assert "\x1b" not in unknown.stderr
    assert [qwp_cli("cancel", text).returncode for text in (" ", '""')] == [2, 2]


def test_a_job_that_left_unreported_is_unknown_and_says_why(qwp_cli, imports, redis_server):
    batch = imports.push_batch([{}], then_queue="reports")
    redis_server.client.rpop(f"queue:{QUEUE}:pending")

    text = qwp_cli("job", f"{batch}-0").stdout

    assert text.startswith(f"{batch}-0 is unknown in imports\n") and "an older worker" in text
    assert "has already ended" in qwp_cli("cancel", f"{batch}-0").stderr
    counts = shown(qwp_cli, batch)["record"]["batch"]
    assert (counts["unknown"], counts["unsuccessful"][0]["state"]) == (1, "unknown")


def test_a_batch_says_that_it_waits_for_a_broken_then_queue(qwp_cli, imports, redis_server, store):
    redis_server.client.set("queue:reports:pending", "not a list")
    imports.start_worker()
    batch = imports.wait_for(imports.push_batch([{}], then_queue="reports"), succeeded=1)

    assert "had all ended" in qwp_cli("cancel", batch).stdout
    text = qwp_cli("job", batch).stdout
    assert "Its jobs have all ended, but its `then` job waits for the queue reports" in text
    assert "finish will be queued in reports once that queue is mended" in text

    redis_server.client.delete("queue:reports:pending")
    make_audit_due(redis_server.client, QUEUE)
    list(store.audit(QUEUE))
    imports.wait_for(batch, state="succeeded")
    text = qwp_cli("job", batch).stdout
    assert f"{batch}-then is pending in reports" in text and "mended" not in text


@pytest.mark.parametrize("command", ["job", "cancel"])
def test_a_then_job_that_is_not_queued_yet_is_explained(qwp_cli, imports, command):
    batch = imports.push_batch([{}])

    done = qwp_cli(command, f"{batch}-then")

    assert done.returncode == 1 and "keep_result" not in done.stderr
    assert f"not queued yet: batch {batch} has not ended" in done.stderr


def test_cancel_warns_of_a_worker_that_would_not_heed_it(qwp_cli, imports, store):
    store.workers.beat("old", WorkerInfo(name="old", follows=False), WorkerState.WORKING, [1])
    done = qwp_cli("cancel", imports.push())
    assert done.returncode == 0
    assert "imports has 1 worker of an older release" in done.stderr


@pytest.mark.parametrize("seconds", ["-1", "nan", "soon"])
def test_push_refuses_a_wrong_keep_result(qwp_cli, redis_server, seconds):
    refused = qwp_cli("push", QUEUE, "chunk", f"--keep-result={seconds}")
    assert refused.returncode != 0
    assert "keep_result" in refused.stderr.replace("-", "_")
    assert not redis_server.client.exists(f"queue:{QUEUE}:pending")


def test_only_what_is_complete_shows_100_percent():
    assert [*map(record_text.percent, (0, 0.29, 0.9999, 1))] == ["0%", "29%", "99%", "100%"]
