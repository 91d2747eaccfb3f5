"""Three pools on a Redis Cluster: how the load divides, and what 100,000 jobs a second need."""

import contextlib
import math
import tempfile
from itertools import product
from pathlib import Path
from typing import NamedTuple

import psutil

import qwp
from benchmarks.harness import DEPLOYED_PADDING, Bench, Figures
from benchmarks.scenario import Scenario, Target
from qwp.config.settings import load
from qwp.protocol import WorkerState
from qwp.store import Store
from tests.support.redis_cluster import RedisCluster

PREFIXES = "{mail}:", "{imports}:", "{billing}:"  # one for each primary, in order
GOAL, CORE_SHARE = 100_000, 0.5  # jobs a second; how much of a primary's core to plan on


class Case(NamedTuple):
    name: str
    concurrency: int
    jobs_per_push: int
    jobs: int  # for each pool


CASES = [
    Case("concurrency 1", 1, 1, 2000),
    Case("concurrency 32", 32, 1, 5000),
    Case("concurrency 32, 100 jobs a push", 32, 100, 20_000),
]


def used(cluster: RedisCluster) -> list[float]:
    """So far: the workers' CPU seconds, the primaries' bytes, and each primary's CPU seconds."""
    children = psutil.Process().children(recursive=True)
    workers = sum(sum(each.cpu_times()[:2]) for each in children if "redis" not in each.name())
    infos = [node.client.info() for node in cluster.primaries]
    traffic = sum(info["total_net_input_bytes"] + info["total_net_output_bytes"] for info in infos)
    return [workers, traffic, *(info["used_cpu_sys"] + info["used_cpu_user"] for info in infos)]


def cost_of_a_job(bench: Bench, cluster: RedisCluster, case: Case) -> list[float]:
    """The figures of `used`, for one job. Queues start paused, to leave out workers' start-up."""
    count, text = bench.scaled(case.jobs), "x" * DEPLOYED_PADDING
    with contextlib.ExitStack() as stack, bench.as_deployed(), bench.run():
        stores, clients = [], []
        for prefix, primary in zip(PREFIXES, cluster.primaries, strict=True):
            primary.client.flushall()
            settings = load({"redis_url": cluster.url, "key_prefix": prefix}, environ={})
            stores.append(stack.enter_context(contextlib.closing(Store(settings))))
            clients.append(stack.enter_context(qwp.Client(cluster.url, key_prefix=prefix)))
            stores[-1].queues.set_paused("bench", True)
            flags = f"--redis-url={cluster.url}", f"--key-prefix={prefix}"
            bench.start_qwp(case.concurrency, more_flags=flags)
        bench.wait(lambda: all(map(has_a_worker, stores)), "the workers to start")

        before = used(cluster)
        for first, (index, client) in product(
            range(0, count, case.jobs_per_push), enumerate(clients)
        ):
            numbers = range(first, min(first + case.jobs_per_push, count))
            payloads = [{"n": index * count + number, "text": text} for number in numbers]
            client.push_many("bench", "sync_job", payloads)
        for store in stores:
            store.queues.set_paused("bench", False)
        total = count * len(PREFIXES)
        bench.wait_for_jobs(total)
        bench.wait(lambda: sum(c.processed_total("bench") for c in clients) == total, "their ends")
        return [(now - then) / total for now, then in zip(used(cluster), before, strict=True)]


def has_a_worker(store: Store) -> bool:
    return any(each.state == WorkerState.WORKING for each in store.snapshot().workers.values())


def shards(bench: Bench) -> Figures:
    """Three pools, with a prefix each, drain equal backlogs of no-op jobs on a cluster of three
    primaries with a replica each: on loopback, with payloads of 1 KB and default logging. Redis's
    time and bytes include the push and replication. The figures for 100,000 jobs a second are
    arithmetic on these, not a run.
    """
    with (
        tempfile.TemporaryDirectory(prefix="qwp-shards-") as folder,
        RedisCluster(Path(folder), len(PREFIXES), "--save", "", replicated=True) as cluster,
    ):
        for _, case in product(bench.rounds, CASES):
            worker, traffic, *primaries = cost_of_a_job(bench, cluster, case)
            redis = sum(primaries)
            figures = {
                "the busiest primary's share (%)": 100 * max(primaries) / redis,
                "Redis (µs/job)": 1e6 * redis,
                "worker (µs/job)": 1e6 * worker,
                "network (bytes/job)": traffic,
                "100,000 a second (primaries)": math.ceil(GOAL * redis / CORE_SHARE),
                "100,000 a second (worker cores)": GOAL * worker,
                "100,000 a second (Gbit/s)": GOAL * traffic * 8 / 1e9,
            }
            yield from ((f"{case.name}, {name}", value) for name, value in figures.items())


SCENARIOS = {
    "shards": Scenario(
        "Three pools on a cluster",
        shards,
        [
            Target(
                "the busiest of three primaries' share of Redis's time",
                "concurrency 32, the busiest primary's share (%)",
                "at most",
                40,
                "%",
            )
        ],
    )
}
