"""How fast the operator reacts, and what it costs at rest: `python -m benchmarks.cluster`.

It runs the chart's operator and real pods. The times are measured with the idle pools in place.
"""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

from kubernetes import config
from tabulate import tabulate

from e2e.support import providers
from e2e.support.cluster import until
from e2e.support.namespace import Namespace
from e2e.support.operator import Operator
from e2e.support.pools import api_writes, wait_runs
from e2e.support.shell import step
from qwp_operator.kube.client import Kube
from qwp_operator.spec import PLURAL
from tests.monitoring.samples import total

IDLE_POOLS = 200
IDLE_SECONDS = 20
ROUNDS = 5
FULL_SIZE = 10

Row = tuple[str, list[float], float]  # what, samples, and the most that the median may be


def seconds_until(condition: Callable[[], object], since: float) -> float:
    while not condition():
        assert time.time() < since + 90, "the operator did not react"
        time.sleep(0.02)
    return time.time() - since


def create_idle_pools(ns: Any, own_prefixes: bool) -> None:
    """A new pool starts a pod to try its image. Two hundred would take one node many minutes, so
    the pools are made pinned at zero, recorded as tried, and then let go."""
    kube, image, names = Kube(), ns.image(), [f"idle-{n}" for n in range(IDLE_POOLS)]
    manifests = [ns.pool_manifest(name, image=image, replicas=0) for name in names]
    for manifest in manifests:
        name = manifest["metadata"]["name"]
        if own_prefixes:
            manifest["spec"]["redis"]["keyPrefix"] = f"{name}:"
        kube.apply(PLURAL, ns.name, name, manifest)

    def statuses(settled: Callable[[Any], object]) -> dict[str, Any]:
        time.sleep(1)  # the list is large
        pools = [pool for pool in ns.list(PLURAL) if pool["metadata"]["name"] in names]
        found = {pool["metadata"]["name"]: pool.get("status", {}) for pool in pools}
        current = all(
            pool.get("status", {}).get("observedGeneration") == pool["metadata"]["generation"]
            for pool in pools
        )
        return found if current and all(map(settled, found.values())) else {}

    def has_new_revision(status: Any) -> bool:
        return bool(status.get("revision")) and status["revision"] != status["readyRevision"]

    for name, status in until(lambda: statuses(has_new_revision), "the pools", 180).items():
        tried = {"status": {"readyRevision": status["revision"]}}
        kube.patch(PLURAL, ns.name, f"{name}/status", tried)
        kube.patch(PLURAL, ns.name, name, {"spec": {"replicas": None}})
    until(lambda: statuses(lambda s: s["reason"] == "No job is runnable."), "idle pools", 180)


def at_rest(ns: Any, operator: Any, label: str) -> list[Row]:
    time.sleep(5)
    writes, before, began = api_writes(ns.cluster), operator.metrics(), time.monotonic()
    time.sleep(IDLE_SECONDS)
    after, seconds = operator.metrics(), time.monotonic() - began
    cpu = total(after, "process_cpu_seconds_total") - total(before, "process_cpu_seconds_total")
    label = f"{IDLE_POOLS} idle pools, {label}"
    return [
        (f"{label}: cores", [cpu / seconds], 0.3),
        (f"{label}: MiB resident", [total(after, "process_resident_memory_bytes") / 2**20], 256),
        (f"{label}: API writes but the Lease", [api_writes(ns.cluster) - writes], 0),
    ]


def from_zero(ns: Any) -> list[Row]:
    asked, running = [], []
    for number in range(ROUNDS):
        ns.wait_idle("burst")
        time.sleep(1 + number / ROUNDS)  # at a different point between two looks each time
        pushed = time.time()
        job = ns.redis.push("burst")
        running.append(wait_runs(ns, job, "start")[0]["at"] - pushed)

        ns.wait_idle("burst")
        time.sleep(1 + number / ROUNDS)
        pushed = time.time()
        ns.redis.push("burst", count=10 * FULL_SIZE)
        asked.append(seconds_until(lambda: ns.replicas("burst") == FULL_SIZE, pushed))
        ns.redis.client.delete("queue:burst:pending")
    return [
        (f"push to {FULL_SIZE} replicas asked for, s", asked, 1),
        ("push to the first job running, s", running, 3),
    ]


def failover(ns: Any, operator: Any) -> list[Row]:
    ns.wait_idle("burst")
    ns.cluster.node_helper(operator.leader()["spec"]["nodeName"])
    killed = time.time()
    operator.kill_leader()
    ns.redis.push("burst")
    seconds = seconds_until(lambda: ns.replicas("burst"), killed)
    operator.wait()
    return [("SIGKILL of the leader to a pool scaled up, s", [seconds], 20)]


def main() -> int:
    rows: list[Row] = []
    with providers.cluster("bench") as cluster:
        config.load_kube_config(str(cluster.kubeconfig))
        operator = Operator(cluster)
        operator.install()
        with Namespace(cluster) as ns:
            ns.apply_pool("burst", scaling={"maxReplicas": FULL_SIZE, "scaleDownDelaySeconds": 0})
            ns.wait_idle("burst")
            with step("Idle pools with a key prefix each"):
                create_idle_pools(ns, own_prefixes=True)
                rows += at_rest(ns, operator, "a key prefix each")
            with step("Idle pools with one key prefix"):
                create_idle_pools(ns, own_prefixes=False)
                rows += at_rest(ns, operator, "one key prefix")
            with step("Waking from zero"):
                rows += from_zero(ns)
            with step("Failing over"):
                rows += failover(ns, operator)
    table = [
        (what, statistics.median(samples), max(samples), target) for what, samples, target in rows
    ]
    print(tabulate(table, ("", "median", "worst", "target"), tablefmt="github", floatfmt=".2f"))
    return int(any(median > target for _, median, _, target in table))


if __name__ == "__main__":
    sys.exit(main())
