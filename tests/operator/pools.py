"""Builders for the operator's tests."""

from qwp_operator.controller.apply import Applier
from qwp_operator.controller.metrics import PoolMetrics
from qwp_operator.controller.pool_schedules import PoolSchedules
from qwp_operator.controller.redis_connector import RedisConnector
from qwp_operator.kube.client import Kube
from qwp_operator.kube.deployment import PoolDeployment
from qwp_operator.kube.status_writer import StatusWriter
from qwp_operator.policy.workload import Pod, Workload
from qwp_operator.queues.pool_redis import PoolRedis, RedisTarget
from qwp_operator.queues.ticker import Ticker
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


def replica_set_body(deployment):
    """The one that Kubernetes makes for the Deployment's template."""
    meta, template = deployment["metadata"], deployment["spec"]["template"]
    labels = template["metadata"]["labels"] | {"pod-template-hash": "new"}
    labelled = template | {"metadata": template["metadata"] | {"labels": labels}}
    return {
        "metadata": {
            "name": f"{meta['name']}-new",
            "labels": labels,
            "creationTimestamp": "2026-01-01T00:00:00Z",
            "ownerReferences": [{"uid": meta["uid"]}],
        },
        "spec": {"replicas": 0, "template": labelled},
    }


def connect(url, prefix=""):
    return PoolRedis(RedisTarget(url, key_prefix=prefix), require_leader=lambda: None)


def applier(url, metrics=None):
    """With a real Redis, and no API server."""
    kube, body = Kube(), {"metadata": {"namespace": "shop", "name": "emails", "uid": "uid"}}
    connector = RedisConnector(kube)
    connector.refresh(pool(redis={"url": url}), now=0)
    deployment = PoolDeployment(kube, "shop", "emails")
    schedules = PoolSchedules(Ticker(), None, PoolMetrics("shop", "emails"))
    return Applier(deployment, connector, StatusWriter(kube, body), schedules, metrics)
