"""examples/php follows a job, and reads a batch."""

import json
import os
import subprocess

import pytest

from tests.support.harness import PHP_EXAMPLES
from tests.support.tools import find
from tests.support.wait import wait_until

HANDLERS = """
    import os, time, qwp

    @qwp.handler("import")
    def run(payload, job):
        job.progress(0.25, "linha 4 de 16 às 9h")
        while not os.path.exists("gate"):
            time.sleep(0.02)
        return {"rows": 16, "skipped": []}

    @qwp.handler("check")
    def check(payload):
        if payload["bad"]:
            raise qwp.PermanentError("no such customer")
"""


@pytest.fixture
def php(redis_server):
    def php(script, *arguments):
        where = {"REDIS_HOST": "127.0.0.1", "REDIS_PORT": str(redis_server.port)}
        command = find("php"), PHP_EXAMPLES / script, *arguments
        return subprocess.check_output(command, env=os.environ | where, text=True).strip()

    return php


@pytest.fixture
def status(php):
    return lambda job_id: json.loads(php("status.php", job_id))


def test_php_opts_in_and_reads_progress_and_the_result(php, status, start_worker, client, tmp_path):
    job_id = php("push.php", "q", "import", "{}", "3600")
    assert status(job_id)["state"] == "unknown"

    start_worker("--queues=q", handlers=HANDLERS)
    running = wait_until(lambda: (found := status(job_id))["progress"] and found)
    assert (running["state"], running["progress"]) == ("running", 0.25)
    assert running["message"] == "linha 4 de 16 às 9h"

    (tmp_path / "gate").touch()
    ended = client.wait(job_id, timeout=60)
    assert (ended.state, ended.result) == ("succeeded", {"rows": 16, "skipped": []})
    assert status(job_id) == {name: getattr(ended, name) for name in running}


def test_php_reads_an_error_and_leaves_no_record_unless_it_opts_in(
    php, status, start_worker, redis_server
):
    followed = php("push.php", "q", "check", '{"bad": true}', "3600")
    php("push.php", "q", "check", '{"bad": false}')
    assert start_worker("--burst", "--queues=q", handlers=HANDLERS).wait() == 0
    assert status(followed)["state"] == "failed"
    assert "no such customer" in status(followed)["error"]
    assert redis_server.client.keys("qwp:job:*") == [f"qwp:job:{followed}".encode()]
    assert 3000 < redis_server.client.ttl(f"qwp:job:{followed}") <= 3600


def test_php_reads_a_batchs_counts(status, start_worker, client):
    batch = client.push_batch("q", "check", [{"bad": n == 0} for n in range(4)])
    client.cancel(f"{batch}-3")
    assert start_worker("--burst", "--queues=q", handlers=HANDLERS).wait() == 0
    counts = {"total": 4, "succeeded": 2, "failed": 1, "cancelled": 1, "unknown": 0}
    assert status(batch) == {"state": "failed", "error": None, **counts}
