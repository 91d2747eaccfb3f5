"""`qwp pending` and `qwp delayed`."""

import json
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.harness import harness
from tests.support.php_jobs import entry, fill, ids_in
from tests.support.wait import wait_until
from tests.support.worker import QWP

__all__ = ["harness"]

LATER = 4_000_000_000


@pytest.fixture(params=["pending", "delayed"])
def kind(request):
    return request.param


@pytest.fixture
def add(redis_server, kind):
    def add(*entries):
        if kind == "pending":
            return fill(redis_server, "emails:pending", entries)
        before = redis_server.client.zcard("queue:emails:delayed")
        scores = {data: LATER + before + number for number, data in enumerate(entries)}
        return redis_server.client.zadd("queue:emails:delayed", scores)

    return add


@pytest.fixture
def waiting_ids(redis_server, kind):
    if kind == "pending":
        return lambda: ids_in(redis_server, "emails:pending")
    delayed = redis_server.client.zrange
    return lambda: [json.loads(data)["id"] for data in delayed("queue:emails:delayed", 0, -1)]


@pytest.fixture
def four_jobs(add):
    add(
        entry("a"),
        entry("b", system_id=1047, last_error="OSError: refused", attempts=1),
        entry("c", job="App\\Jobs/Résumé", system_id=768).replace("/", "\\/"),  # as PHP escapes it
        entry("d", payload={"system_id": 7680, "note": "768 send_invoice"}, job="other"),
    )


def listed(qwp_cli, kind, *flags):
    result = qwp_cli(kind, "list", "emails", "--json", *flags)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.usefixtures("four_jobs")
def test_filters_select_in_the_order_that_jobs_would_run(qwp_cli, kind):
    for flags, ids in [
        ((), "abcd"),
        (("--system-id", " 768"), "ac"),
        (("--job=send_invoice", "--limit=1"), "a"),
        (("--job=App\\Jobs/Résumé",), "c"),
        (("--id=d", "--id=b"), "bd"),
        (("--error=ERROR",), "b"),
    ]:
        assert "".join(job["id"] for job in listed(qwp_cli, kind, *flags)) == ids, flags


def test_the_table_the_groups_and_one_whole_job(qwp_cli, kind, add):
    add(*(entry(n, system_id=768 + (n < 3)) for n in range(60)), entry("x", job="\x1b[2J"), b"\xff")

    table = qwp_cli(kind, "list", "emails")
    assert [line.split()[0] for line in table.stdout.splitlines()[1:]] == list(map(str, range(50)))
    assert "These are the next 50" in table.stderr
    assert listed(qwp_cli, kind, "--group", "--limit=2") == [
        {"job": "send_invoice", "system_id": "768", "count": 57},
        {"job": "send_invoice", "system_id": "769", "count": 3},
    ]
    assert "\\x1b[2J" in qwp_cli(kind, "list", "emails", "--group").stdout
    assert '"system_id": 769' in qwp_cli(kind, "list", "emails", "--id=2").stdout
    assert qwp_cli(kind, "list", "emails", "--id=nobody").returncode == 1
    assert "Deleted 1" in qwp_cli(kind, "delete", "emails", "--error=unreadable", input="").stdout


@pytest.mark.usefixtures("four_jobs")
def test_delete_counts_what_it_takes(qwp_cli, kind, waiting_ids, store):
    def delete(*flags):
        return qwp_cli(kind, "delete", "emails", *flags, input="")

    assert delete("--job=").returncode == 2
    assert delete("--id=nobody").returncode == 1
    assert delete("--job=send").stdout == f"emails has no {kind} jobs that match, among 4.\n"
    assert delete("--dry-run").stdout == f"Would delete 4 {kind} jobs of emails.\n"
    assert waiting_ids() == list("abcd")

    assert delete("--system-id=768").stdout == f"Deleted 2 {kind} jobs of emails.\n"
    assert waiting_ids() == ["b", "d"]
    printed = json.loads(delete("--limit=1", "--json").stdout)
    assert printed == {"queue": "emails", "deleted": 1, "dry_run": False}
    assert waiting_ids() == ["d"]
    assert store.snapshot(["emails"]).queues["emails"].deleted_total == 3


def test_delete_frees_unique_keys_and_works_when_redis_is_full(qwp_cli, kind, client, redis_server):
    def push(system_id):
        options = {"unique_key": f"k{system_id}", "delay_seconds": 900 * (kind == "delayed")}
        return client.push("emails", "x", {"system_id": system_id}, **options)

    deleted, kept = push(1), push(2)
    redis_server.client.config_set("maxmemory", 1)
    assert "Deleted 1" in qwp_cli(kind, "delete", "emails", "--system-id=1", "--yes").stdout
    redis_server.client.config_set("maxmemory", 0)
    assert redis_server.client.hkeys("qwp:unique:emails") == [b"k2"]
    assert push(1) != deleted
    assert push(2) == kept


def test_run_queues_delayed_jobs_at_the_back(qwp_cli, client, redis_server, store):
    unique = client.push("emails", "x", delay_seconds=900, unique_key="k")
    sooner = client.push("emails", "x", delay_seconds=600)
    client.push("emails", "other", delay_seconds=300)
    first = client.push("emails", "x")
    redis_server.client.zadd("queue:emails:delayed", {entry("never", job="x"): "inf"})
    store.queues.set_paused("emails", True)
    assert listed(qwp_cli, "delayed", "--id=never")[0]["due_at"] is None
    assert 500 < listed(qwp_cli, "delayed", f"--id={sooner}")[0]["due_at"] - time.time() < 601

    assert qwp_cli("delayed", "run", "emails", "--job=x", "--yes").stdout.splitlines() == [
        "Queued 3 delayed jobs of emails to run now.",
        "The queue is paused: they will wait for `qwp resume`.",
    ]
    assert ids_in(redis_server, "emails:pending") == [first, sooner, unique, "never"]
    assert client.push("emails", "x", unique_key="k") == unique
    view = store.snapshot(["emails"]).queues["emails"]
    assert (view.delayed, view.deleted_total) == (1, 0)


def test_thousands_due_in_the_same_second_are_all_found(qwp_cli, redis_server):
    jobs = {entry(n, system_id=n % 3): LATER for n in range(7500)}
    redis_server.client.zadd("queue:emails:delayed", jobs)
    assert "Deleted 2,500" in qwp_cli("delayed", "delete", "emails", "--system-id=1", "-y").stdout
    assert [group["count"] for group in listed(qwp_cli, "delayed", "--group")] == [2500, 2500]


def test_a_flood_is_deleted_under_a_running_worker(qwp_cli, harness, redis_server, store):
    jobs = (entry(n, job="ok", system_id=n % 10 and "flood") for n in range(20_000))
    fill(redis_server, "q:pending", jobs)
    harness.start("--queues=q")
    harness.wait_for_runs(1)

    printed = qwp_cli("pending", "delete", "q", "--system-id=flood", "--yes", "--json").stdout
    wait_until(lambda: harness.view().pending == harness.view().processing == 0)

    ran = list(map(int, harness.run_ids()))
    assert ran == sorted(set(ran))
    assert [n for n in ran if n % 10 == 0] == list(range(0, 20_000, 10))
    assert json.loads(printed)["deleted"] == harness.view().deleted_total == 20_000 - len(ran)


def test_a_delay_written_as_the_score_is_not_a_wait_of_decades(qwp_cli, redis_server, store):
    redis_server.client.zadd("queue:emails:delayed", {entry("a"): 60})
    assert store.snapshot(["emails"]).queues["emails"].overdue == 0
    assert "its score, 60, is no time" in qwp_cli("job", "a").stdout
    store.queues.promote(["emails"])
    assert store.snapshot(["emails"]).queues["emails"].oldest_wait < 3600


def test_a_backup_to_a_full_disk_says_so(redis_server):
    fill(redis_server, "emails:pending", [entry("a")])
    command = QWP, "pending", "list", "emails", "--json", f"--redis-url={redis_server.url}"
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode != 0
    assert "the disk is full" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_tenant_is_selected_as_it_is_shown_whatever_its_type(qwp_cli, redis_server):
    fill(redis_server, "emails:pending", [entry(n, system_id=s) for n, s in enumerate((True, 1.5))])
    for group in listed(qwp_cli, "pending", "--group"):
        assert len(listed(qwp_cli, "pending", f"--system-id={group['system_id']}")) == 1
