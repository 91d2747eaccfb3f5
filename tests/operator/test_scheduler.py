"""When passes start, and in which threads."""

import queue
import threading
import time

import pytest

from qwp_operator.controller import pool_loop
from qwp_operator.controller import scheduler as scheduler_module
from qwp_operator.controller.pool_loop import PoolLoop
from qwp_operator.controller.scheduler import Scheduler
from qwp_operator.controller.turns import Turns
from qwp_operator.kube.client import ApiError
from tests.support.wait import wait_until

AN_HOUR = 3600


def passes_running():
    return sum(thread.name == "pass" for thread in threading.enumerate())


class Loop(PoolLoop):
    """Each pass says what it was to read, and lasts until it is given a pause or an error."""

    def __init__(self, scheduler):
        self.started, self.outcomes = queue.SimpleQueue(), queue.SimpleQueue()
        super().__init__(scheduler, Turns(), None, ("shop", "emails"), idle=False)

    def _pass(self, changed, now):
        self.started.put(changed | self._take_stale(now))
        outcome = self.outcomes.get()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def next_pass(self):
        return self.started.get(timeout=30)


@pytest.fixture
def scheduler(monkeypatch):
    monkeypatch.setattr(pool_loop, "SOONEST_SECONDS", 0)
    return Scheduler()


def test_resting_pools_have_no_threads(scheduler):
    before = passes_running()
    loops = [Loop(scheduler) for _ in range(50)]
    for loop in loops:
        loop.next_pass()  # so none has waited for the others, which are all stuck
    for loop in loops:
        loop.outcomes.put(AN_HOUR)
    wait_until(lambda: passes_running() <= before)

    loops[7].wake("pods")
    assert loops[7].next_pass() == {"pods"}
    loops[7].outcomes.put(AN_HOUR)
    assert all(loop.started.empty() for loop in loops)


def test_wakes_during_a_pass_lead_to_one_more_after_it(scheduler):
    loop = Loop(scheduler)
    loop.next_pass()
    loop.wake("pods")
    loop.wake("deployments")
    loop.outcomes.put(AN_HOUR)
    assert loop.next_pass() == {"pods", "deployments"}
    loop.outcomes.put(0)
    assert loop.next_pass() == set()
    loop.outcomes.put(AN_HOUR)


def test_a_failed_pass_is_followed_by_one_that_reads_everything(scheduler):
    loop = Loop(scheduler)
    everything = loop.next_pass()
    loop.outcomes.put(ApiError(409, "out of date"))
    assert loop.next_pass() == everything
    loop.outcomes.put(AN_HOUR)


@pytest.mark.parametrize("during_a_pass", [False, True])
def test_a_stopped_loop_closes_its_reconciler(during_a_pass, scheduler):
    loop, closed = Loop(scheduler), threading.Event()
    loop._close_reconciler = closed.set
    loop.next_pass()
    if not during_a_pass:
        loop.outcomes.put(AN_HOUR)
        wait_until(lambda: not loop._running)
    loop.stop()
    loop.outcomes.put(AN_HOUR)
    wait_until(closed.is_set)
    assert not loop.wake()
    assert loop.started.empty()


def test_a_pass_for_new_work_starts_before_all_that_are_late(scheduler, monkeypatch):
    loop = Loop(scheduler)
    loop.next_pass()
    loop.outcomes.put(AN_HOUR)
    wait_until(lambda: not loop._running)
    started, late = [], [lambda: None for _ in range(20)]

    def note(thread):
        started.append(thread._target)

    monkeypatch.setattr(threading.Thread, "start", note)
    with scheduler._changed:
        for task in late:
            scheduler.run_by(time.monotonic() - AN_HOUR, task)
        loop.wake_for_work()
    wait_until(lambda: late[-1] in started)
    assert [task for task in started if task in (loop._run, *late)] == [loop._run, *late]


def test_a_task_runs_once_at_the_earliest_time_asked_for(scheduler):
    runs, later, now = [], threading.Event(), time.monotonic()

    def task():
        runs.append(1)

    for delay in AN_HOUR, 0.2, 0.3:
        scheduler.run_by(now + delay, task)
    scheduler.run_by(now + 0.4, later.set)
    wait_until(lambda: later.is_set() and runs)
    assert runs == [1]


def test_a_task_is_not_lost_when_no_thread_can_be_started(scheduler, monkeypatch, caplog):
    start, ran = threading.Thread.start, threading.Event()

    def refuse_once(thread):
        monkeypatch.setattr(threading.Thread, "start", start)
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(scheduler_module, "_RETRY_AFTER", 0)
    monkeypatch.setattr(threading.Thread, "start", refuse_once)
    scheduler.run_by(0, ran.set)
    wait_until(ran.is_set)
    assert "can't start new thread" in caplog.text
