"""Jobs that belong to tenants, and a worker's calls to Redis without its processes."""

import json
import os

import pytest

from qwp.config.settings import load
from qwp.protocol import WorkerInfo, WorkerState
from qwp.store import Store
from qwp.store.exchange import Settlement
from tests.support.harness import entry

FAIR = "--fair-by=system_id"


def job_of(tenant, job_id, job="ok", **fields):
    return entry(job_id, job, payload={"system_id": tenant}, **fields)


def jobs_of(tenant, count, job="ok", **fields):
    """Their ids are the tenant and a number, as `a0`."""
    return [job_of(tenant, f"{tenant}{number}", job, **fields) for number in range(count)]


def tenant_keys(redis):
    """Whatever --fair-by has left in Redis, a queue's counters included."""
    patterns = "qwp:tenant*", "qwp:turns:*", "qwp:limited:*", "qwp:sorted*"
    keys = [key for pattern in patterns for key in redis.keys(pattern)]
    fields = [field for key in redis.keys("qwp:tally:*") for field in redis.hkeys(key)]
    return keys + [field for field in fields if field in (b"tenancy", b"sorted")]


class Consumer:
    """A live worker with one executor, whose every call the test makes."""

    def __init__(self, url, **settings):
        given = {"redis_url": url, "queues": ["q"], "fair_by": "system_id", "lease": 3600}
        self.settings = load(given | settings, environ={})
        self.store, self.id = Store(self.settings), os.urandom(6).hex()
        self.beat()
        self.exchange = self.store.exchange(self.id, 1)
        self.held = {}  # a job's id -> its queue, token and bytes
        self.reply, self.followed = None, set()

    def beat(self, state=WorkerState.WORKING):
        forwarding = {"forward_unknown_to": self.settings.forward_unknown_to}
        info = WorkerInfo(fair_by=self.settings.fair_by, settings=forwarding)
        return self.store.workers.beat(self.id, info, state, [1])

    def take(self, count):
        """The ids of the jobs that it has reserved."""
        self.reply, jobs = self.exchange.call([], count, polling=True)
        self.followed |= self.reply.followed
        ids = [json.loads(job)["id"] for job in jobs]
        for job_id, place, job in zip(ids, self.reply.places(), jobs, strict=True):
            self.held[job_id] = *place, job
        return ids

    def settle(self, *ids, action="done"):
        settlements = []
        for job_id in ids:
            queue, token, job = self.held.pop(job_id)
            body = job.decode() if action in ("retry", "fail") else ""
            report = token in self.followed and [job_id]
            settlements.append(Settlement(queue, token, action, body, report=report))
        self.reply, _ = self.exchange.call(settlements, 0)

    def sort(self):
        """Do the keeper's work, until nothing is left to sort."""
        while self.store.tenants.sort(self.settings.queues).unfinished:
            pass
        self.store.tenants.keep_up(self.settings.queues)


@pytest.fixture
def consumer(redis_server):
    """Makes Consumers, with these settings."""
    made = []

    def make(**settings):
        made.append(Consumer(redis_server.url, **settings))
        return made[-1]

    yield make
    for each in made:
        each.store.close()


@pytest.fixture
def lpush(redis_server):
    """Push as PHP does."""

    def push(*jobs, queue="q"):
        redis_server.client.lpush(f"queue:{queue}:pending", *jobs)

    return push
