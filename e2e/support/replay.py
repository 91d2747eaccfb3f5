"""Replays a trace on a real pool, and records what the simulator would have figures for."""

import json
import threading
import time
from dataclasses import dataclass

from e2e.support.cluster import until
from e2e.support.redis_pod import php_job


@dataclass
class PodLife:
    created: float
    stopped: float | None = None
    gone: float | None = None


class ClusterReplay:
    """Use it as a context, in which the pool's pods are watched. The queue has the pool's name."""

    def __init__(self, ns, pool):
        self.ns, self.pool = ns, pool
        self.pods, self.pushed = {}, {}
        self._done = threading.Event()
        self._watcher = threading.Thread(target=self._watch)

    def __enter__(self):
        self._watcher.start()
        return self

    def __exit__(self, *error):
        self._done.set()
        self._watcher.join()

    def push(self, jobs, stop=lambda: False):
        """Each job at its time, with a bare LPUSH."""
        began, left = time.time(), sorted(jobs, reverse=True)
        while left and not stop():
            time.sleep(max(began + left[-1][0] - time.time(), 0))
            now, due = time.time(), []
            while left and left[-1][0] <= now - began:
                due.append(php_job(self.pool, payload={"seconds": left.pop()[1]}))
            if due:
                self.ns.redis.client.lpush(f"queue:{self.pool}:pending", *map(json.dumps, due))
                self.pushed |= {job["id"]: now for job in due}

    def wait_until_done(self):
        key = f"queue:{self.pool}:metrics:processed_total"
        until(
            lambda: int(self.ns.redis.client.get(key) or 0) >= len(self.pushed),
            "the jobs to end",
            timeout=300,
        )

    @property
    def present(self):
        return sum(life.gone is None for life in list(self.pods.values()))

    @property
    def pod_seconds(self):
        """Each from when it was first listed until it no longer was."""
        return sum(life.gone - life.created for life in self.pods.values())

    def waits(self):
        return [run["at"] - self.pushed[run["id"]] for run in self._runs("start")]

    def start_seconds(self):
        """From a pod's creation to its first job. A pod is added only while jobs are waiting."""
        first = {run["pod"]: run["at"] for run in reversed(self._runs("start"))}
        return [at - self.pods[name].created for name, at in first.items()]

    def stop_seconds(self):
        return [life.gone - (life.stopped or life.gone) for life in self.pods.values()]

    def repeats(self):
        return len(self._runs("start")) - len(self.pushed)

    def busy_pods_stopped(self):
        stopped = {name: life.stopped for name, life in self.pods.items() if life.stopped}
        finished = self._runs("finish")
        return {run["pod"] for run in finished if run["at"] > stopped.get(run["pod"], run["at"])}

    def _runs(self, event):
        return [run for run in self.ns.redis.runs(event) if run["id"] in self.pushed]

    def _watch(self):
        while not self._done.wait(0.2):
            listed = {pod["metadata"]["name"]: pod["metadata"] for pod in self.ns.pods(self.pool)}
            now = time.time()
            for name, metadata in listed.items():
                life = self.pods.setdefault(name, PodLife(now))
                if "deletionTimestamp" in metadata:
                    life.stopped = life.stopped or now
            for name in self.pods.keys() - listed.keys():
                self.pods[name].gone = self.pods[name].gone or now
