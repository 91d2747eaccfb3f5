"""What sizing costs, in simulation or on a cluster: `python -m benchmarks.sizing`."""

import statistics
import time
from pathlib import Path

import click
from tabulate import tabulate

from benchmarks.traces import LOADS, Jobs, around, burst, random_arrivals
from e2e.support import providers
from e2e.support.cluster import until
from e2e.support.namespace import Namespace
from e2e.support.operator import Operator
from e2e.support.replay import ClusterReplay
from e2e.support.shell import ROOT, step
from qwp_operator.simulation.plot import draw
from qwp_operator.simulation.pods import Conditions
from qwp_operator.simulation.replay import Replay
from qwp_operator.simulation.trace import Job, read_trace
from tests.monitoring.samples import total
from tests.operator.pools import pool

EXAMPLE = sorted(
    random_arrivals(lambda _: 12, around(0.8), 300) + burst(120, 3000, 1e6, around(0.8))
)
# Small enough for one node of two cores, which starts only a few pods at once.
CLUSTER_SLOTS, CLUSTER_SCALING = 4, {"targetWaitSeconds": 20, "maxReplicas": 8}
CLUSTER_LOADS = {
    "steady": random_arrivals(lambda _: 8, around(1), 240),
    "bursty": sorted(
        random_arrivals(lambda _: 0.5, around(1), 240)
        + [job for at in (10, 90, 170) for job in burst(at, 240, 100, around(1), seed=at)]
    ),
}


def simulated(jobs: Jobs, slots: int, scaling: dict, start_seconds: float) -> Replay:
    spec = pool(scaling=scaling, worker={"concurrency": slots})
    return Replay(spec, [Job(*job, "emails") for job in jobs], Conditions(lambda: start_seconds))


@click.command()
@click.argument("files", nargs=-1, metavar="[TRACE.csv:SLOTS]...")
@click.option("--target", default=30, help="targetWaitSeconds.")
@click.option("--pod-start-seconds", "start", default=10.0)
@click.option("--seed", default=1)
@click.option("--cluster", is_flag=True, help="Compare real pods with the simulator instead.")
@click.option("--plot", is_flag=True, help="Only draw docs/images/sizing.svg.")
def main(files: list[str], target: int, start: float, seed: int, cluster: bool, plot: bool) -> None:
    """Simulate the generated loads, and any traces that are named, under both rules."""
    scaling = {"targetWaitSeconds": target, "maxReplicas": 50}
    if cluster:
        return on_a_cluster()
    if plot:
        replay = simulated(EXAMPLE, 8, scaling, start)
        replay.run()
        return draw(replay, "12 jobs a second, and 3,000 at once", ROOT / "docs/images/sizing.svg")
    loads = {f"{name}: {load.about}": (load.jobs(seed), load.slots) for name, load in LOADS.items()}
    for file, _, slots in (argument.rpartition(":") for argument in files):
        loads[Path(file).stem] = [job[:2] for job in read_trace(Path(file), ()).jobs], int(slots)
    rows = []
    for name, (jobs, slots) in loads.items():
        by_wait = simulated(jobs, slots, scaling, start).run()
        by_length = simulated(
            jobs, slots, {"maxReplicas": 50, "maxWaitSeconds": target}, start
        ).run()
        costs = [
            f"{one.pod_seconds / one.floor_pod_seconds:.2f} ({one.within_target:.1%})"
            for one in (by_wait, by_length)
        ]
        rows.append(
            (name, slots, costs[0], round(by_wait.pod_starts * 3600 / jobs[-1][0]), costs[1])
        )
    headers = "load", "slots", "with a target", "its pod starts an hour", "without"
    click.echo(tabulate(rows, headers, tablefmt="github"))

    jobs = random_arrivals(lambda _: 200_000 / 3600, around(0.7), 3600, seed)
    began = time.perf_counter()
    simulated(jobs, 1, scaling, start).run()
    click.echo(f"\nAn hour of {len(jobs):,} jobs took {time.perf_counter() - began:.1f} s.")


def on_a_cluster() -> None:
    rows = []
    with providers.cluster("bench") as cluster:
        operator = Operator(cluster)
        operator.install()
        with Namespace(cluster) as ns:
            for name, jobs in CLUSTER_LOADS.items():
                with step(f"The {name} load"):
                    rows += compare(ns, operator, name, jobs)
            with step("Waking from zero"):
                wakes = [seconds_to_wake(ns, "bursty", number / 5) for number in range(5)]
    headers = "load", "", "in time", "pod-seconds", "pod starts", "busy pods stopped", "run twice"
    click.echo(tabulate(rows, headers, tablefmt="github"))
    click.echo(
        f"\nFrom zero, a pod was asked for after {statistics.median(wakes):.2f} s, "
        f"at worst {max(wakes):.2f} s."
    )


def compare(ns: Namespace, operator: Operator, name: str, jobs: Jobs) -> list[tuple]:
    ns.apply_pool(name, worker={"concurrency": CLUSTER_SLOTS}, scaling=CLUSTER_SCALING)
    ns.wait_idle(name)
    alone = total(operator.metrics(), "qwp_pool_pod_start_seconds", namespace=ns.name, pool=name)
    with ClusterReplay(ns, name) as run:
        run.push(jobs)
        run.wait_until_done()
        until(lambda: not run.present, "the pool to return to zero")
    waits, target = run.waits(), CLUSTER_SCALING["targetWaitSeconds"]
    in_time = sum(wait <= target for wait in waits) / len(waits)
    start, stop = statistics.mean(run.start_seconds()), statistics.mean(run.stop_seconds())
    about = f"real: {start:.1f} s to start, {stop:.1f} s to stop"
    faults = len(run.busy_pods_stopped()), run.repeats()
    rows = [(name, about, f"{in_time:.1%}", round(run.pod_seconds), len(run.pods), *faults)]
    # Pods that start together on one node are slower than the one that tried out the image.
    for seconds, whose in (start, "the run's"), (alone, "a lone pod's"):
        model = simulated(jobs, CLUSTER_SLOTS, CLUSTER_SCALING, seconds).run()
        figures = f"{model.within_target:.1%}", round(model.pod_seconds), model.pod_starts
        rows.append(("", f"simulated with {whose} {seconds:.1f} s", *figures))
    return [*rows, ("", "floor", "", round(model.floor_pod_seconds))]


def seconds_to_wake(ns: Namespace, name: str, pause: float) -> float:
    ns.wait_idle(name)
    time.sleep(1 + pause)  # at a different point between two polls each time
    pushed = time.time()
    ns.redis.push(name)
    while not ns.replicas(name):
        assert time.time() < pushed + 60, "the operator did not react"
        time.sleep(0.02)
    return time.time() - pushed


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.sizing")
