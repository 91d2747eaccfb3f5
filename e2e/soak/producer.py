"""Draws jobs, pushes them as PHP or Python would, and notes each in the facts."""

import itertools
import json
import random
import threading
import time

import qwp
from e2e.soak.facts import HARMFUL, MAIN, MAX_ATTEMPTS, STEADY, UNREADABLE, Batch, Job
from e2e.support.redis_pod import php_job

KEEP_RESULT = 5


class Producer:
    def __init__(self, redis, facts, seed):
        self.redis, self.facts = redis.client, facts
        self.client = qwp.Client(redis.url)
        self.random = random.Random(f"{seed} jobs")
        # A bare push cannot safely be sent twice, so hold this while Redis restarts.
        self.lock = threading.Lock()
        self.upgraded = False  # whether today's Python client may push
        self.features = False  # whether the workers are ready for batches, records and bad jobs
        self._harmful = itertools.cycle(HARMFUL)

    def close(self):
        self.client.close()

    def push_ordinary(self, count):
        """So many jobs for one queue and handler, all pushed in one way."""
        queue = self.random.choices((MAIN, STEADY), (65, 35))[0]
        name = self.random.choice(("work", "work_async"))
        delay = self.random.uniform(1, 8) if self.random.random() < 0.05 else 0
        ways = {
            self._push_bare: 5,
            self._push_many: 3 * self.upgraded,
            self._push_followed: self.features,
            self._push_batch: 2 * self.features,
        }
        [push] = self.random.choices(list(ways), ways.values())
        with self.lock:
            push([self._new(queue, name, **self._draw()) for _ in range(count)], delay)

    def push_slow(self, count, seconds):
        with self.lock:
            self._push_bare([self._new(MAIN, "work", seconds=seconds) for _ in range(count)])

    def push_bad(self):
        """The next kind of harmful job, and an entry that is no job. STEADY is spared them."""
        with self.lock:
            self._push_bare([self._new(MAIN, next(self._harmful))])
            job, _ = self._new(MAIN, UNREADABLE)
            self.redis.lpush(f"queue:{MAIN}:pending", f'{{"cut off after {job.n}')

    def push_victim(self):
        """To the front of the queue, and of a tenant that has no other job."""
        with self.lock:
            job, payload = self._new(MAIN, "victim", system_id="victim")
            self.redis.rpush(f"queue:{MAIN}:pending", as_php(job, payload))
        return job

    def backlog(self):
        """How many jobs have yet to end, by the queues' own counters."""
        endings = (
            (MAIN, "processed"),
            (MAIN, "failed"),
            (STEADY, "processed"),
            (STEADY, "exhausted"),
        )
        with self.lock:
            totals = self.redis.mget(f"queue:{queue}:metrics:{how}_total" for queue, how in endings)
            return len(self.facts.jobs) - sum(int(total or 0) for total in totals)

    def _draw(self):
        """Most jobs return at once. The old workers have few slots, so they get fewer slow ones."""
        slow = round(self.random.uniform(0.2, 2), 1)
        kinds = [
            ({}, 90),
            ({"seconds": 0.02}, 7 if self.features else 1),
            ({"seconds": slow}, 0.7 if self.features else 0.1),
            ({"fail_times": 1}, 1),
            ({"fail_times": MAX_ATTEMPTS}, 0.2),
        ]
        return self.random.choices(*zip(*kinds, strict=True))[0]

    def _new(self, queue, name, **fields):
        job = Job(len(self.facts.jobs), queue, name, fields.get("fail_times", 0))
        self.facts.jobs.append(job)
        return job, {"n": job.n, "system_id": self._tenant(job.n)} | fields

    def _tenant(self, n):
        """One large tenant and forty small ones. Some never return, and must leave no key."""
        chance = self.random.random()
        return "large" if chance < 0.1 else f"once-{n}" if chance < 0.12 else n % 40

    def _push_bare(self, drawn, delay=0):
        queue, entries = drawn[0][0].queue, list(itertools.starmap(as_php, drawn))
        if delay:
            self.redis.zadd(f"queue:{queue}:delayed", dict.fromkeys(entries, time.time() + delay))
        else:
            self.redis.lpush(f"queue:{queue}:pending", *entries)

    def _push_many(self, drawn, delay, **options):
        jobs, payloads = zip(*drawn, strict=True)
        arguments = jobs[0].queue, jobs[0].name, payloads, MAX_ATTEMPTS, delay
        for job, job_id in zip(jobs, self.client.push_many(*arguments, **options), strict=True):
            job.id = job_id

    def _push_followed(self, drawn, delay):
        self._push_many(drawn, delay, keep_result=KEEP_RESULT)

    def _push_batch(self, drawn, delay):
        jobs, payloads = zip(*drawn, strict=True)
        then, payload = self._new(self.random.choice((MAIN, STEADY)), "then")
        batch_id = self.client.push_batch(
            *(jobs[0].queue, jobs[0].name, payloads, MAX_ATTEMPTS, delay),
            then=(then.queue, then.name, payload),
            keep_result=KEEP_RESULT,
        )
        then.id = f"{batch_id}-then"
        for index, job in enumerate(jobs):
            job.id = f"{batch_id}-{index}"
        self.facts.batches.append(Batch([job.n for job in jobs], then.n))


def as_php(job, payload):
    job.id = f"php-{job.n}"
    return json.dumps(php_job(job.queue, job.name, payload, MAX_ATTEMPTS) | {"id": job.id})
