"""A Deployment and its pods, as Kubernetes and the workers would run them."""

import random
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache

from qwp.protocol import PROTOCOL_VERSION, Usage, WorkerState, WorkerView, duration_bucket
from qwp_operator.policy.workload import Pod, Workload
from qwp_operator.simulation.clock import Clock
from qwp_operator.simulation.queues import Queues
from qwp_operator.simulation.trace import Job
from qwp_operator.spec import Pool

REVISION = "simulated"
_HEARTBEAT_SECONDS = 1.0


@dataclass(frozen=True)
class Conditions:
    """What a pool's surroundings do to it."""

    start_seconds: Callable[[], float]
    slowdown: Callable[[int], float] = lambda running: 1.0
    """By how much a job is longer than in the trace, given how many its queue runs."""


@lru_cache(maxsize=16384)  # a pod seldom changes from one pass to the next
def _pod(name: str, ready: bool, stopping: bool, lowest_cost: bool) -> Pod:
    return Pod(name, name, REVISION, ready, stopping, lowest_cost=lowest_cost)


class SimulatedPod:
    def __init__(self, deployment: "Deployment", rank: int, start_seconds: float) -> None:
        self._deployment, self._clock = deployment, deployment.clock
        self.rank, self.name = rank, f"pod-{rank}"
        self.created_at = self._clock.now
        self.ready = self.marked = self.lowest_cost = self.stopping = False
        self.held = 0
        self._standing_by = False  # a worker learns only by polling that its marker is lifted
        self._sum_of_starts = self._ended_seconds = self._active_at = self._seen_at = 0.0
        self._runs: dict[str, dict[int, tuple[int, float]]] = {}
        self._usage = Usage()
        self._clock.after(start_seconds, self._start)

    @property
    def takes_jobs(self) -> bool:
        closed = self.marked or self._standing_by or self.stopping
        return self.held < self._deployment.slots and not closed

    def run(self, job: Job) -> None:
        running = self._deployment.queues.by_name[job.queue].running
        seconds = job.duration * self._deployment.conditions.slowdown(running)
        self._active_at = started_at = self._clock.now
        self.held, self._sum_of_starts = self.held + 1, self._sum_of_starts + started_at
        self._clock.after(seconds, lambda: self._end(job, started_at, seconds))

    def stop(self) -> None:
        self.stopping = True
        if not self.held:
            self._deployment.remove(self)

    def as_pod(self) -> Pod:
        return _pod(self.name, self.ready, self.stopping, self.lowest_cost)

    def as_worker(self) -> WorkerView:
        """Its jobs are counted as they are now, but its usage is that of its last heartbeat."""
        return WorkerView(
            slots=self._deployment.slots,
            protocol=PROTOCOL_VERSION,
            follows=True,
            job_timeout=self._deployment.pool.settings.job_timeout,
            queues=self._deployment.pool.settings.queues,
            pod=self.name,
            state=WorkerState.STANDBY if self._standing_by else WorkerState.WORKING,
            seen_at=self._seen_at,
            active_at=self._active_at,
            live=True,
            held=self.held,
            usage=self._usage,
        )

    def _start(self) -> None:
        if not self.stopping:
            self.ready = True
            self._beat()
            self._deployment.on_change()

    def _beat(self) -> None:
        if self.stopping and not self.held:
            return
        self._seen_at, self._standing_by = self._clock.now, self.marked
        running = self.held * self._seen_at - self._sum_of_starts if self.held else 0.0
        self._usage = Usage(self._ended_seconds + running, running, dict(self._runs))
        self._deployment.queues.offer(self)
        self._clock.at(self._seen_at + _HEARTBEAT_SECONDS, self._beat, periodic=True)

    def _end(self, job: Job, started_at: float, seconds: float) -> None:
        self.held, self._sum_of_starts = self.held - 1, self._sum_of_starts - started_at
        self._active_at, self._ended_seconds = self._clock.now, self._ended_seconds + seconds
        buckets, bucket = self._runs.get(job.queue, {}), duration_bucket(seconds)
        runs, total = buckets.get(bucket, (0, 0.0))
        # Earlier heartbeats share the old buckets, so those must not change.
        self._runs[job.queue] = buckets | {bucket: (runs + 1, total + seconds)}
        self._deployment.queues.end(job)
        if self.stopping and not self.held:
            self._deployment.remove(self)
        else:
            self._deployment.queues.offer(self)


class Deployment:
    def __init__(self, clock: Clock, queues: Queues, pool: Pool, conditions: Conditions) -> None:
        self.clock, self.queues, self.pool, self.conditions = clock, queues, pool, conditions
        self.slots = pool.settings.processes * pool.settings.concurrency
        self.pods: dict[str, SimulatedPod] = {}
        self.replicas = self.starts = self.most_pods = 0
        self.on_change: Callable[[], None] = lambda: None
        self._removed_pod_seconds = 0.0
        self._ranks = random.Random(pool.name)

    @property
    def pod_seconds(self) -> float:
        """A pod is paid for from its creation until it has drained."""
        present = sum(self.clock.now - pod.created_at for pod in self.pods.values())
        return self._removed_pod_seconds + present

    def workload(self) -> Workload:
        pods = tuple(pod.as_pod() for pod in self.pods.values())
        return Workload(self.replicas, pods, REVISION, (REVISION,))

    def workers(self) -> dict[str, WorkerView]:
        return {name: pod.as_worker() for name, pod in self.pods.items() if pod.ready}

    def set_markers(self, marked: Collection[str]) -> dict[str, int]:
        for name, pod in self.pods.items():
            pod.marked = name in marked
        return {name: self.pods[name].held for name in marked}

    def set_deletion_costs(self, lowest: Mapping[str, bool]) -> None:
        for name, is_lowest in lowest.items():
            self.pods[name].lowest_cost = is_lowest
            self.on_change()

    def resize(self, replicas: int, *, ready_at_once: bool = False) -> None:
        for _ in range(replicas - self.replicas):
            start_seconds = 0 if ready_at_once else self.conditions.start_seconds()
            new = SimulatedPod(self, self._ranks.getrandbits(60), start_seconds)
            self.pods[new.name], self.starts = new, self.starts + 1
        active = [pod for pod in self.pods.values() if not pod.stopping]
        # The order in which a ReplicaSet stops pods.
        active.sort(key=lambda pod: (pod.ready, not pod.lowest_cost, -pod.created_at))
        for pod in active[: len(active) - replicas]:
            pod.stop()
        self.replicas, self.most_pods = replicas, max(self.most_pods, len(self.pods))
        self.on_change()

    def remove(self, pod: SimulatedPod) -> None:
        del self.pods[pod.name]
        self._removed_pod_seconds += self.clock.now - pod.created_at
        self.on_change()
