"""A release's worker, or PHP's, takes followed jobs and reports nothing. They still end."""

import json
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.compatibility.versions import PREFIX, Version
from tests.support.php_jobs import entry
from tests.support.records import make_audit_due
from tests.support.releases import RELEASES
from tests.support.tools import find
from tests.support.wait import wait_until

BOUND = 60  # seconds after the job has left its queue, as the docs state
THEN = "afterwards", "ok", {}  # no worker serves that queue


class FirstRelease:
    def __init__(self, redis_server, folder):
        self._version = Version(RELEASES[0], redis_server, folder)
        self.runs = self._version.runs

    def serving(self, queue, retry_delay=0):
        return self._version.worker(f"--queues={queue}", f"--retry-delay={retry_delay}")


class Php:
    def __init__(self, redis_server, folder):
        self._port, self._folder = redis_server.port, folder

    @contextmanager
    def serving(self, queue, retry_delay=0):
        arguments = Path(__file__).with_name("worker.php"), self._port, PREFIX, queue, retry_delay
        with subprocess.Popen([find("php"), *map(str, arguments)], cwd=self._folder) as process:
            try:
                yield
            finally:
                process.kill()

    def runs(self):
        file = self._folder / "php_runs.jsonl"
        lines = file.read_text().split("\n")[:-1] if file.exists() else []
        return [json.loads(line) for line in lines]


@pytest.fixture(params=[FirstRelease, Php])
def silent(request, redis_server, tmp_path):
    """A kind of worker that keeps no records."""
    return request.param(redis_server, tmp_path)


@pytest.fixture
def audit(redis, store):
    """Audit the queue `q` now, as a keeper or the operator would once that is due."""

    def audit():
        make_audit_due(redis, "q", PREFIX)
        list(store.audit("q"))
        assert not store.snapshot(["q"]).queues["q"].audit_due

    return audit


def wait_until_run(silent, ids):
    wait_until(lambda: {run["id"] for run in silent.runs()} >= set(ids), what="the jobs to run")


def push_followed(client, queue, job="ok", **options):
    """A job, and a batch of three. Returns the id of each, and those of all four jobs."""
    job_id = client.push(queue, job, keep_result=600, **options)
    batch = client.push_batch(queue, job, [{}] * 3, then=THEN, **options)
    return job_id, batch, [job_id, *(f"{batch}-{n}" for n in range(3))]


def then_jobs(redis):
    return [json.loads(job) for job in redis.lrange(f"{PREFIX}queue:afterwards:pending", 0, -1)]


def assert_ended_as_unknown(client, redis, batch, ids):
    assert {(status.state, status.ended) for status in map(client.status, ids)} == {
        ("unknown", True)
    }
    status = client.status(batch)
    assert (status.state, status.total, status.unknown, status.succeeded) == ("failed", 3, 3, 0)
    [then] = (job for job in then_jobs(redis) if job["id"] == f"{batch}-then")
    assert (then["batch"]["total"], then["batch"]["unknown"]) == (3, 3)
    assert all(redis.ttl(f"{PREFIX}qwp:job:{one}") > 0 for one in (batch, *ids))


def never_empty(client, redis, queue):
    client.push(queue, "ok", delay_seconds=86400)
    redis.lpush(f"{PREFIX}queue:{queue}:processing", entry("stranded"))


@contextmanager
def steady_load(client, *queues):
    stop = threading.Event()

    def push():
        while not stop.wait(0.05):
            for queue in queues:
                client.push_many(queue, "ok", [{}] * 2)

    thread = threading.Thread(target=push)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_records_end_within_the_stated_bound_on_queues_that_never_empty(
    today, client, store, redis, redis_server, tmp_path
):
    """Nothing is brought forward here. Today's worker only audits: its one slot is taken."""
    kinds = {"old": FirstRelease(redis_server, tmp_path), "php": Php(redis_server, tmp_path)}
    with ExitStack() as stack:
        client.push("busy", "hold")
        stack.enter_context(today.worker("--queues=busy,old,php"))
        wait_until(today.runs)
        pushed = {queue: push_followed(client, queue) for queue in kinds}
        for queue, silent in kinds.items():
            never_empty(client, redis, queue)
            stack.enter_context(silent.serving(queue))
        stack.enter_context(steady_load(client, *kinds))
        for queue, (_, _, ids) in pushed.items():
            wait_until_run(kinds[queue], ids)
        left_at = redis.time()[0]

        for job_id, batch, ids in pushed.values():
            assert client.wait(job_id, timeout=2 * BOUND).ended
            assert client.wait(batch, timeout=2 * BOUND).ended
            assert_ended_as_unknown(client, redis, batch, ids)
            ends = [record.ended_at for record in store.records.read_many([batch, *ids])]
            assert max(ends) - left_at <= BOUND
    assert len(today.runs()) == 1


def test_on_an_empty_queue_a_reader_needs_no_audit(silent, client, redis):
    _, batch, ids = push_followed(client, "q")
    with silent.serving("q"):
        wait_until(lambda: client.processed_total("q") == 4)
    assert_ended_as_unknown(client, redis, batch, ids)


def test_jobs_that_succeed_or_fail_there_end_once_under_load(silent, client, redis, audit):
    never_empty(client, redis, "q")
    pushed = push_followed(client, "q"), push_followed(client, "q", "fail", max_attempts=2)
    waiting = client.push("q", "ok", delay_seconds=3600, keep_result=600)
    with silent.serving("q"), steady_load(client, "q"):
        wait_until(lambda: client.failed_total("q") == 4)
        assert not any(client.status(batch).ended for _, batch, _ in pushed)
        wait_until(lambda: audit() or len(then_jobs(redis)) >= 2, what="both batches to end")
        audit()
    for _, batch, ids in pushed:
        assert_ended_as_unknown(client, redis, batch, ids)
    assert client.status(waiting).state == "pending"


def test_a_job_that_still_runs_there_is_not_given_up(silent, client, redis, audit, tmp_path):
    never_empty(client, redis, "q")
    _, batch, ids = push_followed(client, "q", "hold")
    with silent.serving("q"):
        wait_until(silent.runs)
        for _ in range(5):
            audit()
        assert not any(client.status(one).ended for one in (batch, *ids))

        (tmp_path / "gate").touch()
        wait_until(lambda: client.processed_total("q") == 4)
    wait_until(lambda: audit() or then_jobs(redis), what="the batch to end")
    assert_ended_as_unknown(client, redis, batch, ids)


def test_jobs_that_it_keeps_retrying_are_not_given_up(silent, client, redis, audit):
    """They go round between `pending` and `processing`, with new bytes, while the audits read."""
    _, batch, ids = push_followed(client, "q", "fail", max_attempts=10**6)
    with silent.serving("q"):
        wait_until(silent.runs)
        for _ in range(200):
            audit()
            assert not client.status(batch).ended
        wait_until(lambda: audit() or len(silent.runs()) > 200)
    assert not any(client.status(one).ended for one in ids)
    assert then_jobs(redis) == []


def test_todays_worker_reports_on_the_jobs_that_it_put_off(silent, today, client, redis, audit):
    _, batch, ids = push_followed(client, "q", "fail", max_attempts=2)
    delayed = f"{PREFIX}queue:q:delayed"
    with silent.serving("q", retry_delay=3600):
        wait_until(lambda: redis.zcard(delayed) == 4)
    for _ in range(3):
        audit()
    assert not any(client.status(one).ended for one in (batch, *ids))

    redis.zadd(delayed, dict.fromkeys(redis.zrange(delayed, 0, -1), redis.time()[0]))
    today.burst("--queues=q")
    assert {(client.status(one).state, client.status(one).attempts) for one in ids} == {
        ("failed", 2)
    }
    assert (client.status(batch).failed, client.status(batch).unknown) == (3, 0)
    assert len(then_jobs(redis)) == 1


def test_a_batch_that_both_kinds_serve_adds_up(silent, today, client, redis, audit, tmp_path):
    never_empty(client, redis, "q")
    batch = client.push_batch("q", "hold", [{}] * 20, then=THEN)
    with silent.serving("q"), today.worker("--queues=q"):
        wait_until(lambda: silent.runs() and today.runs(), what="a job in each")
        (tmp_path / "gate").touch()
        wait_until(lambda: client.processed_total("q") == 20)
    wait_until(lambda: audit() or then_jobs(redis), what="the batch to end")
    status = client.status(batch)
    assert (status.succeeded, status.unknown) == (len(today.runs()), len(silent.runs()))
    assert len(then_jobs(redis)) == 1


def test_only_todays_worker_says_that_it_follows_jobs(today, store, redis_server, tmp_path):
    with FirstRelease(redis_server, tmp_path).serving("q"), today.worker("--queues=q"):
        wait_until(lambda: len(store.snapshot().workers) == 2)
        says = {worker.name: worker.follows for worker in store.snapshot().workers.values()}
    assert says == {str(RELEASES[0]): False, "today": True}
