"""Random steps and random deaths. QWP_SEEDS=20 tries twenty times as many."""

import json
import os
import random
from collections import Counter, defaultdict

import pytest

from qwp.protocol import OwnerToken
from qwp.store.exchange import Settlement
from qwp.store.tally import Tally
from tests.support.harness import SHORT_LEASE
from tests.support.tenants import FAIR, job_of, tenant_keys
from tests.support.wait import wait_until

SEEDS = int(os.environ.get("QWP_SEEDS", 1))
CONCURRENCY, RATE = 2, 30


def tenant_of(job):
    return str(json.loads(job)["payload"]["system_id"])


class World:
    """Three workers, whose calls, deaths and recoveries come in any order."""

    def __init__(self, chance, redis, store, consumer):
        self.chance, self.redis, self.store = chance, redis, store
        limits = {"tenant_concurrency": [f"q={CONCURRENCY}"], "tenant_rate_limit": [f"q={RATE}/s"]}
        self.new_worker = lambda: consumer(**limits)
        self.workers = [self.new_worker() for _ in range(3)]
        self.orphans, self.ended = [], []
        self.pushed, self.started, self.starts = (defaultdict(list) for _ in range(3))

    def push(self):
        tenant = self.chance.choice([768, "768", 5, "é:{x}", ""])
        for _ in range(self.chance.randint(1, 4)):
            job_id = f"{tenant}/{len(self.pushed[str(tenant)])}"
            self.redis.lpush("queue:q:pending", job_of(tenant, job_id))
            self.pushed[str(tenant)].append(job_id)

    def take(self):
        worker = self.chance.choice(self.workers)
        for job_id in worker.take(self.chance.randint(1, 5)):
            _, token, job = worker.held[job_id]
            self.starts[tenant_of(job)].append(OwnerToken.parse(token).reserved_at_ms)
            if job_id not in self.started[tenant_of(job)]:
                self.started[tenant_of(job)].append(job_id)

    def settle(self):
        worker = self.chance.choice(self.workers)
        ids = self.chance.sample(sorted(worker.held), self.chance.randint(0, len(worker.held)))
        action = self.chance.choice(["done"] * 4 + ["fail", "retry", "release"])
        worker.settle(*ids, action=action)
        self.ended += ids if action in ("done", "fail") else []

    def kill(self):
        self.orphans += self.workers.pop(self.chance.randrange(3)).held.values()
        self.workers.append(self.new_worker())

    def recover(self):
        if not self.orphans:
            return
        queue, token, job = self.orphans.pop()
        if self.chance.random() < 0.5:
            self.store.workers.settle([Settlement(queue, token, "release")])
        else:  # as the first release does, which knows of no slot
            self.redis.rpush("queue:q:pending", job)
            self.redis.lrem("queue:q:processing", 1, job)
            self.redis.hdel("qwp:owners:q", token)

    def merge(self):
        list(self.store.tenants.merge("q", Tally()))

    def keep_up(self):
        self.chance.choice(self.workers).sort()
        for tenant in self.store.tenants.states("q", self.rules) if self.rules else ():
            assert tenant.at_concurrency == (tenant.running == CONCURRENCY)

    @property
    def rules(self):
        return self.store.tenants.rules("q")

    @property
    def unfinished(self):
        return sum(map(len, self.pushed.values())) - len(self.ended)

    def step(self, **weights):
        getattr(self, self.chance.choices(list(weights), list(weights.values()))[0])()
        running = Counter(map(tenant_of, self.redis.hvals("qwp:owners:q")))
        assert max(running.values(), default=0) <= CONCURRENCY
        view = self.store.snapshot(["q"]).queues["q"]
        assert view.pending + view.processing == self.unfinished


@pytest.mark.parametrize("seed", range(4 * SEEDS))
def test_any_order_of_steps_keeps_the_limits_the_jobs_and_their_order(
    redis_server, store, consumer, seed
):
    world = World(random.Random(seed), redis_server.client, store, consumer)
    working = {"take": 10, "settle": 10, "recover": 4, "keep_up": 2}

    for _ in range(600):
        world.step(push=2, kill=1, merge=0.5, **working)

    def drained():
        for _ in range(50):
            world.step(**working)
        return not world.unfinished

    wait_until(drained, what="every job to end")
    assert len(set(world.ended)) == len(world.ended)
    assert world.started == world.pushed
    for starts in world.starts.values():
        assert all(late - early >= 1000 for early, late in zip(starts, starts[RATE:], strict=False))
    world.keep_up()
    assert [key for key in tenant_keys(redis_server.client) if b"-rate:" not in key] == []


# The kernel frees a lock when its process dies, so the locks show what truly runs at once.
LOCKING_HANDLERS = f"""
import fcntl, os, time, qwp

def note(file, job):
    with open(file, "a") as notes:
        notes.write(job.id + "\\n")

@qwp.handler("work")
def work(payload, job):
    for slot in range({CONCURRENCY}):
        with open(f"slot-{{job.system_id}}-{{slot}}", "w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            if job.id.endswith("-crash") and not os.path.exists(job.id):
                note(job.id, job)
                os._exit(1)
            time.sleep(0.03)
            return note("done", job)
    note("over the limit", job)
"""


@pytest.mark.parametrize("seed", range(SEEDS))
def test_killed_workers_exceed_no_limit_lose_no_job_and_leave_no_slot(
    harness, start_worker, lpush, tmp_path, seed
):
    chance = random.Random(seed)
    flags = FAIR, f"--tenant-concurrency=q={CONCURRENCY}", f"--lease={SHORT_LEASE}"
    ids = [f"{n}-crash" if n % 100 == 50 else str(n) for n in range(300)]
    tenants = 1, "1", 2, 3, 4, 5, 6, 7
    lpush(*(job_of(chance.choice(tenants), each, "work", max_attempts=9) for each in ids))

    def start():
        return start_worker("--queues=q", "--concurrency=6", *flags, handlers=LOCKING_HANDLERS)

    workers = [start() for _ in range(3)]
    for moment in sorted(chance.sample(range(10, 250), 3)):
        wait_until(lambda: harness.view().processed_total >= moment)  # noqa: B023
        workers.pop(chance.randrange(3)).kill()
        workers.append(start())

    assert harness.wait_for_endings(len(ids)) == {}
    assert not (tmp_path / "over the limit").exists()
    assert set((tmp_path / "done").read_text().split()) == set(ids)
    wait_until(lambda: not tenant_keys(harness.redis), what="no slot to be left")
