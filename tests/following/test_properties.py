"""Random steps against a model of the records. QWP_SEEDS=20 tries twenty times as many."""

import json
import os
import random
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field

import pytest

import qwp
from qwp import batches, retry
from qwp import job as jobs
from qwp.admin.waiting import walk_pending
from qwp.config.settings import load
from qwp.runtime import results
from qwp.store import Store
from qwp.store.connection import RedisConnection
from qwp.store.exchange import Held, Settlement
from qwp.store.failed import Move
from qwp.store.tally import Tally
from tests.support.records import make_audit_due, record_keys
from tests.support.tenants import job_of
from tests.support.wait import wait_until

SEEDS = int(os.environ.get("QWP_SEEDS", 1))
QUEUES, KEEP, LATER = ["q", "r"], 600, 3600
UNDER_WAY = "pending", "running"
COUNTS = "succeeded", "failed", "cancelled", "unknown"
WORKERS = {
    "plain": {"fair_by": ""},
    "rate limit": {"fair_by": "", "rate_limit": ["q=60/s"], "push_side": "right"},
    "turns": {},
    "tenants' limits": {"tenant_concurrency": ["q=2"], "tenant_rate_limit": ["q=30/s"]},
}


@dataclass
class Batch:
    id: str
    total: int
    then_queue: str
    pushed: int = 0
    counts: Counter = field(default_factory=Counter)
    cancelled: bool = False
    silent: bool = False  # its producer has been silent so long that an audit may give it up
    ending: str | None = None


@dataclass
class Job:
    id: str
    queue: str
    state: str | None  # of its record
    asks: bool = True  # for a record
    place: str | None = "waiting"  # or "processing", "failed", "exhausted"; None once it has left
    batch: Batch | None = None
    told: str | None = None  # what its cancel answered
    message: str = ""
    unique_key: str | None = None  # until it first starts

    @property
    def is_cancelled(self):
        return bool(self.told or (self.batch and self.batch.cancelled))


class Model:
    """What the records should say. It knows nothing of Redis."""

    def __init__(self):
        self.jobs, self.batches, self.cancelled_total = {}, {}, 0

    def add(self, job):
        self.jobs[job.id] = job

    def at(self, *places):
        return [job for job in self.jobs.values() if job.place in places]

    def end(self, job, state):
        if job.state in UNDER_WAY:
            job.state = state
            self.count(job.batch, state, 1)

    def count(self, batch, state, members):
        if not batch or batch.ending:
            return
        batch.counts[state] += members
        if batch.counts.total() < batch.total:
            return
        if batch.counts["succeeded"] == batch.total:
            batch.ending = "succeeded"
        elif not batch.cancelled and batch.counts["failed"] + batch.counts["unknown"]:
            batch.ending = "failed"
        else:
            batch.ending = "cancelled"
        self.add(Job(f"{batch.id}-then", batch.then_queue, "pending"))

    def start(self, job, by_default):
        assert job.place and job.state in ("pending", None) and not job.is_cancelled
        job.place, job.unique_key, job.asks = "processing", None, job.asks or by_default
        job.state = "running" if job.asks else None

    def drop(self, job):
        job.place, self.cancelled_total = None, self.cancelled_total + 1
        self.end(job, "cancelled")

    def settle(self, job, action, target):
        if action == "done":
            job.place = None
            self.end(job, "succeeded")
        elif job.is_cancelled:
            self.drop(job)
        elif action == "fail":
            job.place = "failed"
            self.end(job, "failed")
        else:  # a suspect waits too, though in `processing`
            job.place = "processing" if action == "isolate" else "waiting"
            job.state, job.queue = job.state and "pending", target

    def retry(self, job):
        if job.asks:
            self.count(job.batch, job.state, -1)
            job.state, job.message = "pending", ""
        job.place = "waiting"

    def cancel(self, job):
        if job.state not in UNDER_WAY:
            return (job.state == "cancelled" and job.told) or (job.state and "too_late")
        job.told = "waiting" if job.state == "pending" else "running"
        if job.told == "waiting":
            self.end(job, "cancelled")
        return job.told


class World:
    """Producers, three workers, people and audits, whose calls come in any order."""

    def __init__(self, chance, redis, client, store, trimmer, new_worker):
        self.chance, self.redis, self.client, self.store = chance, redis, client, store
        self.trimmer, self.new_worker, self.model = trimmer, new_worker, Model()
        self.workers = [new_worker(keep_result=keep) for keep in (0, 0, KEEP)]
        self.orphans, self.old_tokens, self.producers, self.audits = [], [], [], {}
        self.names = map(str, range(10**6))

    def pick(self, among):
        return self.chance.choice(list(among) or [None])

    def some(self, among):
        return [each for each in among if self.chance.random() < 0.5]

    def payload(self):
        return {"system_id": self.pick([1, 2, 3])}

    def delay(self):
        return self.pick([0, 0, 0, LATER])

    def push(self):
        keep, key = self.pick([KEEP, KEEP, None]), self.pick([None, None, "a", "b"])
        arguments = "q", "ok", self.payload(), 10**5, self.delay()
        twins = [job for job in self.model.at("waiting") if key and job.unique_key == key]
        job_id = self.client.push(*arguments, unique_key=key, keep_result=keep)
        if twin := next((job for job in twins if not job.is_cancelled), None):
            assert job_id == twin.id
        else:
            assert job_id not in self.model.jobs
            self.model.add(Job(job_id, "q", keep and "pending", bool(keep), unique_key=key))

    def push_as_php(self):
        job = Job(next(self.names), "q", None)
        data = job_of(1, job.id, max_attempts=10**5, keep_result=self.pick([KEEP, str(KEEP)]))
        (self.redis.lpush if self.pushes_left else self.redis.rpush)("queue:q:pending", data)
        self.model.add(job)

    def push_batch(self):
        payloads = [self.payload() for _ in range(self.chance.randint(0, 5))]
        then = self.pick(QUEUES), "finish", self.payload()
        written = batches.new("q", "ok", payloads, 10**5, then, None, KEEP)
        self.model.batches[written.id] = batch = Batch(written.id, len(payloads), then[0])
        self.push_part(batch, written, 0)

    def push_more(self):
        if self.producers:
            self.push_part(*self.producers.pop(self.chance.randrange(len(self.producers))))

    def push_part(self, batch, written, first):
        part, then = written.members[first : first + 3], None if first else written.then_body
        records = written.records_from(first)
        given_up = self.store.pushes.send("q", part, self.delay(), None, records, then)
        assert bool(given_up) == (batch.pushed != first)
        if given_up:
            return
        batch.pushed, batch.silent = first + len(part), False
        for number in range(first, batch.pushed):
            self.model.add(Job(f"{batch.id}-{number}", "q", "pending", batch=batch))
        self.model.count(batch, "succeeded", 0)  # an empty one has ended
        if batch.pushed < batch.total:
            self.producers.append((batch, written, batch.pushed))

    def take(self):
        worker = self.pick(self.workers)
        ids, unreceived = worker.take(self.chance.randint(1, 4)), []
        known = {token for _, token, _ in worker.held.values()}
        for held in worker.reply.held:
            if held.token not in known:  # reserved by a call whose reply was lost
                [data] = self.store.workers.read([held])
                unreceived.append(json.loads(data)["id"])
                worker.held[unreceived[-1]] = *held, data
        places = self.places()
        for job in self.model.at("waiting"):
            if job.is_cancelled and job.id not in places:
                self.model.drop(job)
        for job_id in ids + unreceived:
            self.model.start(job := self.model.jobs[job_id], worker.settings.keep_result > 0)
            assert job_id in unreceived or (worker.held[job_id][1] in worker.followed) == job.asks
        if unreceived:
            settlements = [self.judge(*worker.held.pop(each), "unreserve") for each in unreceived]
            worker.exchange.call(settlements, 0)

    def judge(self, queue, token, data, way):
        """The settlement that a worker would send, which the model is told of."""
        decoded = jobs.decode(data, queue)
        job, settlement = self.model.jobs[decoded.id], Settlement(queue, token, way)
        if way in ("retry", "fail"):
            verdict = retry.spend_attempt(decoded, "boom", self.delay(), 0, permanent=way == "fail")
            settlement = results.from_verdict(token, decoded, verdict).settlement
        elif way == "defer":
            verdict = retry.after_error(decoded, qwp.Retry(after=self.delay()), 0, 0)
            settlement = results.from_verdict(token, decoded, verdict).settlement
        elif way == "forward":
            settlement = results.forwarded(token, decoded, "r" if queue == "q" else "q").settlement
        elif way == "done" and job.state:
            settlement.report = [job.id, "result", json.dumps(job.id)]
        self.model.settle(job, settlement.action, settlement.target or queue)
        self.old_tokens.append((queue, token, job.id))
        return settlement

    def settle(self):
        worker, settlements = self.pick(self.workers), []
        for job_id in self.some(worker.held):
            ways = [*["done"] * 4, "fail", "fail", "retry", "defer", "release", "unreserve"]
            ways += ["forward", *["cancel"] * 4 * self.model.jobs[job_id].is_cancelled]
            settlements.append(self.judge(*worker.held.pop(job_id), self.pick(ways)))
        reply, _ = worker.exchange.call(settlements, 0)
        assert not (reply.stuck or reply.refused)

    def isolate(self):
        """The suspect waits among the orphans, since its supervisor may put it back too."""
        worker = self.pick(self.workers)
        if worker.held:
            queue, token, data = worker.held.pop(self.pick(worker.held))
            worker.exchange.call([self.judge(queue, token, data, "isolate")], 0)
            if suspect := self.reservation_of(worker, data):  # unless it was cancelled
                self.orphans.append((*suspect, data))

    def run_alone(self):
        worker = self.pick(self.workers)
        ours = [each for each in self.orphans if Held(*each[:2]).owner.worker == worker.id]
        if not ours or worker.exchange.take_suspect(Held(*ours[0][:2]))[0].wait:
            return
        self.orphans.remove(ours[0])
        job = self.model.jobs[id_of(data := ours[0][2])]
        if held := self.reservation_of(worker, data):  # also if the reply was lost
            worker.held[job.id] = *held, data
            self.model.start(job, worker.settings.keep_result > 0)
        else:
            assert job.is_cancelled
            self.model.drop(job)

    def reservation_of(self, worker, data):
        held = worker.store.workers.held(worker.id, [1])
        return next((each for each in held if self.store.workers.read([each]) == [data]), None)

    def kill(self):
        dead = self.workers.pop(self.chance.randrange(3))
        self.orphans += dead.held.values()
        self.workers.append(self.new_worker(keep_result=dead.settings.keep_result))

    def recover(self):
        if self.orphans:
            queue, token, data = self.orphans.pop(0)
            has_run = Held(queue, token).owner.executor > 0
            way = self.pick(["release", "retry", "fail"]) if has_run else "release"
            settlement = self.judge(queue, token, data, way)
            assert not self.pick(self.workers).store.workers.settle([settlement]).stuck

    def report(self):
        worker = self.pick(self.workers)
        if (job := self.model.jobs.get(self.pick(worker.held))) and job.state:
            token, job.message = worker.held[job.id][1], next(self.names)
            told = self.store.records.report({token: [job.id, "message", job.message]})
            assert told == [token] * job.is_cancelled

    def thaw(self):
        """A worker that was frozen speaks of a run that is long over."""
        if old := self.pick(self.old_tokens[-10:]):
            queue, token, job_id = old
            report = [job_id, "message", "stale"]
            self.store.records.report({token: report})
            late = Settlement(queue, token, self.pick(["done", "cancel"]), report=report)
            self.store.exchange("thawed", 1).call([late], 0)

    def cancel(self):
        if job := self.pick(self.model.jobs.values()):
            assert self.client.cancel(job.id) == (self.model.cancel(job) or "unknown")

    def cancel_batch(self):
        if not (batch := self.pick(b for b in self.model.batches.values() if not b.ending)):
            return
        was_cancelled, batch.cancelled = batch.cancelled, True
        members = (self.model.jobs.get(f"{batch.id}-{n}") for n in range(batch.total))
        answers = [self.model.cancel(job) for job in members if job and job.state in UNDER_WAY]
        answer = self.client.cancel(batch.id)
        assert answer == ("running" if "running" in answers else "waiting") or was_cancelled

    def delete(self):
        queue, chosen = self.pick(QUEUES), self.pick(self.model.at("waiting"))
        pending, delayed = walk_pending(self.store, queue), self.store.walk(queue, "delayed")
        waiting, deleted = self.store.waiting, []
        for walk in (pending, delayed) if chosen else ():
            for page in walk:
                if not (found := [entry for entry in page if id_of(entry.data) == chosen.id]):
                    continue
                if walk is pending:
                    deleted += waiting.delete_pending(queue, walk, found, Tally())
                else:
                    deleted += waiting.move_delayed(queue, "delete", walk, found, Tally())
        if any(deleted):
            chosen.place = None
            self.model.end(chosen, "cancelled")

    def trim(self):
        self.trimmer.queues.trim(self.pick(QUEUES), 1)
        places = self.places()
        while gone := [
            job for job in self.model.at("waiting", "failed", "exhausted") if job.id not in places
        ]:
            for job in gone:
                job.place = None
                self.model.end(job, "failed")

    def promote(self):
        for queue in QUEUES:
            key = f"queue:{queue}:delayed"
            if due := self.some(self.redis.zrange(key, 0, -1)):
                self.redis.zadd(key, dict.fromkeys(due, 1))
        self.store.queues.promote(QUEUES)

    def move_failed(self):
        queue, kind = self.pick(QUEUES), self.pick(["failed", "failed", "exhausted"])
        moves = []
        for entry in self.some(self.store.failed.pages(queue, kind).read(0, 10)):
            job = self.model.jobs[id_of(entry.data)]
            by_hand = Move("retry", retry.reset_attempts(entry.data))
            requeue = Move("retry", *retry.requeued(entry.data, LATER, 10**5))
            move = self.pick([by_hand, by_hand, requeue, Move("exhaust"), Move("delete")])
            moves.append((entry, move))
            if move.action == "retry":
                self.model.retry(job)
            else:
                job.place = "exhausted" if move.action == "exhaust" else None
        assert self.store.failed.move_failed(queue, kind, moves) == len(moves)

    def take_as_php(self):
        if data := (self.redis.rpop if self.pushes_left else self.redis.lpop)("queue:q:pending"):
            self.model.jobs[id_of(data)].place = None

    def sort(self):
        if (worker := self.pick(self.workers)).settings.fair_by:
            worker.sort()

    def merge(self):
        list(self.store.tenants.merge(self.pick(QUEUES), Tally()))

    def audit(self):
        """One call of an audit that has begun with every record due."""
        queue = self.pick(QUEUES)
        if queue not in self.audits:
            if not self.redis.exists(f"qwp:open:{queue}"):
                return
            make_audit_due(self.redis, queue)
            self.audits[queue] = self.store.audit(queue)
            for batch in self.model.batches.values() if queue == "q" else ():
                batch.silent = True
        if next(self.audits[queue], "over"):
            del self.audits[queue]

    def expire(self):
        """Records with a TTL reach it. The model forgets what can never change again."""
        for job in self.some(self.model.at(None, "failed", "exhausted")):
            if job.state is None or self.redis.ttl(f"qwp:job:{job.id}") > 0:
                self.redis.delete(f"qwp:job:{job.id}")
                job.state, job.batch, job.told, job.message = None, None, None, ""
                if job.place is None:
                    del self.model.jobs[job.id]

    @property
    def pushes_left(self):
        return self.workers[0].settings.push_side == "left"

    def places(self):
        """A job's id -> its queue, its place and its fields. No job may be in two places."""
        kinds = "pending", "delayed", "processing", "failed", "exhausted"
        keys = {f"queue:{queue}:{kind}": kind for queue in QUEUES for kind in kinds}
        keys |= dict.fromkeys(self.redis.keys("qwp:tenant:*"), "pending")
        with self.redis.pipeline() as pipeline:
            for key, kind in keys.items():
                (pipeline.zrange if kind == "delayed" else pipeline.lrange)(key, 0, -1)
            lists = pipeline.execute()
        places = {}
        for kind, entries in zip(keys.values(), lists, strict=True):
            for fields in (json.loads(entry) for entry in entries if entry.startswith(b"{")):
                assert fields["id"] not in places
                place = "waiting" if kind in ("pending", "delayed") else kind
                places[fields["id"]] = fields["queue"], place, fields
        return places

    def read(self):
        ids = [*self.model.jobs, *self.model.batches]
        return dict(zip(ids, self.store.records.read_many(ids), strict=True))

    def notice_what_was_given_up(self):
        """When that happens is left open. But only a job that has left may be given up."""
        self.read()  # in an empty queue, a read itself gives up on missing jobs
        records = self.read()
        for job in self.model.at(None):
            if job.state in UNDER_WAY and records[job.id].status.state == "unknown":
                self.model.end(job, "unknown")
        for batch in self.model.batches.values():
            if batch.pushed < batch.total and records[batch.id].status.error:
                assert batch.silent
                unpushed, batch.pushed = batch.total - batch.pushed, batch.total
                self.model.count(batch, "failed", unpushed)

    def check(self):
        if self.producers or any(job.state in UNDER_WAY for job in self.model.at(None)):
            self.notice_what_was_given_up()
        records, places = self.read(), self.places()
        expected = {job.id: (job.queue, job.place) for job in self.model.jobs.values() if job.place}
        assert {job_id: found[:2] for job_id, found in places.items()} == expected
        for job in self.model.jobs.values():
            check_job(job, records[job.id], job.place and places[job.id][2])
        for batch in list(self.model.batches.values()):
            check_batch(batch, records[batch.id], places.get(f"{batch.id}-then"))
            if batch.ending and f"{batch.id}-then" not in self.model.jobs:
                del self.model.batches[batch.id]

    def step(self, **weights):
        name = self.chance.choices(list(weights), list(weights.values()))[0]
        print(name, end=" ")
        getattr(self, name)()
        self.check()


def id_of(data):
    return json.loads(data)["id"]


def check_job(job, record, fields):
    assert (record and record.status.state) == job.state, job
    if not record:
        return
    assert (record.queue, record.status.message) == (job.queue, job.message), job
    if job.place in ("waiting", "processing") or job.state in UNDER_WAY:
        assert record.expires_in is None, job
    elif job.told != "waiting":  # which, if PHP has taken it, lasts until an audit
        assert 0 < record.expires_in <= KEEP, job
    if fields:
        assert record.status.attempts == fields["attempts"] + (job.state == "running"), job


def check_batch(batch, record, then_job):
    counts = {"total": batch.total} | {name: batch.counts[name] for name in COUNTS}
    assert {name: getattr(record.status, name) for name in counts} == counts, batch
    assert record.status.state in ([batch.ending] if batch.ending else UNDER_WAY), batch
    assert (record.expires_in is not None) == bool(batch.ending), batch
    if then_job:
        assert then_job[2]["batch"] == {"id": batch.id, "state": batch.ending, **counts}


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("kind", WORKERS)
def test_any_order_of_steps_keeps_each_record_true_to_its_job(
    redis_server, consumer, monkeypatch, kind, seed
):
    chance, run = random.Random(f"{kind} {seed}"), RedisConnection.run

    def run_and_perhaps_lose_the_reply(*arguments, **keywords):
        if chance.random() < 0.15:
            run(*arguments)
        return run(*arguments, **keywords)

    def new_worker(**settings):
        return consumer(queues=QUEUES, **WORKERS[kind], **settings)

    monkeypatch.setattr(RedisConnection, "run", run_and_perhaps_lose_the_reply)
    side = {"push_side": WORKERS[kind].get("push_side", "left")}
    trimming = {"max_len": 4, "trim_every": 1, "trim_overflow_pct": 0}
    given = {"redis_url": redis_server.url, **side}
    with (
        qwp.Client(redis_server.url, **side) as client,
        closing(Store(load(given, environ={}))) as store,
        closing(Store(load(given | trimming, environ={}))) as trimmer,
    ):
        world = World(chance, redis_server.client, client, store, trimmer, new_worker)
        working = {"take": 10, "settle": 12, "recover": 2, "promote": 3, "sort": 2, "audit": 12}
        pushing = {"push": 4, "push_as_php": 1, "push_batch": 3, "push_more": 1}
        running = {"report": 2, "isolate": 2, "run_alone": 3, "kill": 1, "thaw": 1, "merge": 1}
        meddling = {"cancel": 4, "cancel_batch": 0.7, "delete": 2, "trim": 0.7, "move_failed": 4}
        for _ in range(400):
            world.step(**working, **pushing, **running, **meddling, take_as_php=1, expire=3)

        def drained():
            for _ in range(20):
                world.step(**working, expire=3)
            return not redis_server.client.keys("qwp:open:*")

        wait_until(lambda: drained() and not world.model.at("waiting", "processing"), interval=0)
        views = store.snapshot(QUEUES).queues.values()

    assert [batch for batch in world.model.batches.values() if not batch.ending] == []
    assert sum(view.cancelled_total for view in views) == world.model.cancelled_total
    redis = redis_server.client
    assert [key for key in record_keys(redis) if not 0 < redis.ttl(key) <= KEEP] == []
