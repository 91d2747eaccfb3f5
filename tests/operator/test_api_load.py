"""What pools ask of the API server, and how much of it at once."""

import base64
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from qwp_operator.controller.redis_connector import RedisConnector
from qwp_operator.kube.client import Kube
from qwp_operator.kube.deployment import KINDS, PoolDeployment
from tests.operator.pools import pool, replica_set_body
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
        connector.refresh(with_secret, now, connector.is_due(False, has_pods, now))
    connector.close()
    assert len(kube.requests) == reads


def lists_of_replica_sets(wanted=0, present=0, image="worker:1", may_be_cached=True):
    """Where each came from. `image` is that of the only ReplicaSet."""
    body = deployment_body(wanted) | {"status": {"replicas": present}}
    listed = replica_set_body(deployment_body(wanted, image))
    kube = RecordingKube(deployments=body, replicasets={"items": [listed]})
    PoolDeployment(kube, "shop", "emails").read(KINDS, may_be_cached)
    queries = [query for _, kind, query in kube.requests if kind == "replicasets"]
    return ["cache" if query.get("resource_version") == "0" else "etcd" for query in queries]


def deployment_body(replicas, image="worker:1"):
    template = {"metadata": {"labels": {}}, "spec": {"containers": [{"image": image}]}}
    return {
        "metadata": {"uid": "a", "name": "emails"},
        "spec": {"replicas": replicas, "template": template},
    }


def test_only_a_pool_at_zero_with_no_known_change_lists_replica_sets_from_the_cache(api_port):
    assert lists_of_replica_sets() == ["cache"]
    assert lists_of_replica_sets(wanted=1) == ["etcd"]
    assert lists_of_replica_sets(present=1) == ["etcd"]
    assert lists_of_replica_sets(may_be_cached=False) == ["etcd"]


def test_a_cached_list_that_lacks_the_current_revision_is_not_believed(api_port):
    assert lists_of_replica_sets(image="worker:0") == ["cache", "etcd"]


def test_a_cached_list_is_replaced_once_the_pool_has_grown(api_port):
    body = deployment_body(0)
    kube = RecordingKube(deployments=body, replicasets={"items": [replica_set_body(body)]})
    deployment = PoolDeployment(kube, "shop", "emails")
    deployment.read(KINDS, may_be_cached=True)
    kube.objects["deployments"], kube.requests = deployment_body(1), []
    deployment.resize(1)
    deployment.read(())
    (_, _, growth), (_, kind, query) = kube.requests
    assert growth["urgent"]
    assert (kind, query.get("resource_version")) == ("replicasets", None)


@pytest.mark.parametrize("routine", ["reads", "writes"])
def test_growth_waits_behind_no_routine_request(routine, api_port):
    held, written = [], threading.Event()

    class SlowButForDeployments(BaseHTTPRequestHandler):
        def do_GET(self):
            if "/deployments/" not in self.path:
                held.append(self.path)
                written.wait(60)
            self.answer()

        def do_PATCH(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.do_GET()

        def answer(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"{}")

    kube = Kube(timeout=120)
    with ThreadingHTTPServer(("127.0.0.1", api_port), SlowButForDeployments) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with ThreadPoolExecutor(20) as pools:
            for _ in range(20):
                if routine == "reads":
                    pools.submit(kube.get, "secrets", "shop", "redis")
                else:
                    pools.submit(kube.patch, "pods", "shop", "a", {"metadata": {}})
            wait_until(lambda: len(held) >= 8)
            kube.patch("deployments", "shop", "emails", {"spec": {"replicas": 1}}, urgent=True)
            held_so_far = len(held)
            written.set()
        server.shutdown()
    assert (held_so_far, len(held)) == (8, 20)
