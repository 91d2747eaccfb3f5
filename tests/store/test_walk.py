"""Reading and deleting in `pending` while workers, producers and other people change it."""

import random

import pytest

from qwp.admin.chosen import Chosen
from qwp.admin.failures import Filter
from qwp.admin.outcome import ActionOutcome
from qwp.admin.waiting import Selection
from qwp.config.settings import load
from qwp.store import Store, waiting, walk
from tests.support.calls import BUDGET, MIB
from tests.support.choosing import choose
from tests.support.php_jobs import entry

KEY = "queue:emails:pending"
SEEDS = 6


class Pending:
    """The list as PHP's producers and workers use it, leaving no trace of what they do."""

    def __init__(self, redis_server, side):
        self.store = Store(load({"redis_url": redis_server.url, "push_side": side}, environ={}))
        self.redis, self._left = redis_server.client, side == "left"

    def push(self, entries):
        for start in range(0, len(entries), 5000):
            self._write(self._left, entries[start : start + 5000])

    def put_back(self, entries):
        if entries:
            self._write(not self._left, entries[::-1])

    def take(self, count):
        return (self.redis.rpop if self._left else self.redis.lpop)(KEY, count) or []

    def entries(self):
        return self.redis.lrange(KEY, 0, -1)[:: -1 if self._left else 1]

    def deleting(self, chosen=None):
        selection = Selection(self.store, "emails", "pending", Filter(system_id="junk"))
        outcome, chosen = ActionOutcome("delete", "emails"), chosen or choose(selection)
        return outcome, selection.change(selection.walk(), "delete", outcome, chosen)

    def _write(self, left, entries):
        (self.redis.lpush if left else self.redis.rpush)(KEY, *entries)


@pytest.fixture(params=["left", "right"])
def pending(request, redis_server):
    pending = Pending(redis_server, request.param)
    yield pending
    pending.store.close()


@pytest.fixture
def short_calls(monkeypatch):
    """So that a short list takes many calls, with changes between them."""
    monkeypatch.setattr(walk, "_WINDOW", 100)
    monkeypatch.setattr(walk, "_MIN_OVERLAP", 4)
    monkeypatch.setattr(waiting, "_MOST_DELETES", 15)


def jobs(ids, **fields):
    return [entry(n, system_id="junk" if n % 2 else "good", **fields).encode() for n in ids]


def is_junk(data):
    return b"junk" in data


class Others:
    """Workers, a producer and another person who deletes, acting at random."""

    def __init__(self, pending, seed):
        self._pending, self._random = pending, random.Random(seed)
        self.running, self.gone, self.later, self.held = [], [], [], []

    def act(self):
        pending, chance = self._pending, self._random
        self.gone += self.running
        self.running = pending.take(chance.choice([0, 0, 1, 3, 10, 40]))
        if chance.random() < 0.1:
            pending.put_back(self.running)
            self.running = []
        if chance.random() < 0.1:  # what a worker has held since before we began
            held = jobs(-2 * (len(self.held) + n + 1) for n in range(chance.choice([3, 250])))
            pending.put_back(held)
            self.held[:0] = held
        arrivals = jobs(10_000 + len(self.later) + n for n in range(chance.choice([0, 2, 50])))
        pending.push(arrivals)
        self.later += arrivals
        if chance.random() < 0.2 and (waiting := pending.entries()):
            start = chance.randrange(len(waiting))
            for data in waiting[start : start + chance.choice([1, 60]) : chance.choice([1, 2])]:
                pending.redis.lrem(KEY, 1, data)
                self.gone.append(data)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_walk_meets_each_job_that_stays_once_and_in_order(pending, short_calls, seed):
    initial, others, met = jobs(range(2000)), Others(pending, seed), []
    pending.push(initial)

    for page in pending.store.walk("emails", "pending"):
        met += [each.data for each in page]
        others.act()

    stayed = set(pending.entries()).intersection(initial)
    assert len(stayed) > 1000
    assert [data for data in met if data in stayed] == [data for data in initial if data in stayed]
    assert len(set(met)) == len(met)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_delete_takes_every_match_and_leaves_the_rest_in_order(pending, short_calls, seed):
    initial, others, chosen = jobs(range(3000)), Others(pending, seed), Chosen()
    pending.push(initial)
    for data in filter(is_junk, initial):
        chosen.add(data)

    outcome, steps = pending.deleting(chosen)
    for _ in steps:
        others.act()

    left_otherwise = {*others.gone, *others.running}
    spared = others.held + [data for data in initial if not is_junk(data)] + others.later
    assert pending.entries() == [data for data in spared if data not in left_otherwise]
    assert outcome.done == sum(is_junk(d) and d not in left_otherwise for d in initial) > 500
    assert pending.store.snapshot(["emails"]).queues["emails"].deleted_total == outcome.done


def test_jobs_that_arrive_are_spared_when_a_worker_takes_some_that_were_read(pending, monkeypatch):
    initial, later = jobs(range(100)), jobs(range(101, 200, 2))
    pending.push(initial)
    delete = pending.store.waiting.delete_pending

    def but_first(*arguments):
        monkeypatch.undo()
        pending.take(20)
        pending.push(later)
        return delete(*arguments)

    monkeypatch.setattr(pending.store.waiting, "delete_pending", but_first)
    outcome, steps = pending.deleting()
    list(steps)

    assert (outcome.done, pending.entries()) == (40, initial[20::2] + later)


def test_a_walk_ends_although_producers_outrun_it(pending, short_calls, monkeypatch):
    monkeypatch.setattr(walk, "_MOST_PUT_BACK", 100)
    pending.push(initial := jobs(range(300)))
    met = []
    for page in pending.store.walk("emails", "pending"):
        met += [each.data for each in page]
        pending.push(jobs(range(10 * len(met), 10 * len(met) + 200)))
        assert len(met) < 1000
    assert met[:300] == initial


def test_jobs_put_back_at_the_front_do_not_hide_the_last_ones(pending):
    pending.push(jobs(range(100)))
    _, steps = pending.deleting()
    pending.put_back(jobs(range(200, 240, 2)))
    list(steps)
    assert not any(map(is_junk, pending.entries()))


@pytest.mark.parametrize("taken", [0, 7, 70])
def test_a_flood_of_identical_jobs_is_deleted_whole(pending, short_calls, taken):
    good, [junk], gone = jobs(range(0, 6000, 2)), jobs([1]), []
    pending.push([data for each in good for data in (junk, each, junk)] + [junk] * 500)

    outcome, steps = pending.deleting()
    for number, _ in enumerate(steps):
        gone += pending.take(taken * (number % 10 == 0))

    assert pending.entries() == [data for data in good if data not in set(gone)]
    assert outcome.done == 6500 - gone.count(junk)


@pytest.mark.parametrize("kinds", [1, 2, 150])
def test_identical_jobs_are_each_counted(pending, short_calls, kinds):
    repeated = jobs(range(kinds)) * (900 // kinds)
    pending.push(repeated)
    met = []
    for page in pending.store.walk("emails", "pending"):
        met += [each.data for each in page]
        pending.take(3)
    assert met == repeated


def test_of_identical_jobs_only_as_many_go_as_were_chosen(pending):
    [junk], [good], chosen = jobs([1]), jobs([2]), Chosen()
    pending.push([junk, junk, good, junk])
    chosen.add(junk)
    chosen.add(junk)
    list(pending.deleting(chosen)[1])
    assert pending.entries() == [good, junk]


def test_far_into_a_long_list_each_call_is_short(pending, calls):
    initial = (
        jobs(range(0, 60_000, 2)) + jobs(range(60_000, 64_000)) + jobs(range(70_000, 130_000, 2))
    )
    pending.push(initial)
    calls.clear()
    list(pending.deleting()[1])
    assert pending.entries() == [data for data in initial if not is_junk(data)]
    assert 0 < calls.most("lset") <= 1000


@pytest.mark.parametrize("taken", [0, 1])
def test_large_jobs_are_read_and_deleted_a_few_at_a_time(pending, calls, taken):
    sizes = random.Random(3).choices([10, MIB, 5 * MIB], [8, 3, 1], k=60)
    initial = [job for n, size in enumerate(sizes) for job in jobs([n], filler="x" * size)]
    pending.push(initial)
    calls.clear()

    gone = []
    for number, _ in enumerate(pending.deleting()[1]):
        gone += pending.take(taken * (number % 4 == 0))

    kept = [hash(data) for data in initial if not is_junk(data) and data not in gone]
    assert list(map(hash, pending.entries())) == kept
    assert calls.largest < BUDGET + 11 * MIB  # a call may carry one job more than it works on
