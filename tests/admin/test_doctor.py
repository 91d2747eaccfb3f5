import json
import time

import pytest

from qwp.admin.diagnosis.server import version
from tests.support.php_jobs import entry, fill
from tests.support.redis_server import RedisServer
from tests.support.wait import free_port, wait_until

NOW = int(time.time())


@pytest.fixture
def problems(qwp_cli, redis_server, tmp_path):
    """Run doctor with a handler for send_invoice. Returns check -> its findings that are not ok."""
    redis_server.client.config_set("appendonly", "yes")
    wait_until(lambda: not redis_server.client.info()["aof_rewrite_in_progress"])
    (tmp_path / "jobs.py").write_text("print('loading')\nHANDLERS = {'send_invoice': lambda p: 0}")

    def run(*flags):
        result = qwp_cli("doctor", "--json", "--handlers=jobs.py", *flags)
        found = [finding for finding in json.loads(result.stdout) if finding["level"] != "ok"]
        assert all(finding["advice"] for finding in found)
        assert result.returncode == any(finding["level"] == "error" for finding in found)
        return {f["check"]: f"{f['level']}: {f['message']} {f['advice']}" for f in found}

    return run


def test_a_healthy_queue_has_no_findings(problems, redis_server, qwp_cli):
    now = int(time.time())
    fill(redis_server, "emails:pending", (entry(n, created_at=now + n) for n in range(5)))
    redis_server.client.zadd("queue:emails:delayed", {entry(): now + 60})
    assert problems() == {}
    text = qwp_cli("doctor", "--handlers=jobs.py").stdout
    assert "read 6 of 6 waiting jobs: each has a handler" in text
    assert text.endswith("0 errors, 0 warnings.\n")


def test_an_eviction_policy_that_can_delete_jobs_is_a_warning(problems, redis_server):
    redis_server.client.config_set("maxmemory-policy", "volatile-lru")
    assert "eviction" not in problems()
    redis_server.client.config_set("maxmemory-policy", "allkeys-lru")
    warning = problems()["eviction"]
    assert warning.startswith("warning: Redis's eviction policy is allkeys-lru")
    assert "noeviction" in warning


def test_the_persistence_warning_says_what_can_be_lost_even_if_config_is_denied(
    problems, redis_server
):
    redis_server.client.config_set("appendonly", "no")
    assert "since its last snapshot" in problems()["persistence"]
    redis_server.client.config_set("save", "")
    assert "loses every job" in problems()["persistence"]
    redis_server.client.execute_command("ACL", "SETUSER", "default", "-config")
    assert "can lose jobs" in problems()["persistence"]


def test_the_queues_are_still_examined_if_info_is_denied(problems, redis_server):
    fill(redis_server, "emails:processing", [entry()])
    redis_server.client.execute_command("ACL", "SETUSER", "default", "-info")
    found = problems()
    assert list(found) == ["version", "ownerless"]
    assert found["version"].startswith("warning: Redis refuses INFO")


def test_a_full_redis_is_still_examined(problems, redis_server):
    fill(redis_server, "emails:processing", [entry()])
    redis_server.client.config_set("maxmemory", 1)
    found = problems()
    assert "of maxmemory" in found["memory"]
    assert "qwp reclaim emails" in found["ownerless"]


def test_connection_errors_do_not_show_the_password(problems, redis_server):
    wrong = problems(f"--redis-url=redis://nobody:hunter2@127.0.0.1:{redis_server.port}")
    assert "QUEUE_REDIS_PASSWORD" in wrong["connection"]
    assert "hunter2" not in wrong["connection"]
    redis_server.stop()
    assert "is unavailable" in problems()["connection"]


def test_redis_before_version_7_is_an_error():
    assert version({"redis_version": "6.2.14"}).level == "error"
    assert version({"redis_version": "10.0.0"}).level == "ok"


@pytest.mark.parametrize(
    ("program", "name"), [("valkey-server", "Valkey"), ("redis8-server", "Redis 8")]
)
def test_other_servers_are_named(qwp_cli, tmp_path, program, name):
    with RedisServer(tmp_path / "other", program=program) as server:
        fill(server, "emails:pending", [entry(job="write_content_log")])
        result = qwp_cli("doctor", f"--redis-url={server.url}")
    assert result.returncode == 0
    assert f"version      {name}" in result.stdout


def test_queues_under_another_prefix_are_pointed_out(problems, redis_server):
    redis_server.client.lpush("shop:queue:emails:pending", entry())
    assert "try --key-prefix=shop:" in problems()["queues"]
    assert problems("--key-prefix=shop:") == {}


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        (['s:23:"{}";'], "PHP serializer"),
        ([entry(created_at=NOW * 1000)], "neither Unix seconds nor a date"),
        ([entry(created_at=NOW + 86400)], "in the future"),
        ([entry(n, created_at=NOW - n) for n in range(5)], "--push-side=right"),
    ],
)
def test_entries_in_an_unexpected_format_are_reported(problems, redis_server, entries, expected):
    fill(redis_server, "emails:pending", entries)
    assert expected in problems()["format"]


def test_a_delayed_job_scored_in_milliseconds_is_an_error(problems, redis_server):
    redis_server.client.zadd("queue:emails:delayed", {entry("a"): NOW * 1000, entry("b"): NOW})
    assert problems()["format"].startswith("error: emails has 1 delayed job with a score")


def test_a_job_without_a_handler_is_found_deep_in_the_queue(problems, redis_server):
    fill(redis_server, "emails:pending", [*[entry()] * 900, entry(job="rare"), *[entry()] * 900])
    redis_server.client.zadd("queue:emails:delayed", {entry(job="later"): NOW + 600})
    assert "no handler: rare (1), later (1)" in problems()["handlers"]
    assert "handlers" not in problems("--forward-unknown-to=php")
    assert "handlers" not in problems("--queues=sms")


def test_handlers_that_do_not_load_are_reported(problems, tmp_path):
    (tmp_path / "jobs.py").write_text("def broken(:")
    assert "SyntaxError" in problems()["handlers"]


def test_jobs_that_wait_with_no_worker_or_in_a_paused_queue_are_reported(
    problems, redis_server, store
):
    fill(redis_server, "emails:pending", [entry(created_at=NOW - 600)])
    assert "no live worker" in problems()["queues"]
    store.queues.set_paused("emails", True)
    assert "qwp resume emails" in problems()["queues"]


def test_a_url_that_points_to_a_replica_is_reported(problems, redis_server):
    redis_server.client.replicaof("127.0.0.1", free_port())
    assert "replica" in problems()["connection"]
