"""The code and commands of the pages on Redis, PHP and following a job, run as they stand."""

import shutil

import pytest

from tests.support.manual import ROOT, Terminal, block, blocks
from tests.support.php_jobs import entry, fill
from tests.support.wait import wait_until

PHP_HANDLERS = "<?php return ['run_simulation' => fn ($payload, $job) => print('PHP ran it')];"


@pytest.fixture
def terminal(redis_server, tmp_path):
    ours = {"redis://redis:6379/0": redis_server.url}
    return Terminal(tmp_path, ours, QUEUE_REDIS_URL=redis_server.url)


def test_moving_a_queue_from_php(terminal, redis_server, client, tmp_path):
    page = "docs/migration.md"
    fill(redis_server, "emails:pending", [entry("a", job="run_simulation")])
    (tmp_path / "handlers.py").write_text(block(page, "python"))
    (tmp_path / "Handlers.php").write_text(PHP_HANDLERS)
    shutil.copy(ROOT / "examples/php/run_job.php", tmp_path)
    check, work = blocks(page, "sh")

    assert "emails" in terminal.run(check)
    with terminal.running(work, tmp_path / "worker.log") as output:
        wait_until(lambda: client.processed_total("emails") == 1)
        assert "PHP ran it" in output()


def test_the_wire_formats_example_reaches_its_handler(redis_server, start_worker):
    redis_server.client.lpush("queue:emails:pending", block("docs/redis.md", "json"))
    handlers = "HANDLERS = {'send_invoice': lambda payload, job: print('got', job.id, payload)}"
    worker = start_worker("--burst", "--queues=emails", handlers=handlers)
    assert worker.wait() == 0
    assert "got 9f1c0b7e {'invoice_id': 42}" in worker.log


def test_following_a_job_prints_what_its_comments_say(terminal, start_worker, tmp_path):
    handlers, follow = blocks("docs/following.md", "python")
    (tmp_path / "follow.py").write_text(follow)
    start_worker("--queues=imports", "--concurrency=8", handlers=handlers)

    printed = terminal.run("python follow.py").splitlines()

    assert printed == [
        line.partition("  # ")[2] for line in follow.splitlines() if "print(" in line
    ]
