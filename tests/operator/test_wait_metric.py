"""qwp_queue_oldest_pending_seconds is right, or absent."""

import pytest

from qwp_operator.controller.metrics import PoolCollector, PoolMetrics
from tests.operator.passes import Passes

OLDEST = "qwp_queue_oldest_pending_seconds"


@pytest.fixture
def scrape():
    """Run a pass over a queue in this state, `after` seconds, and give the queue's series."""
    passes, metrics = Passes(), PoolMetrics("shop", "mail")
    passes.now = 10**6

    def scrape(after=1, **queue):
        passes.now += after - 1
        passes.run(**queue)
        metrics.update(passes.observed, passes.plan, passes.follow_up)
        families = PoolCollector(lambda: True, lambda: [metrics]).collect()
        return {s.name: s.value for f in families for s in f.samples if "queue" in s.labels}

    return scrape


def test_an_unknown_wait_has_no_series(scrape):
    assert scrape(pending=1, oldest_wait=2820)[OLDEST] == 2820
    series = scrape(pending=1, oldest_wait=None)
    assert OLDEST not in series and "qwp_queue_jobs" in series
    assert scrape()[OLDEST] == 0


def test_an_overdue_job_is_waiting(scrape):
    assert scrape(delayed=1, due=1, overdue=600)[OLDEST] == 600


def test_no_job_has_waited_since_before_its_queue_was_empty(scrape):
    scrape()
    assert scrape(5, pending=1, oldest_wait=86400)[OLDEST] == 5
    assert scrape(600, pending=1, oldest_wait=87000)[OLDEST] == 605


def test_a_broken_queue_says_only_whether_it_is_paused(scrape):
    assert scrape(error="WRONGTYPE", paused=True) == {"qwp_queue_paused": 1}
