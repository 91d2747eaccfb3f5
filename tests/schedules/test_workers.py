"""Real workers declare, fire and drop schedules."""

import pytest

from qwp.schedules import Schedule
from tests.support.command_log import CommandLog
from tests.support.declared import RARELY
from tests.support.ticks import move_tick
from tests.support.wait import wait_until

HANDLERS = """
import qwp

qwp.handler("report")(lambda payload: print("ran with", payload))
qwp.handler("cleanup")(lambda payload: 1 / 0)
"""


def code(*schedules):
    """Handlers, and a schedule for each (job, payload)."""
    return HANDLERS + "".join(f"qwp.schedule({RARELY!r}, 'q', *{each!r})\n" for each in schedules)


@pytest.fixture
def wait_for_schedules(store):
    def wait(*expected):
        ids = {Schedule.parse(RARELY, "q", *each).id: each for each in expected}
        wait_until(lambda: {view.id for view in store.schedules.all().schedules} == ids.keys())
        return [store.schedules.get(each) for each in ids]

    return wait


@pytest.fixture
def tick(harness, store):
    """Bring a schedule's tick near, and return its state once that has been fired."""

    def tick(view, seconds=0):
        at = move_tick(harness.redis, view, seconds)
        return wait_until(lambda: (now := store.schedules.get(view.id)).last_tick == at and now)

    return tick


def test_three_workers_run_a_tick_once(start_worker, harness, wait_for_schedules, tick):
    handlers = code(("report", {"full": True}))
    pools = "shop/a", "shop/a", "shop/b"
    workers = [start_worker(handlers=handlers, env={"QUEUE_POOL": pool}) for pool in pools]
    for worker in workers:
        worker.wait_ready()
    [view] = wait_for_schedules(("report", {"full": True}))
    fired = tick(view, seconds=2)
    harness.wait_for(processed_total=1)
    harness.wait_for_heartbeats_after(0.5)
    assert [worker.stop() for worker in workers] == [0, 0, 0]
    assert "".join(worker.log for worker in workers).count("ran with {'full': True}") == 1
    assert (fired.outcome, fired.skipped, harness.view().pending) == ("queued", 0, 0)


def test_a_paused_queue_gets_one_job_whose_failure_is_shown(
    start_worker, harness, store, wait_for_schedules, tick
):
    store.queues.set_paused("q", True)
    start_worker(handlers=code(("cleanup",)))
    [view] = wait_for_schedules(("cleanup",))
    states = [tick(view, -ago) for ago in (30, 20, 10)]
    assert [(s.outcome, s.skipped) for s in states] == [
        ("queued", 0),
        ("skipped", 1),
        ("skipped", 2),
    ]
    assert harness.view().pending == 1

    store.queues.set_paused("q", False)
    assert list(harness.wait_for_endings(1)) == [states[0].job_id]
    assert store.schedules.get(view.id).job_state == "failed"
    store.queues.set_paused("q", True)
    assert tick(view).job_state == "waiting"


def test_a_job_that_waits_for_its_tenants_turn_still_waits(harness, store, client, tick):
    schedule = Schedule.parse(RARELY, "q", "ok", {"system_id": 7})
    store.schedules.declare_spec("shop/main", [schedule])
    client.push("q", "hold", {"system_id": 7})
    harness.start("--fair-by=system_id", "--tenant-concurrency=q=1", "--concurrency=2")
    harness.wait_for_runs(1)
    first = tick(store.schedules.get(schedule.id), -10)
    wait_until(lambda: not harness.jobs("pending"), what="the job to move to its tenant's list")
    second = tick(first)
    assert (first.outcome, second.outcome, second.job_state) == ("queued", "skipped", "waiting")

    harness.open_gate()
    harness.wait_for(processed_total=2)
    assert store.schedules.get(schedule.id).job_state == "succeeded"


def test_a_burst_runs_a_missed_tick_unless_the_code_has_dropped_it(
    start_worker, harness, wait_for_schedules
):
    def burst(*schedules):
        assert start_worker("--burst", handlers=code(*schedules)).wait() == 0
        return harness.view().processed_total

    assert burst(("report",)) == 0
    [view] = wait_for_schedules(("report",))
    move_tick(harness.redis, view, -86400)
    assert burst(("report",)) == 1
    move_tick(harness.redis, view, -3600)
    assert burst() == 1
    assert not any(harness.redis.keys(f"qwp:{kind}*") for kind in ("schedule", "declared", "ticks"))


def test_two_revisions_in_a_rollout(start_worker, harness, wait_for_schedules, tick):
    before, after, dropped = ("report", {"v": 1}), ("report", {"v": 2}), ("cleanup",)
    pool = {"QUEUE_POOL": "shop/main"}
    old = start_worker(handlers=code(before, dropped), env=pool)
    wait_for_schedules(before, dropped)
    new = start_worker(handlers=code(after), env=pool)
    view, _ = wait_for_schedules(after, dropped)
    tick(view)
    harness.wait_for(processed_total=1)
    wait_for_schedules(after, dropped)
    assert old.stop() == 0
    wait_for_schedules(after)
    assert new.stop() == 0
    wait_for_schedules(after)
    assert (old.log + new.log).count("ran with {'v': 2}") == 1


def test_an_old_pod_that_stands_by_leaves_the_new_revisions_schedules(
    start_worker, store, wait_for_schedules, tick
):
    pool = {"QUEUE_POOL": "shop/main"}
    start_worker(handlers=code(("cleanup",)), env=pool | {"QUEUE_POD": "old"})
    wait_for_schedules(("cleanup",))
    store.workers.stand_by("shop/main", ["old"], 600)
    new = start_worker(handlers=code(("report",)), env=pool | {"QUEUE_POD": "new"})
    [view] = wait_for_schedules(("report",))
    assert new.stop() == 0
    tick(view)  # only the old pod can fire it, which shows that it has reread the schedules
    assert [each.id for each in store.schedules.all().schedules] == [view.id]


def test_a_worker_looks_for_schedules_only_once_there_are_any(
    start_worker, harness, store, wait_for_schedules, tick
):
    worker = start_worker("--queues=q", handlers=code(), env={"QUEUE_POOL": "shop/main"})
    worker.wait_ready()
    harness.wait_for_heartbeats_after(0.5)
    log = CommandLog(harness.redis)
    harness.wait_for_heartbeats_after(1.5)
    words = b" ".join(word for call in log.take() for each in call.commands for word in each)
    assert b"qwp:leases" in words
    assert b"qwp:ticks" not in words and b"qwp:declared" not in words

    store.schedules.declare_spec("shop/main", [Schedule.parse(RARELY, "q", "report")])
    [view] = wait_for_schedules(("report",))
    tick(view)
    harness.wait_for(processed_total=1)


def test_schedules_return_after_redis_has_lost_them(start_worker, harness, wait_for_schedules):
    start_worker(handlers=code(("report",)))
    wait_for_schedules(("report",))
    harness.redis.flushall()
    [view] = wait_for_schedules(("report",))
    assert view.owners == {"": "code"}


def test_a_bad_schedule_fails_the_load_by_name(start_worker):
    worker = start_worker(handlers=HANDLERS + "qwp.schedule('0 25 * * *', 'q', 'report')")
    assert worker.wait() != 0
    assert "'report': the cron expression \"0 25 * * *\" has a bad hour" in worker.log
    assert "handlers_0.py, line 6" in worker.log
