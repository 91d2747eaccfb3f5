"""A timeout measures silence, not size; and a push outlasts a short outage."""

from types import SimpleNamespace

import pytest
import trustme

import qwp
from qwp.store import pushes
from tests.support.proxy import Proxy
from tests.support.redis_server import RedisServer
from tests.support.wait import free_port

MB = 10**6
HANDLERS = """
    import threading

    together = threading.Barrier(8)

    def fail(payload):
        together.wait()
        raise ValueError("out of stock")

    HANDLERS = {"fail": fail}
"""


@pytest.fixture
def proxy(redis_server):
    with Proxy(redis_server.port) as proxy:
        yield proxy


def test_eight_large_jobs_that_fail_together_are_settled(harness, client, start_worker, proxy):
    client.push_many("q", "fail", [["x" * 8 * MB]] * 8, max_attempts=1)
    proxy.limit_bandwidth(100)
    proxy.replies.bytes_per_second = None  # fetching them slowly would only make the test longer

    url = f"{proxy.url}?socket_timeout=0.5"  # less than one job takes
    start_worker("--queues=q", "--concurrency=8", f"--redis-url={url}", handlers=HANDLERS)

    harness.wait_for(failed=8, processing=0)
    assert proxy.requests.carried < 9 * 8 * MB


@pytest.mark.parametrize("buffer_bytes", [65536, 4 * MB], ids=["direct", "through a tunnel"])
def test_a_large_push_is_sent_once(harness, client, proxy, buffer_bytes):
    client.push("q", "ok")  # Redis now knows the script
    proxy.limit_bandwidth(10, buffer_bytes)

    with qwp.Client(f"{proxy.url}?socket_timeout=0.5") as slow:
        slow.push("q", "ok", ["x" * 2 * MB])

    assert harness.view().pending == 2
    assert proxy.requests.carried < 2.1 * MB


def test_a_link_may_be_any_slower_while_it_makes_progress(client, proxy, monkeypatch):
    monkeypatch.setattr("qwp.store.large_commands._MAX_BYTES_ON_THE_WAY", 0)
    client.push("q", "ok")
    proxy.limit_bandwidth(10, 65536)

    with qwp.Client(f"{proxy.url}?socket_timeout=1") as slow:
        slow.push("q", "ok", ["x" * 3 * MB])

    assert proxy.requests.carried < 3.1 * MB


def test_a_large_push_over_tls_is_sent_once(tmp_path):
    authority, port = trustme.CA(), free_port()
    ca_file, pem = str(tmp_path / "ca.crt"), str(tmp_path / "server.pem")
    authority.cert_pem.write_to_path(ca_file)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    options = "--tls-port", str(port), "--tls-auth-clients", "no"
    options += "--tls-cert-file", pem, "--tls-key-file", pem

    with RedisServer(tmp_path / "tls", *options) as server, Proxy(port) as proxy:
        url = proxy.url.replace("redis:", "rediss:") + "?socket_timeout=0.5"
        with qwp.Client(url, redis_ca_file=ca_file) as slow:
            slow.push("q", "ok")
            proxy.limit_bandwidth(10)
            slow.push("q", "ok", ["x" * 2 * MB])

        assert server.client.llen("queue:q:pending") == 2
        assert proxy.requests.carried < 2.1 * MB


def test_a_large_push_still_notices_silence(harness, proxy):
    with qwp.Client(f"{proxy.url}?socket_timeout=0.5") as client:
        jobs = [client.push("q", "ok")]
        proxy.go_silent()
        jobs.append(client.push("q", "ok", ["x" * 100_000]))

    assert [job["id"] for job in harness.jobs("pending")] == jobs


@pytest.mark.parametrize("outage", [9, 11])
def test_a_push_outlasts_ten_seconds_of_refusals(redis_server, client, monkeypatch, outage):
    slept = []

    def sleep(seconds):
        slept.append(seconds)
        if sum(slept) >= outage and redis_server.process.poll() is not None:
            redis_server.start()

    monkeypatch.setattr(pushes, "time", SimpleNamespace(monotonic=lambda: sum(slept), sleep=sleep))
    redis_server.stop()

    if outage < 10:
        client.push("q", "ok")
        assert redis_server.client.llen("queue:q:pending") == 1
    else:
        with pytest.raises(qwp.RedisError, match="is unavailable"):
            client.push("q", "ok")
        assert sum(slept) >= 10
