"""Going through a failed list while others take entries out of it, and add more."""

import random

import pytest

from qwp.admin import failures
from qwp.admin.chosen import Chosen
from qwp.admin.outcome import ActionOutcome
from qwp.config.settings import load
from qwp.store import Store
from tests.support.php_jobs import entry

KEY = "queue:emails:failed"


class FailedList:
    def __init__(self, redis_server, side):
        self.store = Store(load({"redis_url": redis_server.url, "push_side": side}, environ={}))
        self._redis, self._left = redis_server.client, side == "left"

    def add(self, entries):
        (self._redis.lpush if self._left else self._redis.rpush)(KEY, *entries)

    def take_oldest(self, count):
        return (self._redis.rpop if self._left else self._redis.lpop)(KEY, count) or []

    def entries(self):
        return self._redis.lrange(KEY, 0, -1)[:: -1 if self._left else 1]

    def sweep(self, wanted, dry_run=False):
        outcome = ActionOutcome("delete", "emails")
        sweep = failures.BulkChange("failed", "delete", wanted, outcome)
        return outcome, sweep.preview(self.store, Chosen()) if dry_run else sweep.run(self.store)


@pytest.fixture(params=["left", "right"])
def failed(request, redis_server):
    failed = FailedList(redis_server, request.param)
    yield failed
    failed.store.close()


def jobs(ids):
    return [entry(n).encode() for n in ids]


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize("taken", [1, 25, 350])
def test_a_sweep_visits_each_remaining_entry_exactly_once(failed, taken, dry_run):
    initial, visited, gone = jobs(range(3000)), [], set()
    chosen = set(random.Random(taken).sample(initial, 1000))
    failed.add(initial)

    _, steps = failed.sweep(lambda data: visited.append(data) or data in chosen, dry_run)
    for _ in steps:
        gone.update(failed.take_oldest(taken))

    assert [data for data in visited if data not in gone] == [d for d in initial if d not in gone]
    assert len(set(visited)) == len(visited)
    assert dry_run or chosen.isdisjoint(failed.entries())


def test_a_delete_spares_jobs_that_fail_meanwhile(failed):
    failed.add(jobs(range(1000)))
    later = jobs(range(1000, 1500))

    outcome, steps = failed.sweep(lambda data: True)
    next(steps)
    failed.take_oldest(300)
    failed.add(later)
    list(steps)

    assert (outcome.done, failed.entries()) == (700, later)


@pytest.mark.parametrize("taken", [0, 150])
def test_identical_entries_do_not_end_a_sweep(failed, taken):
    [duplicate], others = jobs(["twin"]), jobs(range(10))
    failed.add([duplicate] * 900 + others + [duplicate])

    _, steps = failed.sweep(lambda data: data != duplicate)
    for number, _ in enumerate(steps):
        failed.take_oldest(taken * (number == 2))

    assert failed.entries() == [duplicate] * (901 - taken)


@pytest.mark.parametrize("taken", [0, 25, 400])
def test_a_listing_has_each_entry_once(failed, taken):
    initial = jobs(range(2000)) if taken else jobs([0]) * 600
    failed.add(initial)

    listed = []
    for data in failures.newest_first(failed.store, "emails", "failed"):
        listed.append(data)
        if len(listed) % 300 == 0:
            failed.take_oldest(taken)

    assert listed == initial[::-1][: len(listed)]
    assert len(listed) >= len(failed.entries())
