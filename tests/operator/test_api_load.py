"""What pools ask of the API server, and how much of it at once."""

import base64
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from qwp_operator.controller.redis_connector import RedisConnector
from qwp_operator.kube.client import Kube
from qwp_operator.kube.deployment import PoolDeployment
from tests.operator.pools import pool
from tests.support.wait import wait_until


class RecordingKube(Kube):
    """Notes each request, and answers a read with the object given for its kind."""

    def __init__(self, **objects):
        super().__init__()
        self.objects, self.requests = objects, []

    def _request(self, method, kind, namespace, name="", /, **options):
        self.requests.append((method, kind, options))
        return self.objects.get(kind, {"items": []})


@pytest.mark.parametrize(("has_pods", "reads"), [(False, 10), (True, 30)])
def test_how_often_a_secret_is_read_in_ten_minutes(has_pods, reads, api_port):
    kube = RecordingKube(secrets={"data": {"url": base64.b64encode(b"redis://localhost")}})
    connector = RedisConnector(kube)
    with_secret = pool(redis={"urlFrom": {"name": "redis", "key": "url"}})
    for now in range(0, 600, 5):
        connector.refresh(with_secret, failing=False, has_pods=has_pods, now=now)
    connector.close()
    assert len(kube.requests) == reads


@pytest.mark.parametrize(
    ("wanted", "present", "from_cache"), [(0, 0, True), (1, 0, False), (0, 1, False)]
)
def test_only_a_pool_at_zero_lists_replica_sets_from_the_cache(
    wanted, present, from_cache, api_port
):
    body = {"metadata": {"uid": "a"}, "spec": {"replicas": wanted}, "status": {"replicas": present}}
    kube = RecordingKube(deployments=body)
    PoolDeployment(kube, "shop", "emails").read(["deployments", "replicasets", "pods"])
    cached = [kind for _, kind, query in kube.requests if query.get("resource_version") == "0"]
    assert cached == (["replicasets"] if from_cache else [])


def test_a_write_does_not_wait_behind_reads(api_port):
    reads, written = [], threading.Event()

    class SlowToRead(BaseHTTPRequestHandler):
        def do_GET(self):
            reads.append(self.path)
            written.wait(60)
            self.answer()

        def do_PATCH(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.answer()

        def answer(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"{}")

    kube = Kube(timeout=120)
    with ThreadingHTTPServer(("127.0.0.1", api_port), SlowToRead) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with ThreadPoolExecutor(20) as pools:
            for _ in range(20):
                pools.submit(kube.get, "secrets", "shop", "redis")
            wait_until(lambda: len(reads) >= 8)
            kube.patch("deployments", "shop", "emails", {"spec": {"replicas": 1}})
            reads_so_far = len(reads)
            written.set()
        server.shutdown()
    assert (reads_so_far, len(reads)) == (8, 20)
