import json
import signal
import subprocess
import time

import pytest

from tests.support.php_jobs import entry, fill, ids_in
from tests.support.wait import wait_until
from tests.support.worker import QWP, clean_environment

HANDLERS = """
    import time, qwp

    @qwp.handler("wait")
    def wait(payload):
        time.sleep(600)

    @qwp.handler("send_invoice")
    def send_invoice(payload):
        pass
"""


def test_stats_finds_queues_that_only_php_has_written(qwp_cli, redis_server):
    fill(redis_server, "billing:eu:pending", [entry(created_at=int(time.time()) - 7200), entry()])
    fill(redis_server, "billing:eu:processing", [entry()])
    redis_server.client.zadd("queue:later:delayed", {entry(): time.time() + 600})
    redis_server.client.set("queue:broken:pending", "text")

    queues = json.loads(qwp_cli("stats", "--json").stdout)["queues"]
    assert (queues["billing:eu"]["pending"], queues["billing:eu"]["ownerless"]) == (2, 1)
    assert queues["billing:eu"]["oldest_wait_seconds"] >= 7200
    assert queues["later"]["delayed"] == 1
    text = qwp_cli("stats").stdout
    assert "no worker, 1 ownerless" in text
    assert "queue:broken:pending is a string" in text
    assert list(json.loads(qwp_cli("stats", "later", "--json").stdout)["queues"]) == ["later"]


def test_an_empty_redis_says_so(qwp_cli):
    assert "has no queues" in qwp_cli("stats").stdout
    assert "No workers" in qwp_cli("workers").stdout
    assert json.loads(qwp_cli("workers", "--json").stdout) == []


@pytest.mark.parametrize(("flags", "expected"), [((), "PER S"), (("--json",), '"pending": 1')])
def test_watch_outlasts_an_outage(redis_server, tmp_path, flags, expected):
    log = tmp_path / "watch.log"
    with log.open("w") as output:
        watch = subprocess.Popen(
            [QWP, "stats", "--watch", *flags],
            env=clean_environment(QUEUE_REDIS_URL=redis_server.url),
            stdout=output,
            stderr=output,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    try:
        wait_until(log.read_text)
        redis_server.stop()
        wait_until(lambda: "trying again" in log.read_text())
        redis_server.start()
        fill(redis_server, "emails:pending", [entry()])
        wait_until(lambda: expected in log.read_text())
        watch.send_signal(signal.SIGINT)
        assert watch.wait(60) == 0
    finally:
        watch.kill()
        watch.wait()


@pytest.mark.parametrize("command", ["stats", "pause", "resume", "reclaim", "failed retry"])
def test_a_mistyped_queue_name_gets_a_suggestion(qwp_cli, redis_server, command):
    fill(redis_server, "emails:pending", [entry()])
    result = qwp_cli(*command.split(), "Email")
    assert result.returncode == 1
    assert "there is no queue named 'Email': did you mean 'emails'?" in result.stderr


def test_force_pauses_a_name_that_looks_mistyped_but_not_an_empty_one(qwp_cli, client, store):
    client.push("emails", "send_invoice")
    assert qwp_cli("pause", "emails2", "--force").returncode == 0
    assert qwp_cli("pause", "", "--force").returncode == 2
    views = store.snapshot(["emails", "emails2", ""]).queues
    assert [name for name, view in views.items() if view.paused] == ["emails2"]


@pytest.mark.parametrize(("queues", "code"), [("*", 2), ("emails,reports", 1)])
def test_pause_does_not_claim_to_pause_several_queues(qwp_cli, client, queues, code):
    client.push("emails", "send_invoice")
    client.push("reports", "write_report")
    refused = qwp_cli("pause", queues)
    assert (refused.returncode, refused.stdout) == (code, "")


def test_an_unavailable_redis_gives_a_one_line_error(qwp_cli, redis_server):
    redis_server.stop()
    result = qwp_cli("stats")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "is unavailable" in result.stderr


def test_a_paused_queue_waits_for_resume(qwp_cli, client, start_worker, store):
    paused = qwp_cli("pause", "emails")
    assert (paused.returncode, paused.stdout) == (0, "Paused emails.\n")
    assert "there is no queue named 'emails'" in paused.stderr
    assert "already paused" in qwp_cli("pause", "emails").stdout
    client.push("emails", "send_invoice")
    assert start_worker("--burst", handlers=HANDLERS).wait() == 0
    assert store.snapshot().queues["emails"].pending == 1

    start_worker(handlers=HANDLERS)
    assert "with 1 job pending" in qwp_cli("resume", "emails").stdout
    wait_until(lambda: client.processed_total("emails") == 1)


def test_workers_shows_the_running_job_and_marks_a_killed_worker_silent(
    qwp_cli, client, start_worker, store
):
    job_id = client.push("emails", "wait")
    worker = start_worker("--consumer-name=one", "--lease=4", handlers=HANDLERS)

    def listed(status):
        workers = json.loads(qwp_cli("workers", "--json").stdout)
        return [each for each in workers if each["status"] == status]

    [busy] = wait_until(lambda: listed("busy"))
    assert (busy["name"], busy["running"][0]["id"]) == ("one", job_id)
    assert f"wait {job_id}" in qwp_cli("workers").stdout
    worker.kill()
    wait_until(lambda: listed("silent"))


def test_reclaim_takes_only_what_php_left(qwp_cli, client, redis_server, start_worker, store):
    ours = client.push("emails", "wait")
    start_worker(handlers=HANDLERS)
    wait_until(lambda: store.snapshot().queues["emails"].owned)
    fill(redis_server, "emails:processing", (entry(n) for n in range(600)))

    assert "Would move 600 jobs" in qwp_cli("reclaim", "emails", "--dry-run").stdout
    assert "Moved 1 job" in qwp_cli("reclaim", "emails", "--limit=1", input="").stdout
    assert json.loads(qwp_cli("reclaim", "emails", "--json", "-y").stdout)["reclaimed"] == 599
    assert ids_in(redis_server, "emails:processing") == [ours]
    assert ids_in(redis_server, "emails:pending") == [str(n) for n in range(600)]


def test_control_characters_never_reach_the_terminal(qwp_cli, redis_server):
    text = "x\x1b]0;title\x07\x9b2J\r\x08\x7f\u202e"
    hostile = entry("a", text, text, last_error=text, traceback=f"{text}\n{text}", **{text: 1})
    for kind in "pending", "processing", "failed":
        fill(redis_server, f"emails:{kind}", [hostile, entry(text)])
    redis_server.client.set(f"queue:{text}:pending", "of the wrong type")
    for command in (
        ["stats"],
        ["stats", "--json"],
        ["stats", "nothing-like-it"],
        ["failed", "list", "emails"],
        ["failed", "list", "emails", "--json"],
        ["failed", "list", "emails", "--group"],
        ["failed", "list", "emails", "--id=a"],
        ["failed", "list", text],
        ["reclaim", "emails", "--dry-run"],
        ["pause", text],
        ["doctor"],
    ):
        result = qwp_cli(*command)
        shown = result.stdout + result.stderr
        assert "title" in shown, command
        assert shown.replace("\n", "").isprintable(), command
