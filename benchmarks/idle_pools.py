"""Many idle pools on a cluster, as varied as real ones."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from e2e.support.cluster import until
from qwp_operator.kube.client import Kube
from qwp_operator.spec import PLURAL, Json

_SECRET = "redis"
_SETTLE_WITHIN = 1200  # seconds: Kubernetes's Deployment controller makes only 20 calls a second


class IdlePool(NamedTuple):
    name: str
    prefix: str
    queues: tuple[str, ...]
    """Those that it has served, whether or not its spec names them."""
    every_queue: bool
    features: Json


def describe(count: int) -> list[IdlePool]:
    """Each has two queues and a key prefix of its own. A tenth serve "*"."""
    far_off = f"0 {(time.gmtime().tm_hour + 12) % 24} * * *"
    pools = []
    for number in range(count):
        name, kind = f"idle-{number}", number % 10
        features: dict[int, Json] = {
            1: {"schedules": [{"cron": far_off, "queue": name, "job": "work"}]},
            2: {"scaling": {"targetWaitSeconds": 30}},
            3: {"scaling": {"targetWaitSeconds": 30}, "worker": {"fairBy": "tenant"}},
            4: {"worker": {"forwardUnknownTo": "php"}},
        }
        queues = name, f"{name}-low"
        pools.append(IdlePool(name, f"{name}:", queues, kind == 0, features.get(kind, {})))
    return pools


def create(ns: Any, pools: Sequence[IdlePool]) -> None:
    """A new pool starts a pod to try its image. A thousand would take one node hours, so the pools
    are made pinned at zero, recorded as tried, and then let go."""
    kube, image = Kube(timeout=60), ns.image()
    ns.secret(_SECRET, {"url": ns.redis.pool_url})
    _leave_history(ns, pools)

    def pin(pool: IdlePool) -> None:
        manifest = ns.pool_manifest(pool.name, image=image, replicas=0, **_spec(pool))
        kube.apply(PLURAL, ns.name, pool.name, manifest)

    def let_go(name: str, status: Json) -> None:
        tried = {"status": {"readyRevision": status["revision"]}}
        kube.patch(PLURAL, ns.name, f"{name}/status", tried)
        kube.patch(PLURAL, ns.name, name, {"spec": {"replicas": None}})

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(pin, pools))
        statuses = _wait_for(ns, pools, lambda s: s["revision"] not in ("", s["readyRevision"]))
        list(threads.map(let_go, statuses, statuses.values()))
    _wait_for(ns, pools, lambda s: s["reason"] == "No job is runnable." and not s["replicas"])


def _spec(pool: IdlePool) -> Json:
    redis = {"urlFrom": {"name": _SECRET, "key": "url"}, "keyPrefix": pool.prefix}
    return {"queues": ["*"] if pool.every_queue else pool.queues, "redis": redis, **pool.features}


def _leave_history(ns: Any, pools: Sequence[IdlePool]) -> None:
    """The keys of queues that have been used. A fifth of the pools have a job for tomorrow."""
    with ns.redis.client.pipeline(transaction=False) as pipeline:
        for number, pool in enumerate(pools):
            pipeline.sadd(f"{pool.prefix}qwp:queues", *pool.queues)
            for queue in pool.queues:
                pipeline.set(f"{pool.prefix}queue:{queue}:metrics:processed_total", 100)
            if number % 5 == 0:
                tomorrow = {"{}": time.time() + 86400}
                pipeline.zadd(f"{pool.prefix}queue:{pool.name}:delayed", tomorrow)
        pipeline.execute()


def _wait_for(
    ns: Any, pools: Sequence[IdlePool], settled: Callable[[Json], bool]
) -> dict[str, Json]:
    """Returns the pools' statuses by name, once each is up to date and `settled`."""

    def statuses() -> dict[str, Json]:
        time.sleep(10)  # the list is large
        current = {
            body["metadata"]["name"]: body["status"]
            for body in ns.list(PLURAL)
            if body.get("status", {}).get("observedGeneration") == body["metadata"]["generation"]
        }
        if all(pool.name in current and settled(current[pool.name]) for pool in pools):
            return {pool.name: current[pool.name] for pool in pools}
        return {}

    found: dict[str, Json] = until(statuses, "the pools to settle", _SETTLE_WITHIN)
    return found
