import json

import pytest

from qwp import job
from qwp.admin import failures
from tests.support.php_jobs import entry, fill, ids_in, jobs_in
from tests.support.pseudo_terminal import PseudoTerminal
from tests.support.wait import wait_until


@pytest.fixture
def three_failed_jobs(redis_server):
    """Two failures of ours and one of PHP's, in a queue that nothing has registered."""
    refused = {"attempts": 3, "failed_at": 1_800_000_000, "traceback": "Traceback\n  line 7\n"}
    fill(
        redis_server,
        "emails:failed",
        [
            entry("a", last_error="OSError: 10.0.0.1:25 refused", failed_requeues=2, **refused),
            entry("b", system_id=1047, last_error="OSError: 10.0.0.2:25 refused", **refused),
            entry("c", job="send_reminder", attempts=3),
        ],
    )


@pytest.mark.parametrize(
    ("flags", "ids"),
    [
        ((), ["c", "b", "a"]),
        (("--job", "send_invoice"), ["b", "a"]),
        (("--system-id", " 1047"), ["b"]),
        (("--id", "a", "--id", "c"), ["c", "a"]),
        (("--error", "REFUSED", "--system-id", "768"), ["a"]),
        (("--limit", "1"), ["c"]),
        (("--exhausted",), []),
    ],
)
def test_list_shows_only_the_jobs_that_match_its_filters(three_failed_jobs, qwp_cli, flags, ids):
    listed = json.loads(qwp_cli("failed", "list", "emails", "--json", *flags).stdout)
    assert [found["id"] for found in listed] == ids


def test_list_shows_a_table_or_groups_by_cause_or_one_job_in_full(three_failed_jobs, qwp_cli):
    rows = qwp_cli("failed", "list", "emails").stdout.splitlines()
    assert "No error was recorded" in rows[1]
    assert "2027-01-15 08:00:00 UTC" in rows[2]
    groups = json.loads(qwp_cli("failed", "list", "emails", "--group", "--json").stdout)
    assert groups[0] == {"job": "send_invoice", "cause": "OSError: # refused", "count": 2}
    whole = qwp_cli("failed", "list", "emails", "--id", "b").stdout
    assert '"system_id": 1047' in whole
    assert "      line 7" in whole


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("ValueError: no order 17", "ValueError: no order 90210", True),
        ("Refused: ana@example.com", "Refused: rui.s+x@mail.example.pt", True),
        (
            "Lost: 123e4567-e89b-12d3-a456-426614174000",
            "Lost: abcdef01-aaaa-4bbb-8ccc-dddddddddddd",
            True,
        ),
        ("Boom: once\nmore", "Boom: once\nless", True),
        ("KeyError: 'name'", "KeyError: 'email'", False),
        ("HTTPError: HTTP Error 503", "HTTPError: HTTP Error 404", False),
        ("S3Error: denied", "EC2Error: denied", False),
    ],
)
def test_errors_that_differ_only_in_ids_or_addresses_have_the_same_cause(first, second, same):
    causes = {failures.read(entry(last_error=error).encode()).cause for error in (first, second)}
    assert len(causes) == (1 if same else 2)


def test_retry_resets_attempts_and_requeues_the_oldest_first(
    three_failed_jobs, qwp_cli, redis_server
):
    dry = qwp_cli("failed", "retry", "emails", "--job=send_invoice", "--dry-run")
    assert dry.stdout == "Would retry 2 failed jobs of emails.\n"
    assert ids_in(redis_server, "emails:failed") == ["a", "b", "c"]

    done = qwp_cli("failed", "retry", "emails", "--job=send_invoice")
    assert (done.stdout, done.stderr) == ("Retried 2 failed jobs of emails.\n", "")
    assert ids_in(redis_server, "emails:failed") == ["c"]
    first, second = jobs_in(redis_server, "emails:pending")
    assert (first["id"], second["id"], first["attempts"]) == ("a", "b", 0)
    assert "failed_requeues" not in first


def test_a_job_that_a_worker_failed_runs_again(qwp_cli, client, start_worker):
    source = "import qwp\n@qwp.handler('x')\ndef x(payload): {}"
    client.push("emails", "x")
    assert start_worker("--burst", handlers=source.format("1 / 0")).wait() == 0
    assert "ZeroDivisionError" in qwp_cli("failed", "list", "emails").stdout
    qwp_cli("failed", "retry", "emails")
    start_worker(handlers=source.format("pass"))
    wait_until(lambda: client.processed_total("emails") == 1)


def test_exhausted_jobs_are_pointed_to_and_retried(qwp_cli, redis_server):
    fill(redis_server, "emails:exhausted", [entry("a"), entry("b")])
    assert "Add --exhausted" in qwp_cli("failed", "retry", "emails").stdout
    qwp_cli("failed", "retry", "emails", "--exhausted", "--limit=1")
    assert ids_in(redis_server, "emails:pending") == ["a"]


def test_unreadable_entries_are_listed_and_deleted_but_never_retried(qwp_cli, redis_server):
    wrapped = job.wrap_unreadable(b"\xff", "emails", "unreadable job: not JSON", 1)
    unreadable = [b"", b"\x00\x00\x00\x02\xff", b's:2:"{}";', b"[1]", wrapped]
    fill(
        redis_server,
        "emails:failed",
        [*unreadable, entry("a", last_error={"code": 1}, failed_at=[])],
    )
    assert qwp_cli("failed", "list", "emails").stdout.count("unreadable job") == 5
    assert len(json.loads(qwp_cli("failed", "list", "emails", "--json").stdout)) == 6

    retried = json.loads(qwp_cli("failed", "retry", "emails", "--json").stdout)
    assert retried == {"queue": "emails", "retried": 1, "unreadable": 5, "dry_run": False}
    assert redis_server.client.lrange("queue:emails:failed", 0, -1) == unreadable[::-1]

    qwp_cli("failed", "delete", "emails", "--error=unreadable")
    assert redis_server.client.llen("queue:emails:failed") == 0


@pytest.mark.parametrize("flags", [("--job", ""), ("--id", " "), ("--yes", "--system-id=")])
def test_an_empty_filter_does_not_delete_everything(
    three_failed_jobs, qwp_cli, redis_server, flags
):
    assert qwp_cli("failed", "delete", "emails", *flags, input="y\n").returncode == 2
    assert ids_in(redis_server, "emails:failed") == ["a", "b", "c"]


def test_list_takes_the_flags_of_a_dry_run(three_failed_jobs, qwp_cli):
    listed = qwp_cli("failed", "list", "emails", "--id=b", "--dry-run", "--json")
    assert [found["id"] for found in json.loads(listed.stdout)] == ["b"]


def test_deletes_are_counted(three_failed_jobs, qwp_cli, redis_server, store):
    assert "Would delete 3" in qwp_cli("failed", "delete", "emails", "--dry-run").stdout
    qwp_cli("failed", "delete", "emails", "--id=b")
    assert ids_in(redis_server, "emails:failed") == ["a", "c"]
    assert qwp_cli("failed", "delete", "emails", "--id=b").returncode == 1
    qwp_cli("failed", "delete", "emails", input="")
    view = store.snapshot(["emails"]).queues["emails"]
    assert (view.failed, view.pending, view.deleted_total) == (0, 0, 3)


def test_at_a_terminal_delete_asks_first_and_shows_progress(three_failed_jobs, redis_server):
    command = "failed", "delete", "emails", "--job=send_invoice"
    code, shown = PseudoTerminal(redis_server.url, *command).finish("n\n")
    assert code == 1
    assert "Delete 2 failed jobs of emails for good?" in shown
    assert ids_in(redis_server, "emails:failed") == ["a", "b", "c"]

    code, shown = PseudoTerminal(redis_server.url, *command).finish("y\n")
    assert code == 0
    assert "Deleting  [####################################]  3/3" in shown
    assert ids_in(redis_server, "emails:failed") == ["c"]


def test_twenty_thousand_are_retried_in_bounded_batches(qwp_cli, redis_server):
    fill(redis_server, "emails:failed", (entry(n, attempts=3) for n in range(20_000)))
    redis_server.client.config_set("slowlog-log-slower-than", 0)
    redis_server.client.config_set("slowlog-max-len", 200_000)

    assert "Retried 20,000" in qwp_cli("failed", "retry", "emails").stdout

    # The log holds every command, those inside scripts too, so it shows the work of each call.
    most = moved = 0
    for logged in redis_server.client.slowlog_get(200_000):
        command = logged["command"].upper()
        moved = 0 if command.startswith(b"EVAL") else moved + command.startswith(b"LPUSH")
        most = max(most, moved)
    assert 0 < most <= 500
    assert ids_in(redis_server, "emails:pending") == [str(n) for n in range(20_000)]
    assert redis_server.client.llen("queue:emails:failed") == 0
