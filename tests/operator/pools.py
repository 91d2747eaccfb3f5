"""Builders for the operator's tests."""

from qwp_operator.policy.workload import Pod, Workload
from qwp_operator.queues.pool_redis import PoolRedis, RedisTarget
from qwp_operator.spec import read_pool


def pool(**spec):
    spec = {"image": "worker:1", "queues": ["emails"], "redis": {"url": "redis://redis"}} | spec
    metadata = {"namespace": "shop", "name": "emails", "uid": "pool-uid", "generation": 1}
    return read_pool({"metadata": metadata, "spec": spec})


def pod(name, revision="new", **fields):
    return Pod(name, uid=name, revision=revision, **fields)


def workload(*pods, replicas=None):
    replicas = len(pods) if replicas is None else replicas
    return Workload(replicas, pods, "new", ("older", "old", "new"))


def connect(url):
    return PoolRedis(RedisTarget(url), require_leader=lambda: None)
