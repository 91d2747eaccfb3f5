"""What a pass still does, and what it says, when one of its writes fails."""

import logging
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from qwp.protocol import WorkerInfo, WorkerState
from qwp_operator.controller.metrics import PoolMetrics
from qwp_operator.kube.client import ApiError, Kube
from qwp_operator.policy.dead_workers import Death
from qwp_operator.policy.events import Event
from qwp_operator.spec import Status
from tests.operator.passes import Passes
from tests.operator.pools import applier, pod


def test_refused_markers_do_not_keep_a_dead_workers_lease_alive(api_port, redis_server, store):
    all_but_markers = "~qwp:queues ~qwp:leases ~qwp:worker*"
    redis_server.client.execute_command(f"ACL SETUSER shop on >secret {all_but_markers} +@all")
    store.workers.beat("dead", WorkerInfo(), WorkerState.WORKING, [])
    lease_ends = redis_server.client.zscore("qwp:leases", "dead")
    passes = Passes(pod("a"), replicas=0)
    passes.run()
    plan = replace(passes.plan, leases_to_end={"dead": Death("Its pod went.", "evicted")})

    applied = applier(redis_server.url.replace("//", "//shop:secret@")).apply(plan, "shop/emails")

    assert (applied.held, applied.redis_problem.reason) == (None, "RedisRefused")
    assert applied.leases_ended == ["dead"]
    assert redis_server.client.zscore("qwp:leases", "dead") < lease_ends
    assert b"evicted" in redis_server.client.hvals("qwp:worker:dead")


def test_a_status_that_is_not_written_holds_back_only_its_own_events(
    api_port, redis_server, caplog
):
    passes, metrics = Passes(status=Status(revision="old"), replicas=0), PoolMetrics("shop", "a")
    passes.run()
    assert passes.event_reasons == ["RolloutStarted"]
    follow_up = replace(passes.follow_up, events=(Event("WorkerDied", "Gone.", "Warning"),))

    with caplog.at_level(logging.INFO), pytest.raises(ApiError):
        applier(redis_server.url, metrics).apply_follow_up(follow_up)

    assert {record.reason for record in caplog.records} == {"WorkerDied"}
    assert metrics.rollouts == 0


def test_annotations_that_cannot_be_written_fail_one_pass_a_minute(api_port, redis_server):
    passes, writer = Passes(pod("a"), replicas=1), applier(redis_server.url)
    passes.run()
    with pytest.raises(ApiError):
        writer.apply_patches(passes.follow_up, now=1)
    writer.apply_patches(passes.follow_up, now=60)
    with pytest.raises(ApiError):
        writer.apply_patches(passes.follow_up, now=61)


@pytest.mark.parametrize("body", [b"upstream connect error", b'"busy"', b"{}", b"", b"\xff"])
def test_a_proxys_error_page_is_an_ordinary_error(api_port, body):
    """Any other exception would end the election's thread."""

    class Gateway(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(503)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", api_port), Gateway) as gateway:
        threading.Thread(target=gateway.handle_request, daemon=True).start()
        with pytest.raises(ApiError, match=r"^POST leases: HTTP 503$"):
            Kube().create("leases", "qwp-system", {"spec": {}})
