"""One phase of the soak: waves of jobs on one pool, each met by a disturbance."""

import json
import math
import random
import time
from collections import Counter
from contextlib import contextmanager

from e2e.soak.audit import Kill, audit, is_doomed, runs_asked_for
from e2e.support.cluster import until
from e2e.support.redis_pod import php_job

CALM = ("roll_out", "shrink", "roll_out_and_back")
FAULTS = ("kill_executor", "kill_pod", "evict_pod", "kill_operator", "restart_redis", "cut_redis")
MOST_PODS = 4
PATIENCE = 240


class Phase:
    def __init__(self, ns, operator, name, seed):
        self.ns, self.operator, self.name = ns, operator, name
        self.redis = ns.redis
        self.random = random.Random(f"{seed} {name}")
        self.jobs, self.kills, self.version = [], [], "v1"

    def run(self, disturbances, jobs):
        """Push at least this many jobs, and return the figures. `check` gives the verdict."""
        started = time.monotonic()
        self.ns.image("v2")
        self.apply()
        self.ns.wait_idle(self.name)
        for disturbance in self.random.sample(disturbances, len(disturbances)):
            since = self.recorded()
            self.push_wave(math.ceil(jobs / len(disturbances)))
            self.await_start(since)
            time.sleep(self.random.uniform(0, 3))
            print(f"{time.monotonic() - started:4.0f} s  {len(self.jobs):6} jobs  {disturbance}")
            getattr(self, disturbance)()
        until(self.is_drained, "the queue to drain", PATIENCE)
        self.ns.wait_idle(self.name)
        return self.figures() | {
            "seconds": round(time.monotonic() - started),
            "disturbances": dict(Counter(disturbances)),
        }

    def apply(self):
        self.ns.apply_pool(
            self.name,
            image=self.ns.image(self.version),
            worker={"concurrency": 16, "jobTimeoutSeconds": 120, "logLevel": "warning"},
            scaling={"maxReplicas": MOST_PODS, "targetPendingPerReplica": 100},
        )

    def push_wave(self, count):
        """Mostly quick jobs; 1% slow, 2% failing at first, 0.5% for good, and 5% delayed."""
        jobs = [self.draw_job() for _ in range(count)]
        for position in (0, count // 2, count - 1):  # these outlast a shrink or a rollout step
            jobs[position] = php_job(self.name, payload={"seconds": 8}, max_attempts=10)
        now = self.now()
        with self.redis.client.pipeline(transaction=False) as pipeline:
            for job in jobs:
                if self.random.random() < 0.05:
                    due = now + self.random.uniform(1, 8)
                    pipeline.zadd(self.key("delayed"), {json.dumps(job): due})
                else:
                    pipeline.lpush(self.key("pending"), json.dumps(job))
            pipeline.execute()
        self.jobs += jobs

    def draw_job(self):
        payload, max_attempts = self.random.choices(
            [
                ({}, 10),
                ({"seconds": round(self.random.uniform(0.2, 3), 1)}, 10),
                ({"fail_times": self.random.randint(1, 2)}, 10),
                ({"fail_times": 3}, 3),
            ],
            weights=[96.5, 1, 2, 0.5],
        )[0]
        return php_job(self.name, payload=payload, max_attempts=max_attempts)

    def roll_out(self):
        self.switch_version()
        self.await_rollout()

    def roll_out_and_back(self):
        self.switch_version()
        time.sleep(self.random.uniform(1, 5))
        self.roll_out()

    def shrink(self):
        """Wait until the pool starts to shrink, so that the next wave meets it doing so."""
        until(lambda: self.ns.replicas(self.name) < MOST_PODS, "a shrink", PATIENCE)

    def kill_executor(self):
        with self.killing(whole_pod=False) as run:
            kill = f"kill -KILL {run['pid']}"
            self.ns.kubectl("exec", run["pod"], "--", "sh", "-c", kill)

    def kill_pod(self):
        with self.killing() as run:
            self.ns.cluster.kill(self.ns.get("pods", run["pod"]))

    def evict_pod(self):
        """Delete a pod with too little time to drain."""
        with self.killing() as run:
            self.ns.kubectl("delete", "pod", run["pod"], "--grace-period=1")

    def kill_operator(self):
        self.switch_version()
        self.operator.kill_leader()

    def restart_redis(self):
        self.redis.restart()

    def cut_redis(self):
        self.redis.cut()
        time.sleep(self.random.uniform(2, 20))  # on both sides of the lease
        self.redis.mend()

    def switch_version(self):
        self.version = {"v1": "v2", "v2": "v1"}[self.version]
        self.apply()

    def await_rollout(self):
        def done():
            pool = self.ns.get("queueworkerpools", self.name)
            seen = pool["status"]["observedGeneration"] == pool["metadata"]["generation"]
            return seen and self.ns.condition(self.name, "Progressing")["reason"] == "UpToDate"

        until(done, "the rollout to end", PATIENCE)

    @contextmanager
    def killing(self, whole_pod=True):
        """Yield a run that is sure to be under way, and note the kill of its process."""
        victim = php_job(self.name, payload={"seconds": 10}, max_attempts=10)
        since = self.recorded()
        self.redis.client.rpush(self.key("pending"), json.dumps(victim))  # the front of the queue
        self.jobs.append(victim)
        run = self.await_start(since, victim["id"])
        began = self.now()
        yield run
        self.kills.append(Kill(run["pod"], None if whole_pod else run["pid"], began, self.now()))

    def await_start(self, since, job_id=None):
        """The first run, of this job or of any, to start after that many records."""

        def started():
            nonlocal since
            entries = self.redis.client.lrange("e2e:runs", since, since + 9999)
            since += len(entries)
            runs = (run for run in map(json.loads, entries) if run["event"] == "start")
            return next((run for run in runs if job_id in (None, run["id"])), None)

        return until(started, "a job to start", PATIENCE)

    def recorded(self):
        return self.redis.client.llen("e2e:runs")

    def is_drained(self):
        return not self.redis.client.exists(*map(self.key, ("pending", "processing", "delayed")))

    def failed_ids(self):
        entries = self.redis.client.lrange(self.key("failed"), 0, -1)
        return [json.loads(entry)["id"] for entry in entries]

    def audited(self):
        starts, finishes = self.redis.runs("start"), self.redis.runs("finish")
        return audit(self.jobs, starts, finishes, set(self.failed_ids()), self.kills)

    def check(self):
        """Fail if a job was lost, was repeated with no kill to explain it, or was miscounted."""
        result = self.audited()
        assert not result.lost, f"{len(result.lost)} jobs were lost: {result.lost[:5]}"
        assert not result.unexplained, (
            f"{len(result.unexplained)} runs were repeated without a fault: "
            f"{result.unexplained[:5]}; the kills were {self.kills}"
        )
        doomed = sorted(job["id"] for job in self.jobs if is_doomed(job))
        assert sorted(self.failed_ids()) == doomed, "`failed` must hold each doomed job, once"
        processed = int(self.redis.client.get(self.key("metrics:processed_total")))
        assert processed == len(self.jobs) - len(doomed), f"{processed} successes were counted"

    def figures(self):
        starts, result = self.redis.runs("start"), self.audited()
        return {
            "jobs": len(self.jobs),
            "runs asked for": sum(map(runs_asked_for, self.jobs)),
            "runs": len(starts),
            "failed as asked": len(self.failed_ids()),
            "lost": len(result.lost),
            "repeats after a kill": result.explained,
            "other repeats": len(result.unexplained),
            "runs by version": dict(Counter(run["version"] for run in starts)),
            "pods": len({run["pod"] for run in starts}),
        }

    def key(self, suffix):
        return f"queue:{self.name}:{suffix}"

    def now(self):
        """The cluster's clock, which the records use."""
        seconds, microseconds = self.redis.client.time()
        return seconds + microseconds / 1e6
