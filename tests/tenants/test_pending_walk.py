"""Reading and deleting pending jobs while workers sort them, take them, or a merge is under way."""

import json
import random
from collections import Counter

import pytest

from qwp.admin.failures import Filter
from qwp.admin.outcome import ActionOutcome
from qwp.admin.waiting import Selection
from qwp.store import pending_walk, tenant_pages, walk
from qwp.store.tally import Tally
from tests.support.calls import BUDGET, MIB
from tests.support.choosing import choose
from tests.support.tenants import job_of, jobs_of, tenant_keys

SEEDS = 6


@pytest.fixture
def short_calls(monkeypatch):
    """So that a few thousand jobs take many calls, with changes between them."""
    monkeypatch.setattr(walk, "_WINDOW", 300)
    monkeypatch.setattr(tenant_pages, "_NAMES", 40)
    monkeypatch.setattr(pending_walk, "_FRONT", 100)


def pages(store, **wanted):
    selection = Selection(store, "q", "pending", Filter(**wanted))
    return selection.pages(selection.walk())


def ids(entries):
    return [json.loads(entry.data)["id"] for entry in entries]


def listed(store, between_calls=lambda: None, **wanted):
    found = []
    for page in pages(store, **wanted):
        found += ids(page)
        between_calls()
    return found


def delete(store, between_calls=lambda: None, **wanted):
    selection, outcome = (
        Selection(store, "q", "pending", Filter(**wanted)),
        ActionOutcome("delete", "q"),
    )
    chosen = choose(selection)
    for _ in selection.change(selection.walk(), "delete", outcome, chosen):
        between_calls()
    return outcome.done


def sort_some(worker):
    for _ in range(4):  # about 500 jobs
        worker.store.tenants.sort(["q"])


def in_lists(store):
    return store.snapshot(["q"]).queues["q"].tenants.jobs


class Busy:
    """A flood and 200 small tenants, partly sorted. Odd ids are of the job `junk`."""

    def __init__(self, worker, lpush, seed, merges):
        self._worker, self._lpush, self._random = worker, lpush, random.Random(seed)
        self._merges, self._pushed = merges, 0
        self.taken = set()
        self.initial = self._push(5000)
        for _ in range(7 if merges else [0, 1, 3, 6, 9, 10][seed % 6]):
            sort_some(worker)
        assert not merges or 3000 < in_lists(worker.store) < 4000
        self.initial += self._push(50)

    def act(self):
        chance, worker = self._random, self._worker
        if self._merges:
            if chance.random() < 0.15:
                next(worker.store.tenants.merge("q", Tally()), None)
            return
        for _ in range(chance.choice([0, 0, 1, 2])):
            sort_some(worker)
        if chance.random() < 0.3:
            self.taken.update(taken := worker.take(10))
            worker.settle(*taken)
        if chance.random() < 0.3:
            self._push(20)

    def _push(self, count):
        numbers = range(self._pushed, self._pushed + count)
        tenants = [self._random.choice(["flood", self._random.randrange(200)]) for _ in numbers]
        pairs = zip(tenants, numbers, strict=True)
        self._lpush(*(job_of(name, str(n), "junk" if n % 2 else "ok") for name, n in pairs))
        self._pushed += count
        return list(map(str, numbers))


@pytest.mark.parametrize("merges", [False, True])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_each_job_that_waits_throughout_is_met_once(
    consumer, lpush, store, short_calls, seed, merges
):
    busy = Busy(consumer(), lpush, seed, merges)

    met = Counter(listed(store, busy.act))

    assert set(busy.initial) - busy.taken <= set(met)
    assert max(met.values()) == 1


@pytest.mark.parametrize("merges", [False, True])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_delete_takes_each_match_once_and_no_other_job(
    consumer, lpush, store, short_calls, seed, merges
):
    busy = Busy(consumer(), lpush, seed, merges)
    junk, good = set(busy.initial[1::2]), set(busy.initial[::2])

    deleted = delete(store, busy.act, job="junk")

    left, view = listed(store), store.snapshot(["q"]).queues["q"]
    assert set(left) & (junk | good) == good - busy.taken
    assert deleted == view.deleted_total == len(junk - busy.taken)
    assert view.pending == len(left)


def test_a_few_jobs_that_are_sorted_behind_us_cost_no_second_round(consumer, lpush, store, calls):
    worker = consumer()
    lpush(*jobs_of("a", 100))
    worker.sort()
    lpush(*jobs_of("b", 2))
    calls.clear()

    assert listed(store, worker.sort)[99:] == ["a99", "b0", "b1"]
    assert calls.received < 1.5 * sum(map(len, jobs_of("a", 100)))


@pytest.mark.parametrize("sorts", [False, True])
def test_identical_jobs_are_each_counted_and_deleted(consumer, lpush, store, short_calls, sorts):
    worker = consumer()

    def sort():
        if sorts:
            sort_some(worker)

    for read in listed, delete:
        lpush(*[job_of("a", "same", created_at=1)] * 4000)
        sort_some(worker)
        assert 0 < in_lists(store) < 8000
        found = read(store, sort)
        assert found == (["same"] * 4000 if read is listed else 8000)


def test_copies_in_a_short_list_go_as_far_as_they_were_chosen(consumer, lpush, store):
    worker, same = consumer(), job_of("a", "same")
    lpush(same, job_of("a", "other"), same, same)
    worker.sort()
    selection = Selection(store, "q", "pending", Filter(ids=("same",)), limit=2)

    list(
        selection.change(
            selection.walk(), "delete", ActionOutcome("delete", "q"), choose(selection)
        )
    )

    assert listed(store) == ["other", "same"]


def test_many_short_lists_take_few_calls(consumer, lpush, store, calls, redis_server):
    lpush(*(job for tenant in range(3000) for job in jobs_of(f"{tenant}-", 2)))
    consumer().sort()
    calls.clear()

    assert len(listed(store)) == 6000
    assert len(calls) < 20
    assert delete(store) == 6000
    assert len(calls) < 90
    assert calls.most("lindex") <= 2000 + tenant_pages.SHORT
    assert tenant_keys(redis_server.client) == []


def test_large_jobs_in_short_lists_are_read_a_few_at_a_time(consumer, lpush, store, calls):
    lpush(*jobs_of("a", 9, filler="x" * MIB), *jobs_of("b", 3, filler="x" * MIB))
    consumer().sort()
    calls.clear()

    assert len(listed(store)) == delete(store) == 12
    assert calls.largest < BUDGET + 2 * MIB


def test_a_system_id_is_also_found_in_lists_sorted_by_another_field(consumer, lpush, store):
    lpush(*jobs_of(768, 2), job_of(9, "other"))
    consumer(fair_by="user_id").sort()
    lpush(job_of(768, "newer"))
    consumer().sort()

    assert listed(store, system_id="768") == ["newer", "7680", "7681"]
    assert delete(store, system_id="768") == 3
    assert listed(store) == ["other"]


def test_a_deleted_job_frees_its_unique_key(consumer, client, store):
    first = client.push("q", "ok", {"system_id": 1}, unique_key="once")
    consumer().sort()

    assert delete(store) == 1
    assert client.push("q", "ok", {"system_id": 1}, unique_key="once") != first


def test_a_queue_without_tenants_takes_no_more_calls_than_one_list(lpush, store, calls):
    lpush(*jobs_of("a", 3000))
    listed(store)  # loads the script
    calls.clear()
    list(store.walk("q", "pending"))
    plain = len(calls)

    assert len(listed(store)) == 3000
    assert len(calls) == 2 * plain


def test_the_next_jobs_are_those_that_a_worker_then_takes(consumer, lpush, store):
    worker = consumer()
    lpush(*jobs_of("a", 9), *jobs_of("b", 1), *jobs_of("c", 3))
    worker.take(1)

    assert ids(store.queues.waiting("q", "pending", 6)) == worker.take(6)


def test_the_next_jobs_end_with_those_at_a_limit_and_those_not_sorted(consumer, lpush, store):
    worker = consumer(tenant_concurrency=["q=1"])
    lpush(*jobs_of("a", 2))
    worker.take(9)
    lpush(*jobs_of("b", 1))
    worker.sort()
    lpush(*jobs_of("c", 9))

    assert ids(store.queues.waiting("q", "pending", 3)) == ["b0", "a1", "c0"]
