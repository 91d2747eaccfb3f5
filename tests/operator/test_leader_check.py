"""A replica that has lost the Lease writes nothing, to Redis or to Kubernetes."""

import pytest

from qwp.protocol import WorkerInfo, WorkerState
from qwp.schedules import Schedule
from qwp_operator.kube.client import ApiError, Kube
from qwp_operator.kube.leader import Election
from qwp_operator.queues.pool_redis import PoolRedis, RedisTarget
from tests.support.tenants import Consumer, job_of
from tests.support.ticks import move_tick

REDIS_WRITES = {
    "discover_queues": (0,),
    "set_markers": ("shop/emails", ["pod"]),
    "end_lease": ("worker",),
    "save_lessons": ("shop/emails", "{}"),
    "merge_stranded": ("emails",),
    "declare_spec": ("shop/emails", ()),
    "remove_code": ("shop/emails",),
    "remove_schedules": ("shop/emails",),
    "fire_due": (),
    "save_claim": ("shop/emails", "claim"),
}
REDIS_READS = {
    *("snapshot", "list_workers", "is_stranded", "read_lessons", "read_claim"),
    *("read_declared", "list_schedules", "schedule_owners", "count_open_batches", "close"),
    *("queue_check", "known_queues_check", "find_new_work"),
}
KUBERNETES_WRITES = {
    "create": ("events", "shop", {}),
    "replace": ("deployments", "shop", "emails", {}),
    "apply": ("deployments", "shop", "emails", {}),
    "patch": ("pods", "shop", "emails-1", {}),
}


@pytest.fixture
def not_leading(api_port):
    """An election that was never won."""
    return Election("qwp-system", "lease")


def something_to_write(redis_server):
    """Tenants' lists that no worker sees, and schedules of code and spec, one of them due."""
    fair = Consumer(redis_server.url, queues=["emails"], pool="shop/emails")
    redis_server.client.lpush("queue:emails:pending", job_of("a", "a0"))
    fair.sort()
    schedules = fair.store.schedules
    fair.store.worker_schedules(fair.id).declare([Schedule.parse("@yearly", "emails", "code")])
    schedules.declare_spec("shop/emails", [Schedule.parse("@yearly", "emails", "spec")])
    move_tick(redis_server.client, schedules.all().schedules[0], -1)
    fair.store.workers.leave(fair.id)
    fair.store.close()


def public_methods(kind):
    return {name for name in vars(kind) if not name.startswith("_")}


def test_the_tables_above_list_every_method_that_is_not_a_read():
    # An audit is a write of many steps: see test_auditor.py.
    assert public_methods(PoolRedis) == {*REDIS_READS, *REDIS_WRITES, "audit"}
    assert public_methods(Kube) == {"get", "find", *KUBERNETES_WRITES}


@pytest.mark.parametrize("write", REDIS_WRITES)
def test_a_write_to_redis_needs_the_lease(write, not_leading, redis_server, store):
    def changes():
        return redis_server.client.info()["rdb_changes_since_last_save"]

    store.workers.beat("worker", WorkerInfo(), WorkerState.WORKING, [])
    something_to_write(redis_server)
    target, before = RedisTarget(redis_server.url), changes()
    with pytest.raises(ApiError, match="no longer the leader"):
        getattr(PoolRedis(target, not_leading.require_leader), write)(*REDIS_WRITES[write])
    assert changes() == before

    getattr(PoolRedis(target, lambda: None), write)(*REDIS_WRITES[write])
    assert changes() > before


@pytest.mark.parametrize("write", KUBERNETES_WRITES)
def test_a_write_to_kubernetes_needs_the_lease(write, not_leading):
    kube = Kube(require_leader=not_leading.require_leader)
    with pytest.raises(ApiError, match="no longer the leader"):
        getattr(kube, write)(*KUBERNETES_WRITES[write])
    with pytest.raises(ApiError, match="did not answer"):  # a read is still tried
        kube.get("pods", "shop", "emails-1")
