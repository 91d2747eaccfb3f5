"""Today's code opens what a release left in Redis, and reads each key with its meaning."""

import json
import re
import shutil
from unittest import mock

import pytest

import qwp
from tests.compatibility.stored import AUTO_RETRY, PAYLOAD, RATE_LIMIT, TRIMMING, fill
from tests.compatibility.versions import POOL, PREFIX, Version, in_pod
from tests.support.redis_server import RedisServer
from tests.support.wait import wait_until
from tests.support.worker import QWP


@pytest.fixture(scope="module")
def stored(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with RedisServer(folder / "redis") as server:
        return fill(Version(release, server, folder), server)


@pytest.fixture
def redis_server(stored, tmp_path):
    """Each test has its own copy of what the release stored."""
    server = RedisServer(tmp_path / "redis")
    shutil.copy(stored.dump, server.folder)
    with server:
        yield server


def entries(redis, queue, kind):
    """Oldest first."""
    return redis.lrange(f"{PREFIX}queue:{queue}:{kind}", 0, -1)[::-1]


def test_the_releases_command_imports_the_releases_files(released):
    log = released.run(QWP, "workers", env={"PYTHONVERBOSE": "1"}).stderr
    files = re.findall(r"code object from '?(\S+/qwp/\S+\.pyc?)", log)
    ours = [file for file in files if "site-packages" not in file and "/worker/qwp/" in file]
    assert any("/store/" in file for file in ours)
    assert [file for file in ours if not file.startswith(str(released.root))] == []


def test_the_release_wrote_every_kind_of_key_in_its_schema(released, redis):
    templates = released.internal("key_templates")
    keys = {kind: redis.keys(PREFIX + name.format("*")) for kind, name in templates.items()}
    assert [kind for kind in keys if not keys[kind]] == [], "make stored.py write these too"
    assert {key for found in keys.values() for key in found} == set(redis.keys())


def test_every_queue_is_known_with_its_counts(today, client):
    shown = today.json("stats")["queues"]
    counts = {
        name: {key: value for key, value in queue.items() if value and key != "oldest_wait_seconds"}
        for name, queue in shown.items()
    }
    totals = {"processed_total": 5, "failed_total": 4, "exhausted_total": 1, "deleted_total": 1}
    assert counts == {
        "discovered": {},
        "held": {"processing": 2, "workers": 1},
        "limited": {"processed_total": 2},
        "orders": {"pending": 2, "delayed": 2, "due": 1},
        "paused": {"pending": 1, "paused": True},
        "reports": {"failed": 2, "exhausted": 1, **totals},
        "resent": {"pending": 1},
        "retried": {"pending": 1, "failed_total": 1},
        "trimmed": {"pending": 4, "trimmed_total": 3},
        "unique": {"pending": 1, "delayed": 1},
    }
    readers = client.processed_total, client.failed_total, client.exhausted_total
    assert [read("reports") for read in readers] == [5, 4, 1]


def test_waiting_jobs_run_in_order_with_their_bytes_and_only_when_due(today, stored, redis):
    due, later = redis.zrange(f"{PREFIX}queue:orders:delayed", 0, -1, withscores=True)
    written = [*entries(redis, "orders", "pending"), due[0]]
    today.burst("--queues=orders")

    runs = today.runs()
    assert [run["id"] for run in runs] == [*stored.ids["pending"], stored.ids["due"]]
    assert [run["data"].encode() for run in runs] == written
    expected = {"payload": PAYLOAD, "system_id": "768", "attempts": 0, "max_attempts": 5}
    assert [{field: run[field] for field in expected} for run in runs] == [expected] * 3
    assert redis.zrange(f"{PREFIX}queue:orders:delayed", 0, -1, withscores=True) == [later]


@pytest.mark.parametrize("kind", ["failed", "exhausted"])
def test_failed_jobs_show_whole_and_can_be_retried(today, stored, redis, kind):
    flags = ["--exhausted"] if kind == "exhausted" else []
    ids = [stored.ids["exhausted"]] if flags else stored.ids["failed"][1:]
    written = [json.loads(entry) for entry in entries(redis, "reports", kind)]
    selection = "reports", *flags, "--job=fail", "--system-id=768", "--error=out of stock"
    assert today.json("failed", "list", *selection) == written[::-1]
    assert [job["id"] for job in written] == ids
    assert all("ValueError" in job["traceback"] and job["failed_at"] for job in written)

    assert today.json("failed", "retry", *selection)["retried"] == len(ids)
    again = map(json.loads, entries(redis, "reports", "pending"))
    assert [(job["id"], job["payload"], job["attempts"]) for job in again] == [
        (job_id, PAYLOAD, 0) for job_id in ids
    ]


def test_a_retried_job_has_waited_since_its_retry_not_since_its_push(today, stored):
    stats = today.json("stats", "retried")
    since = stats["time"] - stats["queues"]["retried"]["oldest_wait_seconds"]
    assert stored.retried_from <= since <= stored.ended


def test_unique_keys_hold_until_their_job_starts(today, stored, client, redis):
    assert client.push("unique", "ok", unique_key="now") == stored.ids["unique"]
    assert client.push("unique", "ok", unique_key="later") == stored.ids["unique_delayed"]
    today.burst("--queues=unique")
    assert [run["id"] for run in today.runs()] == [stored.ids["unique"]]
    assert redis.hkeys(f"{PREFIX}qwp:unique:unique") == [b"later"]


def test_rate_limits_pauses_and_the_requeue_cycle_still_hold(today, stored, client, redis):
    failed = entries(redis, "reports", "failed")
    client.push("limited", "ok")
    last = client.push("open", "ok")
    flags = "--queues=limited,paused,reports,open", "--queue-order=strict", RATE_LIMIT, *AUTO_RETRY
    with today.worker(*flags) as worker:
        wait_until(today.runs)
        assert worker.stop() == 0
    assert [run["id"] for run in today.runs()] == [last]
    assert entries(redis, "reports", "failed") == failed
    assert today.internal("seen_by_operator", POOL)["requeue_due"] == []

    # The release's two starts count as two: a limit of three lets exactly one more through.
    client.push("limited", "ok")
    client.push("open", "ok")
    today.qwp("resume", "paused")
    with today.worker(*flags[:2], "--rate-limit=limited=3/h"):
        wait_until(lambda: len(today.runs()) >= 4)
    assert [run["queue"] for run in today.runs()[1:]] == ["limited", "paused", "open"]


def test_trimming_goes_on_from_the_releases_count_of_writes(today, redis_server):
    with qwp.Client(redis_server.url, key_prefix=PREFIX, **TRIMMING) as client:
        client.push("trimmed", "ok")  # the eighth write, and every fourth one trims
    queue = today.json("stats", "trimmed")["queues"]["trimmed"]
    assert (queue["pending"], queue["trimmed_total"]) == (2, 6)


def test_a_senders_latest_push_is_recognised_when_it_comes_again(client, redis):
    first = entries(redis, "resent", "pending")
    with mock.patch("os.urandom", bytes):  # so that this client has the name of the release's
        client.push("resent", "ok")
        assert entries(redis, "resent", "pending") == first
        client.push("resent", "ok")
    assert len(entries(redis, "resent", "pending")) == 2


def test_a_heartbeat_shows_its_worker_its_jobs_and_its_restart_marker(today, stored, release):
    [worker] = today.json("workers")
    expected = {"name": str(release), "pool": POOL, "queues": ["held"], "slots": 2}
    expected |= {"live": True, "status": "restarting"}
    assert {field: worker[field] for field in expected} == expected
    assert stored.began < worker["started_at"] <= worker["seen_at"] < stored.ended
    assert {job["id"] for job in worker["running"]} == set(stored.ids["held"])

    before = today.json("stats", "held")["time"]
    for job in worker["running"]:
        assert (job["queue"], job["job"], job["system_id"], job["attempt"]) == (
            ("held", "hold", "768", 1)
        )
        assert 0 < job["seconds"] < before - stored.retried_from


def test_the_operator_reads_a_heartbeat_as_the_releases_operator_did(today, released, stored):
    seen = today.internal("seen_by_operator", POOL)
    assert seen == released.internal("seen_by_operator", POOL)
    [worker] = seen["workers"].values()
    assert (worker["pod"], worker["state"], worker["held"]) == ("old-pod", "working", 2)
    assert worker["protocol"] >= 1 and worker["unknown_settings"] == ["QUEUE_FROM_THE_FUTURE"]
    assert stored.began < worker["active_at"] < stored.ended
    assert today.internal("mark_standby", POOL, ["old-pod"]) == {"old-pod": 2}


def test_owned_jobs_are_recovered_in_order_once_their_worker_is_reported_dead(today, stored, redis):
    assert today.json("reclaim", "held")["reclaimed"] == 0
    [worker_id] = today.internal("seen_by_operator", POOL)["workers"]
    today.internal("report_dead", worker_id)
    (today.folder / "gate").touch()
    today.burst("--queues=held")
    assert [run["id"] for run in today.runs()] == stored.ids["held"]
    assert not redis.exists(f"{PREFIX}queue:held:processing", f"{PREFIX}qwp:owners:held")


def test_a_standby_marker_keeps_its_pod_from_taking_jobs(today):
    with today.worker("--queues=orders", env=in_pod("marked-pod")) as worker:
        wait_until(lambda: "standing by" in worker.log or today.runs())
    assert today.runs() == []


def test_discovery_is_taken_over_from_the_releases_scanner(today, redis):
    def scanner():
        return redis.hget(f"{PREFIX}qwp:scan", "scanner")

    # The release's turn has not ended, as far as this key says, until it is three seconds late.
    first, due = scanner(), float(redis.hget(f"{PREFIX}qwp:scan", "due"))
    redis.lpush(f"{PREFIX}queue:new:pending", '{"id": "new", "job": "ok"}')
    with today.dashboard():
        wait_until(lambda: redis.sismember(f"{PREFIX}qwp:queues", "new"))
    assert scanner() != first
    assert float(redis.hget(f"{PREFIX}qwp:scan", "began")) > due
