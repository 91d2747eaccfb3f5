"""Random sequences of the store's transitions, checked against a model after every step."""

import collections
import copy
import itertools
import json

import hypothesis
import pytest
from hypothesis import stateful, strategies

from qwp import job as jobs
from qwp import retry
from qwp.config.settings import load
from qwp.protocol import WorkerInfo, WorkerState
from qwp.store import Store
from qwp.store.exchange import Settlement
from qwp.store.failed import Move

QUEUES = "a", "b"
WORKERS = "w1", "w2"
MAX_LEN = 4
FAR_FUTURE = 10_000  # seconds: nothing comes due, or lapses, unless a rule says so

queues = strategies.sampled_from(QUEUES)
workers = strategies.sampled_from(WORKERS)
delays = strategies.sampled_from([0, 0, FAR_FUTURE])
endings = strategies.sampled_from(["fail", "done", "retry", "retry later", "release", "forward"])


def id_of(data):
    return json.loads(data)["id"]


class SimulatedExecutor:
    """What an executor remembers."""

    def __init__(self, store, worker, number):
        self.number, self.exchange = number, store.exchange(worker, number)
        self.token_prefix = f"{worker}:{number}:"
        self.running = {}  # token -> (queue, data)
        self.unsent = []
        self.awaits_reply = False


class QueueModel(stateful.RuleBasedStateMachine):
    def __init__(self, redis, store, side):
        super().__init__()
        redis.flushall()
        self.redis, self.store, self.side = redis, store, side
        # The model. `places` holds the ids of each list, oldest first; identical jobs share an id.
        self.places = collections.defaultdict(list)
        self.owners = {}  # token -> (queue, id)
        self.totals = collections.Counter()
        self.accepted = 0
        self.paused, self.lapsed = set(), set()
        self.numbers = itertools.count(1)
        self.executors = {
            name: SimulatedExecutor(store, name, next(self.numbers)) for name in WORKERS
        }
        for name in WORKERS:
            self.beat(name)

    def enqueue_in_model(self, queue, job_id, delay):
        self.places[queue, "delayed" if delay else "pending"].append(job_id)

    def settle_in_model(self, settlement):
        """Apply it to the model. Returns whether its token still owned a job."""
        if settlement.token not in self.owners:
            return False
        queue, job_id = self.owners.pop(settlement.token)
        self.places[queue, "processing"].remove(job_id)
        if settlement.action == "done":
            self.totals[queue, "processed"] += 1
        elif settlement.action == "fail":
            self.totals[queue, "failed"] += 1
            self.places[queue, "failed"].append(job_id)
        elif settlement.action in ("release", "unreserve"):
            self.places[queue, "pending"].insert(0, job_id)
        else:
            self.enqueue_in_model(settlement.target or queue, job_id, settlement.delay)
        return True

    def release(self, owned):
        settlements = [Settlement(job.queue, job.token, "release") for job in owned]
        assert all(map(self.settle_in_model, settlements))
        for _ in range(2):  # as after a lost reply
            self.store.workers.settle(settlements)

    @stateful.rule(queue=queues, delay=delays, count=strategies.integers(1, 4))
    def push(self, queue, delay, count):
        made = [jobs.new(queue, "job", {}, 3) for _ in range(count)]
        self.store.pushes.send(queue, [data for _, data in made], delay)
        self.accepted += count
        for job_id, _ in made:
            self.enqueue_in_model(queue, job_id, delay)

    @stateful.rule(queue=queues)
    def push_identical_bytes_as_php_could(self, queue):
        push = self.redis.lpush if self.side == "left" else self.redis.rpush
        push(f"queue:{queue}:pending", *['{"id":"twin","job":"job"}'] * 2)
        self.accepted += 2
        self.places[queue, "pending"] += ["twin"] * 2

    @stateful.rule(
        worker=workers,
        finished=strategies.lists(endings, max_size=3),
        want=strategies.integers(0, 4),
        lose_reply=strategies.booleans(),
    )
    def exchange(self, worker, finished, want, lose_reply):
        executor = self.executors[worker]
        for ending, token in zip(finished, list(executor.running), strict=False):
            queue, data = executor.running.pop(token)
            action, _, later = ending.partition(" ")
            target = QUEUES[queue == "a"] if action == "forward" else ""
            delay = FAR_FUTURE if later else 0
            executor.unsent.append(Settlement(queue, token, action, data.decode(), delay, target))

        exchange = copy.copy(executor.exchange) if lose_reply else executor.exchange
        reply, entries = exchange.call(executor.unsent, want, polling=True)  # looks at every queue

        late = [each.token for each in executor.unsent if not self.settle_in_model(each)]
        assert executor.awaits_reply or sorted(reply.refused) == sorted(late)
        may_reserve = not executor.awaits_reply and worker not in self.lapsed
        runnable = sum(len(self.places[q, "pending"]) for q in QUEUES if q not in self.paused)
        taken = {t: (q, data) for (q, t), data in zip(reply.places(), entries, strict=True)}
        new = [token for token in taken if token not in self.owners]
        assert len(new) == (min(want, runnable) if may_reserve else 0)
        for token in new:
            queue, data = taken[token]
            assert queue not in self.paused
            assert self.places[queue, "pending"].pop(0) == id_of(data)
            self.places[queue, "processing"].append(id_of(data))
            self.owners[token] = queue, id_of(data)
        executor.awaits_reply = lose_reply
        if not lose_reply:
            executor.running |= taken
            unknown = [job for job in reply.held if job.token not in executor.running]
            executor.unsent = [Settlement(*job, "unreserve") for job in unknown]
            known = {*executor.running, *(job.token for job in unknown)}
            assert set(self.tokens_of(executor.token_prefix)) <= known

    @stateful.rule(worker=workers, finished=strategies.lists(endings, min_size=3, max_size=3))
    def work_for_a_while(self, worker, finished):
        """Two full rounds in one step, so that sequences reach failed and exhausted jobs often."""
        for _ in range(2):
            self.exchange(worker, finished, 3, lose_reply=False)

    def tokens_of(self, start):
        return sorted(token for token in self.owners if token.startswith(start))

    @stateful.rule(worker=workers)
    def beat(self, worker):
        self.store.workers.beat(
            worker, WorkerInfo(), WorkerState.WORKING, [self.executors[worker].number]
        )
        self.lapsed.discard(worker)

    @stateful.rule(worker=workers)
    def let_the_lease_lapse(self, worker):
        self.redis.zadd("qwp:leases", {worker: 1}, xx=True)
        self.lapsed.add(worker)

    @stateful.rule()
    def recover(self):
        orphans = self.store.workers.orphans().jobs
        expected = [token for worker in sorted(self.lapsed) for token in self.tokens_of(worker)]
        assert sorted(job.token for job in orphans) == expected
        self.release(orphans)

    @stateful.rule(worker=workers)
    def crash_the_executor(self, worker):
        dead = self.executors[worker]
        owned = self.store.workers.held(worker, alive=[])
        assert sorted(job.token for job in owned) == self.tokens_of(dead.token_prefix)
        self.release(owned)
        assert dead.exchange.call([], 5)[1] == []  # a call that was still on its way
        self.executors[worker] = SimulatedExecutor(self.store, worker, next(self.numbers))
        self.beat(worker)

    @stateful.rule(queue=queues)
    def promote(self, queue):
        key = f"queue:{queue}:delayed"
        waiting = self.redis.zrange(key, 0, -1)
        for score, data in enumerate(waiting[:2], 1):
            self.redis.zadd(key, {data: score})
            self.places[queue, "delayed"].remove(id_of(data))
            self.enqueue_in_model(queue, id_of(data), 0)
        self.store.queues.promote(QUEUES)

    def queues_holding(self, kind):
        return [queue for queue in QUEUES if self.places[queue, kind]]

    @stateful.precondition(lambda self: self.queues_holding("failed"))
    @stateful.rule(
        delay=delays, limit=strategies.integers(1, 3), max_requeues=strategies.integers(0, 1)
    )
    def requeue_failed(self, delay, limit, max_requeues):
        queue = self.queues_holding("failed")[0]

        def choose(data):
            job_id = self.places[queue, "failed"].pop(0)
            assert job_id == id_of(data)
            if again := retry.requeued(data, delay, max_requeues=max_requeues):
                self.enqueue_in_model(queue, job_id, delay)
                return Move("retry", *again)
            self.totals[queue, "exhausted"] += 1
            self.places[queue, "exhausted"].append(job_id)
            return Move("exhaust")

        list(self.store.failed.walk_and_move(queue, "failed", choose, limit))

    @stateful.rule(
        queue=queues,
        kind=strategies.sampled_from(["failed", "exhausted"]),
        delete=strategies.booleans(),
    )
    def two_people_move_the_newest_entry(self, queue, kind, delete):
        entries = self.store.failed.pages(queue, kind).read(0, 100)
        if not entries or id_of(entries[-1].data) == "twin":  # then each person would move a copy
            return
        move = Move("delete") if delete else Move("retry", retry.reset_attempts(entries[-1].data))
        moved = [
            self.store.failed.move_failed(queue, kind, [(entries[-1], move)]) for _ in range(2)
        ]
        assert moved == [1, 0]
        job_id = self.places[queue, kind].pop()
        if delete:
            self.totals[queue, "deleted"] += 1
        else:
            self.enqueue_in_model(queue, job_id, 0)

    @stateful.rule(queue=queues)
    def trim(self, queue):
        for kind in "pending", "failed", "exhausted", "delayed":
            oldest = self.read(queue, kind)[:-MAX_LEN]
            self.totals[queue, "trimmed"] += len(oldest)
            for job_id in oldest:
                self.places[queue, kind].remove(job_id)
        self.store.queues.trim(queue, 1)

    @stateful.rule(queue=queues, paused=strategies.sampled_from([False, False, True]))
    def pause_or_resume(self, queue, paused):
        self.store.queues.set_paused(queue, paused)
        (self.paused.add if paused else self.paused.discard)(queue)

    def read(self, queue, kind):
        key = f"queue:{queue}:{kind}"
        if kind == "delayed":
            return [id_of(data) for data in self.redis.zrange(key, 0, -1)]
        ids = [id_of(data) for data in self.redis.lrange(key, 0, -1)]
        return ids[::-1] if self.side == "left" else ids

    @stateful.invariant()
    def every_job_is_in_exactly_one_place_and_the_counters_agree(self):
        accounted = 0
        for queue, view in self.store.snapshot(QUEUES).queues.items():
            for kind in "pending", "failed", "exhausted":
                assert self.read(queue, kind) == self.places[queue, kind]
            for kind in "processing", "delayed":
                assert sorted(self.read(queue, kind)) == sorted(self.places[queue, kind])
            for counter in "processed", "failed", "exhausted", "trimmed", "deleted":
                assert getattr(view, f"{counter}_total") == self.totals[queue, counter]
            assert view.owned == view.processing
            accounted += view.pending + view.processing + view.delayed + view.failed
            accounted += view.exhausted + view.processed_total
            accounted += view.trimmed_total + view.deleted_total
        assert accounted == self.accepted
        for worker in WORKERS:
            indexed = sorted(token.decode() for token in self.redis.hkeys(f"qwp:held:{worker}"))
            assert indexed == self.tokens_of(worker)


@pytest.mark.parametrize("side", ["left", "right"])
def test_no_sequence_of_transitions_loses_or_repeats_a_job_or_leaves_it_stuck(redis_server, side):
    trimming = {"max_len": MAX_LEN, "trim_every": 1, "trim_overflow_pct": 0}
    given = {"redis_url": redis_server.url, "queues": QUEUES, "push_side": side, "lease": 3600}
    store = Store(load(given | trimming, environ={}))
    walks = hypothesis.settings(
        max_examples=60,
        stateful_step_count=60,
        deadline=None,
        database=None,
        phases=[hypothesis.Phase.generate],  # shrinking a walk would outlast the timeout
        suppress_health_check=list(hypothesis.HealthCheck),
    )

    @hypothesis.seed(20260110)
    def machine():
        return QueueModel(redis_server.client, store, side)

    stateful.run_state_machine_as_test(machine, settings=walks)
    store.close()
