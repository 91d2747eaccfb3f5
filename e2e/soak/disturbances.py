"""What the soak does to the cluster. Each fault is noted in the facts, with its times."""

import random
import time
from contextlib import contextmanager

from e2e.soak.facts import MAIN, Kill, Outage
from e2e.soak.pools import PATIENCE
from e2e.support.cluster import until
from e2e.support.pools import working


class Disturbances:
    def __init__(self, pools, operator, producer, journal, seed):
        self.pools, self.operator, self.producer, self.journal = pools, operator, producer, journal
        self.ns, self.facts = pools.ns, journal.facts
        self.random = random.Random(f"{seed} faults")

    def roll_out(self):
        self._switch_version()
        self.pools.wait_for_rollouts()

    def roll_out_and_back(self):
        self._switch_version()
        time.sleep(self.random.uniform(1, 5))
        self.roll_out()

    def resize(self):
        """Pin the pool large and then small, so that busy pods must go."""
        self.pools.change(pinned=3)
        until(lambda: len(working(self.ns, MAIN)) >= 3, "three pods", PATIENCE)
        self.pools.change(pinned=1)
        until(lambda: self.ns.replicas(MAIN) == 1, "a shrink", PATIENCE)
        self.pools.change(pinned=None)

    def surge(self):
        """More slow jobs than one pod can start in time. The next step meets the pool growing."""
        self.producer.push_slow(300, seconds=3)

    def kill_executor(self):
        with self._killing("a killed executor", whole_pod=False) as process:
            # A bad job may have brought it down first.
            kill = f"kill -KILL {process.pid}"
            self.ns.kubectl("exec", process.pod, "--", "sh", "-c", kill, check=False)

    def kill_pod(self):
        with self._killing("a killed pod") as process:
            self.ns.cluster.kill(self.ns.get("pods", process.pod))

    def evict_pod(self):
        """Delete a pod with too little time to drain."""
        with self._killing("an evicted pod") as process:
            self.ns.kubectl("delete", "pod", process.pod, "--grace-period=1")

    def kill_operator(self):
        """In the middle of a rollout."""
        self._switch_version()
        self.operator.kill_leader()
        self.pools.wait_for_rollouts()

    def restart_redis(self):
        """A clean shutdown, which writes out the AOF. A crash may lose acknowledged writes."""
        with self.producer.lock, self._outage():
            self.ns.redis.restart()

    def cut_redis(self):
        with self._outage():
            self.ns.redis.cut()
            time.sleep(self.random.uniform(2, 20))  # sometimes longer than a lease, sometimes not
            self.ns.redis.mend()

    def _switch_version(self):
        images = self.pools.images
        first, second = self.ns.image("v1"), self.ns.image("v2")
        self.pools.change(images=images | {MAIN: second if images[MAIN] == first else first})

    @contextmanager
    def _killing(self, cause, whole_pod=True):
        """Yield a process that is sure to be running a job, and note its kill."""
        victim = self.producer.push_victim()

        def runs():
            self.journal.read()
            return self.facts.runs.get(victim.n)

        process = until(runs, "the victim to start", PATIENCE)[-1].process
        began, pid = self.journal.now(), None if whole_pod else process.pid
        yield process
        self.facts.kills.append(Kill(cause, process.pod, pid, began, self.journal.now()))
        self.journal.release(victim)

    @contextmanager
    def _outage(self):
        began = self.journal.now()
        yield
        self.ns.redis.wait_for_service()
        self.facts.outages.append(Outage(began, self.journal.now()))
