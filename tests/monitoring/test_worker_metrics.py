"""/metrics of real workers."""

import socket

import pytest

from tests.monitoring.samples import get, promtool, series, total
from tests.support.wait import free_port, wait_until

HANDLERS = """
    import os, pathlib, signal, time
    import qwp

    @qwp.handler("work")
    def work(payload):
        pathlib.Path(f"ran-in-{os.getpid()}").touch()

    @qwp.handler("fail")
    def fail(payload):
        raise ValueError("as asked")

    @qwp.handler("crash")
    def crash(payload):
        os.kill(os.getpid(), signal.SIGKILL)

    @qwp.handler("hang", timeout=0.2)
    def hang(payload):
        time.sleep(600)

    @qwp.handler("hold")
    def hold(payload):
        while not os.path.exists("release"):
            time.sleep(0.02)
"""


class ScrapedWorker:
    def __init__(self, start_worker, *flags, env=None):
        self.port = free_port()
        flags = ("--queues=emails", f"--metrics-port={self.port}", *flags)
        self.worker = start_worker(*flags, handlers=HANDLERS, env=env)

    @property
    def text(self):
        return get(self.port, "/metrics")[1]

    def wait_for_total(self, value, name, **labels):
        wait_until(
            lambda: (total(self.text, name, **labels) or 0) >= value, what=name, interval=0.1
        )
        assert total(self.text, name, **labels) == value


@pytest.fixture
def start(start_worker):
    return lambda *flags, env=None: ScrapedWorker(start_worker, *flags, env=env)


def test_totals_match_redis_across_executors_and_their_replacement(start, client, tmp_path):
    for _ in range(40):
        client.push("emails", "work")
    for _ in range(5):
        client.push("emails", "fail", max_attempts=2)
    metrics = start("--processes=2", "--concurrency=2", "--max-jobs=10")
    metrics.wait_for_total(50, "qwp_jobs_total")

    text = metrics.text
    assert len(list(tmp_path.glob("ran-in-*"))) > 2
    assert total(text, "qwp_jobs_total", status="success") == client.processed_total("emails") == 40
    assert total(text, "qwp_jobs_total", status="failed_terminal") == client.failed_total("emails")
    assert total(text, "qwp_jobs_total", job_name="fail", status="failed_retry") == 5
    assert total(text, "qwp_job_duration_seconds_count") == 50
    assert total(text, "qwp_job_wait_seconds_count") >= 45
    promtool("check", "metrics", input=text)


def test_counters_exist_before_the_first_job_and_outlive_a_restart_in_place(start, client, qwp_cli):
    metrics = start(env={"QUEUE_POOL": "shop/emails", "QUEUE_POD": "uid"})
    metrics.worker.wait_ready()
    wait_until(lambda: total(metrics.text, "qwp_jobs_total", job_name="fail") == 0)
    client.push("emails", "work")
    metrics.wait_for_total(1, "qwp_jobs_total")
    qwp_cli("worker", "--restart")
    wait_until(lambda: metrics.worker.log.count("worker ready") == 2)
    client.push("emails", "work")
    metrics.wait_for_total(2, "qwp_jobs_total")


def test_a_crash_and_a_timeout_are_counted_and_earlier_counts_are_kept(start, client):
    for name in ("work", "crash", "work", "hang", "work"):
        client.push("emails", name, max_attempts=1)
    metrics = start()
    metrics.wait_for_total(3, "qwp_jobs_total", status="success")
    metrics.wait_for_total(2, "qwp_jobs_total", status="failed_terminal")
    deaths = metrics.worker.log.count("an executor was killed")  # the job is rerun alone
    metrics.wait_for_total(deaths or 1, "qwp_job_crashes_total", queue="emails")
    metrics.wait_for_total(1, "qwp_job_timeouts_total", queue="emails")


def test_slots_follow_running_jobs_and_a_recovery_is_counted(start, client, tmp_path):
    for _ in range(3):
        client.push("emails", "hold")
    first = start("--processes=2", "--concurrency=2", "--lease=3")
    first.wait_for_total(3, "qwp_worker_slots", state="busy")
    first.wait_for_total(1, "qwp_worker_slots", state="idle")
    first.worker.kill()
    second = start("--concurrency=4")
    second.wait_for_total(3, "qwp_jobs_recovered_total", queue="emails")
    (tmp_path / "release").touch()
    second.wait_for_total(3, "qwp_jobs_total", status="success")
    second.wait_for_total(4, "qwp_worker_slots", state="idle")


def test_forwarded_and_trimmed_jobs_are_counted(start, client):
    for name in ["fail"] * 5 + ["php_only"]:
        client.push("emails", name, max_attempts=1)
    trim = ("--max-len=10", "--trim-every=1", "--trim-overflow-pct=0")
    metrics = start("--forward-unknown-to=php", *trim)
    metrics.wait_for_total(5, "qwp_jobs_total", status="failed_terminal")
    metrics.wait_for_total(1, "qwp_jobs_forwarded_total", queue="emails")
    for _ in range(8):
        client.push("emails", "fail", max_attempts=1)
    metrics.wait_for_total(3, "qwp_jobs_trimmed_total", queue="emails")


def test_cancelled_jobs_are_counted_and_are_no_attempts(start, client):
    for job_id in client.push_many("emails", "work", [{}] * 3, keep_result=60)[:2]:
        client.cancel(job_id)
    metrics = start()
    metrics.wait_for_total(2, "qwp_jobs_cancelled_total", queue="emails")
    metrics.wait_for_total(1, "qwp_jobs_total")


def test_10000_job_names_make_a_bounded_page(start, redis_server):
    jobs = (f'{{"id": "{n}", "job": "name-{n}", "max_attempts": 1}}' for n in range(10_000))
    redis_server.client.lpush("queue:emails:pending", *jobs)
    metrics = start("--concurrency=32")
    wait_until(lambda: redis_server.client.llen("queue:emails:failed") == 10_000, timeout=120)
    metrics.wait_for_total(10_000, "qwp_jobs_total")
    assert len(series(metrics.text)) < 3000


def test_ready_waits_for_redis_once_and_health_never_does(start, redis_server):
    redis_server.stop()
    metrics = start()
    wait_until(lambda: get(metrics.port, "/healthz")[0] == 200)
    assert get(metrics.port, "/readyz")[0] == 503
    redis_server.start()
    wait_until(lambda: get(metrics.port, "/readyz")[0] == 200)

    # Redis goes away again. Listen in its place, to probe after each try to reach it.
    redis_server.stop()
    with socket.create_server(("127.0.0.1", redis_server.port)) as listener:
        listener.settimeout(60)
        for _ in range(15):
            listener.accept()[0].close()
            assert [get(metrics.port, path)[0] for path in ("/healthz", "/readyz")] == [200, 200]
