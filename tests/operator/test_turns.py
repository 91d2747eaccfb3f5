"""The order in which a leader reads its pools, and what a push has to wait for.

The pools' loops and Redis are real. The API server is a stand-in whose answers a test can hold up.
"""

import base64
import threading
import time
from collections import Counter

import pytest

from qwp_operator.controller import pool_loop, redis_connector, turns
from qwp_operator.controller.pool_manager import PoolManager
from qwp_operator.kube.client import ApiError, Kube
from qwp_operator.kube.watches import looks_idle
from qwp_operator.policy import pacing
from qwp_operator.queues import pool_redis
from qwp_operator.spec import PLURAL
from tests.operator.pools import replica_set_body
from tests.support.redis_server import RedisServer
from tests.support.wait import wait_until

NAMES = [f"pool-{n}" for n in range(12)]


class Api(Kube):
    """Each pool has a namespace of its name, with one object of each kind in it."""

    def __init__(self, url):
        super().__init__()
        self.urls, self.deployments = dict.fromkeys(NAMES, url), {}
        self.reads, self.slow, self.held, self.resumed = [], (), [], threading.Event()

    def replicas(self, pool):
        return self.deployments[pool]["spec"]["replicas"]

    def _request(self, method, kind, namespace, name="", /, body=None, **options):
        if method == "GET":
            self.reads.append((namespace, kind))
            if kind in self.slow:
                self.held.append(namespace)
                self.resumed.wait()
            return self._read(kind, namespace)
        if kind != "deployments":
            return body
        if "kind" in body:
            meta = body["metadata"] | {"uid": namespace, "resourceVersion": "1", "generation": 1}
            self.deployments[namespace] = body | {"metadata": meta}
        else:
            self.deployments[namespace]["spec"] |= body["spec"]
        return self.deployments[namespace]

    def _read(self, kind, pool):
        deployment = self.deployments.get(pool)
        if kind == PLURAL:
            redis = {"urlFrom": {"name": "redis", "key": "url"}, "keyPrefix": f"{pool}:"}
            return {
                "metadata": {"namespace": pool, "name": pool, "uid": pool, "generation": 1},
                "spec": {"image": "worker:1", "queues": ["emails"], "redis": redis},
                "status": {"revision": "new", "readyRevision": "new"},
            }
        if kind == "secrets":
            return {"data": {"url": base64.b64encode(self.urls[pool].encode())}}
        if kind == "deployments":
            if deployment is None:
                raise ApiError(404, "not found")
            return deployment
        listed = kind == "replicasets" and deployment
        return {"items": [replica_set_body(deployment)] if listed else []}


@pytest.fixture
def api(api_port, redis_server):
    """An earlier leader has made the pools' Deployments."""
    api = Api(redis_server.url)
    earlier = elect(api, busy=NAMES)
    wait_served(earlier)
    resign(earlier)
    for deployment in api.deployments.values():
        deployment["spec"]["replicas"] = 0  # the pod that tried the image has gone
    api.reads.clear()
    return api


@pytest.fixture
def lead(api):
    managers = []

    def lead(busy=()):
        managers.append(elect(api, busy))
        return managers[-1]

    yield lead
    api.resumed.set()
    for manager in managers:
        resign(manager)


def elect(api, busy):
    manager = PoolManager(api)
    for name in NAMES:
        manager.pool_changed((name, name), (name, 1), idle=name not in busy)
    manager.lead(True)
    return manager


def resign(manager):
    loops = list(manager._loops.values())
    manager.lead(False)
    wait_until(lambda: not any(loop.reconciler for loop in loops))
    polling = "pass", "idle-poller"
    wait_until(lambda: not any(thread.name in polling for thread in threading.enumerate()))


def wait_served(manager, but=0):
    wait_until(
        lambda: sum(bool(pool.size_reason) for pool in manager.metrics()) == len(NAMES) - but
    )


def wake_by_a_push(api, redis_server, pool):
    assert api.replicas(pool) == 0
    redis_server.client.lpush(f"{pool}:queue:emails:pending", "{}")
    wait_until(lambda: api.replicas(pool) == 1)


def test_a_new_leader_serves_busy_pools_then_watches_all_then_reads_the_rest(
    api, lead, monkeypatch
):
    monkeypatch.setattr(turns, "_AT_ONCE", 1)
    wait_served(lead(busy=NAMES[-2:]))
    assert [pool for pool, _ in api.reads[:10]] == [NAMES[-2]] * 5 + [NAMES[-1]] * 5
    assert api.reads[10:30] == [(pool, kind) for pool in NAMES[:-2] for kind in (PLURAL, "secrets")]
    assert Counter(pool for pool, _ in api.reads) == dict.fromkeys(NAMES, 5)


def test_a_push_does_not_wait_for_a_new_leader_to_read_the_other_pools(api, lead, redis_server):
    api.slow = ["deployments"]
    manager = lead()
    wait_until(lambda: len(api.held) == 4)
    api.slow, pool = (), next(name for name in NAMES if name not in api.held)
    assert not manager.metrics()

    wake_by_a_push(api, redis_server, pool)
    assert {name for name, kind in api.reads if kind == "deployments"} == {*api.held, pool}


def test_a_push_does_not_wait_for_routine_reads_nor_make_any(api, lead, redis_server, monkeypatch):
    monkeypatch.setattr(pacing, "RESTING_SECONDS", 0.2)
    manager = lead()
    wait_served(manager)
    api.slow = ["secrets"]
    monkeypatch.setattr(redis_connector, "_REREAD_IDLE", 0)
    wait_until(lambda: len(api.held) == 4 and len(manager._turns._waiting[-1]) >= 8)
    pool = next(name for name in NAMES if name not in api.held)

    wake_by_a_push(api, redis_server, pool)
    assert len(api.held) == 4

    api.reads.clear()
    api.resumed.set()
    wait_until(lambda: {name for name, _ in api.reads} >= set(NAMES) - {pool}, what="every turn")


def test_a_push_wakes_a_pool_that_rests_long_among_many(api, lead, redis_server, monkeypatch):
    monkeypatch.setattr(pacing, "_RESTING_PASSES_A_SECOND", len(NAMES) / 3600)
    manager = lead()

    def all_rest_long():
        due = list(manager._scheduler._due.values())
        return len(due) == len(NAMES) and min(due) > time.monotonic() + 3000

    wait_until(all_rest_long)
    wake_by_a_push(api, redis_server, NAMES[0])


def test_pools_whose_redis_hangs_keep_no_turn(api, lead, tmp_path, monkeypatch):
    monkeypatch.setattr(pool_redis, "_TIMEOUT", 3600)
    with RedisServer(tmp_path / "hanging") as hanging:
        hanging.client.client_pause(3600_000, all=False)
        api.urls |= dict.fromkeys(NAMES[:10], hanging.url)
        wait_served(lead(busy=NAMES[:5]), but=10)


def test_a_watch_that_lists_everything_again_takes_turns(api, lead, monkeypatch):
    monkeypatch.setattr(pacing, "RESTING_SECONDS", 0.2)
    manager = lead()
    wait_served(manager)
    api.slow = ["deployments"]
    for name in NAMES:
        manager.child_changed((name, name), "deployments", only_listed=True)
    wait_until(lambda: len(api.held) == 4 and len(manager._turns._waiting[-1]) >= 8)
    api.resumed.set()
    wait_until(lambda: sorted(api.held) == sorted(NAMES))


def test_a_pool_that_waits_for_its_turn_is_not_stuck(api, lead, monkeypatch):
    api.slow = [PLURAL]
    loops = lead()._loops
    wait_until(lambda: len(api.held) == 4)
    monkeypatch.setattr(pool_loop, "_STUCK_AFTER", 0)
    assert {name for (name, _), loop in loops.items() if not loop.healthy()} == set(api.held)


@pytest.mark.parametrize(
    ("status", "idle"),
    [
        ({"observedGeneration": 2, "replicas": 0, "pending": 0, "delayed": 9}, True),
        ({"observedGeneration": 2, "replicas": 1}, False),
        ({"observedGeneration": 2, "desiredReplicas": 1}, False),
        ({"observedGeneration": 2, "pending": 1}, False),
        ({"observedGeneration": 1}, False),
        ({}, False),
    ],
)
def test_which_pools_look_idle(status, idle):
    assert looks_idle({"metadata": {"generation": 2}, "status": status}) == idle
