"""How fast the operator reacts, and what it costs at rest: `python -m benchmarks.cluster`.

It runs the chart's operator and real pods. The times are measured with the idle pools in place.
"""

import json
import random
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import click
from kubernetes import config
from tabulate import tabulate

from benchmarks import idle_pools
from benchmarks.idle_pools import IdlePool
from e2e.support import providers
from e2e.support.namespace import Namespace
from e2e.support.operator import Operator
from e2e.support.pools import api_writes, wait_runs
from e2e.support.redis_pod import php_job
from e2e.support.shell import step
from qwp_operator.spec import PLURAL
from tests.monitoring.samples import total

SCRAPE_EVERY = 30  # seconds, as Prometheus would
POOLS_WOKEN, EVERY_QUEUE_POOLS_WOKEN = 20, 6
ROUNDS = 3
VALUES = {"resources": {"requests": {"cpu": "500m", "memory": "384Mi"}}}  # as values.yaml advises
FULL_SIZE = 10


class Row(NamedTuple):
    what: str
    samples: list[float]
    target: float | None = None
    for_every_sample: bool = False
    """Otherwise the target is for the median."""

    @property
    def missed(self) -> bool:
        figure = max(self.samples) if self.for_every_sample else statistics.median(self.samples)
        return self.target is not None and figure > self.target


def seconds_until(condition: Callable[[], object], since: float, every: float = 0.02) -> float:
    while not condition():
        assert time.time() < since + 600, "the operator did not react"
        time.sleep(every)
    return time.time() - since


def start_up(operator: Any, pools: Sequence[IdlePool]) -> list[Row]:
    """A new process, so that the figures at rest owe nothing to the making of the pools."""

    def all_served() -> bool:
        lines = operator.metrics().splitlines()
        reasons = sum(line.startswith("qwp_pool_size_reason{") for line in lines)
        return reasons > len(pools)  # `burst` is one more

    operator.scale(0)
    began = time.time()
    operator.scale(2)
    seconds = seconds_until(all_served, began, every=5)
    return [Row("operator's start to a first pass over every pool, s", [seconds])]


def at_rest(ns: Any, operator: Any, seconds: int) -> list[Row]:
    def counters() -> list[float]:
        """The time, the operator's and Redis's CPU seconds, and the scripts run so far."""
        scrape, redis = operator.metrics().splitlines(), ns.redis.client.info("everything")
        process = "\n".join(line for line in scrape if line.startswith("process_"))
        resident.append(total(process, "process_resident_memory_bytes") / 2**20)
        return [
            time.monotonic(),
            total(process, "process_cpu_seconds_total"),
            redis["used_cpu_sys"] + redis["used_cpu_user"],
            redis["cmdstat_evalsha"]["calls"],
        ]

    resident: list[float] = []
    time.sleep(10)
    writes, first = api_writes(ns.cluster), counters()
    last = first
    while (left := first[0] + seconds - time.monotonic()) > 0:
        time.sleep(min(left, SCRAPE_EVERY))
        last = counters()
    elapsed, *used = (after - before for before, after in zip(first, last, strict=True))
    cores, redis_cores, scripts = (amount / elapsed for amount in used)
    return [
        Row("at rest, cores", [cores], 0.5),
        Row("at rest, MiB resident", resident, 384, for_every_sample=True),
        Row("at rest, API writes but the Lease", [api_writes(ns.cluster) - writes], 0),
        Row("at rest, Redis's cores", [redis_cores]),
        Row("at rest, Redis's scripts a second", [scripts]),
        Row("at rest, Redis's clients", [ns.redis.client.info()["connected_clients"]]),
    ]


def push(ns: Any, pool: IdlePool, queue: str) -> str:
    """A bare LPUSH, as PHP's. Returns the key."""
    key = f"{pool.prefix}queue:{queue}:pending"
    ns.redis.client.lpush(key, json.dumps(php_job(queue)))
    return key


def wake(ns: Any, pool: IdlePool, queue: str) -> float:
    """The seconds from a push until the pool's Deployment asks for a pod."""
    time.sleep(random.random())  # to a different point between two polls each time
    assert ns.replicas(pool.name) == 0
    pushed = time.time()
    key = push(ns, pool, queue)
    seconds = seconds_until(lambda: ns.replicas(pool.name), pushed)
    # A starting pod would take the node's CPU from the next sample, so the pool is pinned at zero.
    ns.redis.client.delete(key)
    ns.cluster.patch(PLURAL, pool.name, ns.name, {"spec": {"replicas": 0}})
    ns.wait_idle(pool.name)
    return seconds


def waking(ns: Any, pools: Sequence[IdlePool]) -> list[Row]:
    """The pools that it wakes are left pinned at zero."""
    naming = random.sample([pool for pool in pools if not pool.every_queue], POOLS_WOKEN)
    others = random.sample([pool for pool in pools if pool.every_queue], EVERY_QUEUE_POOLS_WOKEN)
    named = [wake(ns, pool, random.choice(pool.queues)) for pool in naming]
    known = [wake(ns, pool, pool.queues[0]) for pool in others[::2]]
    unknown = [wake(ns, pool, f"new-{time.time_ns()}") for pool in others[1::2]]
    return [
        Row("push to a pod asked for, s", named, 1, for_every_sample=True),
        Row('the same for "*" and a known queue, s', known),
        Row('the same for "*" and a new queue, s', unknown),
    ]


def from_zero(ns: Any) -> list[Row]:
    asked, running = [], []
    for number in range(ROUNDS):
        ns.wait_idle("burst")
        time.sleep(1 + number / ROUNDS)  # at a different point between two polls each time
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
        Row(f"push to {FULL_SIZE} replicas asked for, s", asked, 1),
        Row("push to the first job running, s", running, 3),
    ]


def failover(ns: Any, operator: Any, last: IdlePool) -> list[Row]:
    """A new leader reads idle pools in the order of their names, so `burst` is the first."""
    ns.wait_idle("burst")
    ns.cluster.debug_pod(operator.leader()["spec"]["nodeName"])
    killed = time.time()
    operator.kill_leader()
    ns.redis.push("burst")
    push(ns, last, last.queues[0])
    first_woken = seconds_until(lambda: ns.replicas("burst"), killed)
    last_woken = seconds_until(lambda: ns.replicas(last.name), killed, every=0.2)
    operator.wait()
    return [
        Row("SIGKILL of the leader to the first idle pool scaled up, s", [first_woken], 20),
        Row("the same for the last idle pool, s", [last_woken]),
    ]


def show(title: str, rows: Sequence[Row]) -> None:
    table = [(r.what, statistics.median(r.samples), max(r.samples), r.target) for r in rows]
    headers = title, "median", "worst", "target"
    print(tabulate(table, headers, tablefmt="github", floatfmt=".2f"), end="\n\n", flush=True)


@click.command(context_settings={"show_default": True})
@click.option("--pools", "count", default=1000, type=click.IntRange(100), help="Idle pools.")
@click.option(
    "--seconds",
    default=300,
    type=click.IntRange(1),
    help="How long to watch them at rest. The operator's rarest task comes every 300 s at most.",
)
def main(count: int, seconds: int) -> None:
    """Measure the operator on a cluster. Exits with 1 if a target is missed."""
    pools = idle_pools.describe(count)
    *others, last = sorted(pools, key=lambda pool: pool.name)
    with providers.cluster("bench") as cluster:
        config.load_kube_config(str(cluster.kubeconfig))
        operator = Operator(cluster)
        operator.install(VALUES)
        with Namespace(cluster) as ns:
            ns.apply_pool("burst", scaling={"maxReplicas": FULL_SIZE, "scaleDownDelaySeconds": 0})
            ns.wait_idle("burst")
            with step("Making idle pools"):
                idle_pools.create(ns, pools)
            with step("Starting the operator"):
                idle = start_up(operator, pools)
            with step("At rest"):
                idle += at_rest(ns, operator, seconds)
            with step("Waking idle pools"):
                idle += waking(ns, others)
            show(f"{count:,} idle pools, a key prefix each", idle)
            with step("Waking from zero, and failing over"):
                beside = from_zero(ns) + failover(ns, operator, last)
            show("one more pool beside them", beside)
    sys.exit(any(row.missed for row in idle + beside))


if __name__ == "__main__":
    main()
