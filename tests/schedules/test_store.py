"""Schedules in a real Redis: firing, editing, and who keeps which."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime

import pytest

from qwp.config.settings import load
from qwp.errors import RedisError, RedisFullError
from qwp.protocol import WorkerInfo, WorkerState
from qwp.schedules import Schedule
from qwp.store import Store, declarations
from qwp.store.connection import RedisConnection
from tests.support.declared import RARELY
from tests.support.ticks import move_tick

POOL = "shop/main"
RARELY_TOO = "0 12 29 2 *"


def schedule(job="report", payload=None, cron=RARELY, queue="q"):
    return Schedule.parse(cron, queue, job, payload)


REPORT, CLEANUP = schedule(), schedule("cleanup")


@pytest.fixture
def redis(redis_server):
    return redis_server.client


@pytest.fixture
def schedules(store):
    return store.schedules


@pytest.fixture
def make_due(redis, schedules):
    return lambda each, ago=0: move_tick(redis, schedules.get(each.id), -ago)


@pytest.fixture
def worker(redis_server):
    """A ready worker, as the store sees one."""
    stores = []

    class Worker:
        def __init__(self, *declares, pool=POOL, **settings):
            self.id, self._declares = f"w{len(stores)}", declares
            given = {"redis_url": redis_server.url, "pool": pool, "pod": self.id, **settings}
            self._store = Store(load(given, environ={}))
            stores.append(self._store)
            self._ours = self._store.worker_schedules(self.id)
            self.beat(WorkerState.WORKING)
            self.look()

        def beat(self, state):
            self._store.workers.beat(self.id, WorkerInfo(), state, [])

        def look(self, **options):
            self._ours.declare(self._declares, **options)

        def reload(self, *declares):
            self._declares = declares
            self.look()

        def leave(self):
            self._store.workers.leave(self.id)

    yield Worker
    for store in stores:
        store.close()


def in_force(schedules):
    return {view.schedule for view in schedules.all().schedules}


def pending(redis, queue="q"):
    return [json.loads(job) for job in redis.lrange(f"queue:{queue}:pending", 0, -1)]


def test_a_tick_is_queued_once_however_many_fire_it(schedules, redis, make_due):
    many = [schedule(payload={"n": n}) for n in range(60)]
    schedules.declare_spec(POOL, many)
    for each in many:
        make_due(each)
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda _: schedules.fire_due(), range(8)))
    assert sorted(job["payload"]["n"] for job in pending(redis)) == list(range(60))
    states = [(v.outcome, v.skipped, v.overdue) for v in schedules.all().schedules]
    assert states == [("queued", 0, 0)] * 60


def test_nothing_fires_early_and_the_wait_is_until_the_next_tick(schedules, redis):
    assert schedules.fire_due() is None
    schedules.declare_spec(POOL, [REPORT, CLEANUP])
    move_tick(redis, schedules.get(REPORT.id), 1000)
    assert 900 < schedules.fire_due() <= 1000
    assert pending(redis) == []


def test_after_downtime_it_fires_once(schedules, redis, make_due):
    daily = schedule(cron=f"0 {(redis.time()[0] // 3600 + 12) % 24} * * *")
    schedules.declare_spec(POOL, [daily])
    upcoming, missed = schedules.get(daily.id).next_tick, make_due(daily, ago=7 * 86400)
    assert schedules.get(daily.id).overdue >= 7 * 86400
    schedules.fire_due()
    [job], view = pending(redis), schedules.get(daily.id)
    assert (view.last_tick, view.next_tick, view.skipped) == (missed, upcoming, 0)
    assert (view.job_id, view.job_state) == (job["id"], "waiting")


def test_ticks_are_skipped_until_php_takes_the_last_job(schedules, redis, make_due):
    schedules.declare_spec(POOL, [REPORT])
    for ago in 3, 2, 1:
        make_due(REPORT, ago)
        schedules.fire_due()
    [first], view = pending(redis), schedules.get(REPORT.id)
    assert (view.outcome, view.skipped, view.job_id) == ("skipped", 2, first["id"])

    assert view.job_state == "waiting"
    redis.rpop("queue:q:pending")
    assert schedules.get(REPORT.id).job_state == "started"
    make_due(REPORT)
    schedules.fire_due()
    [second], view = pending(redis), schedules.get(REPORT.id)
    assert (view.outcome, view.skipped, view.job_id) == ("queued", 2, second["id"])


def test_run_now_leaves_the_next_tick_and_adds_no_second_job(schedules, redis):
    schedules.declare_spec(POOL, [REPORT])
    upcoming = schedules.get(REPORT.id).next_tick
    fired, again = schedules.run_now(REPORT.id), schedules.run_now(REPORT.id)
    [job], view = pending(redis), schedules.get(REPORT.id)
    assert (fired, again) == (("queued", job["id"]), ("skipped", job["id"]))
    assert (view.next_tick, view.outcome, view.manual, view.skipped) == (upcoming, "queued", 1, 0)
    assert schedules.run_now("unknown") is None


def test_every_call_may_be_sent_twice(schedules, redis, make_due, monkeypatch):
    run, taken = RedisConnection.run, []

    def twice(*arguments):
        run(*arguments)
        taken.extend(redis.rpop("queue:q:pending", 10) or [])
        return run(*arguments)

    monkeypatch.setattr(RedisConnection, "run", twice)
    schedules.declare_spec(POOL, [REPORT])
    make_due(REPORT)
    schedules.fire_due()
    assert schedules.run_now(REPORT.id).outcome == "queued"
    assert (len(taken), pending(redis), schedules.get(REPORT.id).skipped) == (2, [], 0)


def test_a_full_redis_still_gets_the_tick(schedules, redis, client, make_due):
    schedules.declare_spec(POOL, [REPORT])
    make_due(REPORT)
    redis.config_set("maxmemory", 1)
    with pytest.raises(RedisFullError):
        client.push("q", "other")
    schedules.fire_due()
    assert [job["job"] for job in pending(redis)] == ["report"]


def test_a_broken_queue_keeps_its_ticks_and_holds_up_no_other(schedules, redis, make_due, caplog):
    broken = [schedule(payload=[n], queue="broken") for n in range(12)]
    schedules.declare_spec(POOL, [*broken, REPORT])
    for each in broken:
        make_due(each, ago=10)
    make_due(REPORT)
    redis.set("queue:broken:pending", "text")
    assert schedules.fire_due() == schedules.fire_due() == 1
    assert len(pending(redis)) == 1
    assert caplog.text.count("queue:broken:pending is a string") == 12
    with pytest.raises(RedisError, match="is a string"):
        schedules.run_now(broken[0].id)

    redis.delete("queue:broken:pending")
    schedules.fire_due()
    assert len(pending(redis, "broken")) == 12


def test_a_job_joins_the_end_that_its_owner_pushes_to(schedules, redis, worker, make_due):
    worker(REPORT, push_side="right")
    redis.rpush("queue:q:pending", '{"job": "earlier"}')
    make_due(REPORT)
    schedules.fire_due()
    assert [job["job"] for job in pending(redis)] == ["earlier", "report"]


@pytest.mark.parametrize("source", ["code", "spec"])
def test_ticks_follow_a_change_of_push_side(schedules, redis, redis_server, worker, source):
    for side in "left", "right":
        if source == "code":
            worker(REPORT, push_side=side).leave()
        else:
            given = {"redis_url": redis_server.url, "push_side": side}
            with closing(Store(load(given, environ={}))) as pools:
                pools.schedules.declare_spec(POOL, [REPORT])
    redis.rpush("queue:q:pending", '{"job": "earlier"}')
    schedules.run_now(REPORT.id)
    assert [job["job"] for job in pending(redis)] == ["earlier", "report"]


def test_the_next_tick_counts_as_a_delayed_job_does(store, schedules, redis, make_due):
    def seen(within):
        view = store.snapshot(due_within=within).queues["q"]
        return view.due, view.overdue // 100, view.delayed

    schedules.declare_spec(POOL, [REPORT, CLEANUP])
    assert redis.hget("qwp:tally:q", "tick") == b"%d" % schedules.get(REPORT.id).next_tick
    move_tick(redis, schedules.get(REPORT.id), 1000)
    assert (seen(500), seen(1001)) == ((0, 0, 0), (1, 0, 0))
    make_due(CLEANUP, ago=300)
    assert (seen(0), seen(1001)) == ((1, 3, 0), (2, 3, 0))
    schedules.fire_due()
    assert (seen(0), seen(1001)) == ((0, 0, 0), (1, 0, 0))


def test_an_edited_expression_forgets_the_missed_tick_but_not_its_past(schedules, redis, make_due):
    edited = schedule(cron=RARELY_TOO)
    schedules.declare_spec(POOL, [REPORT])
    _, job_id = schedules.run_now(REPORT.id)
    redis.delete("queue:q:pending")
    make_due(REPORT, ago=60)
    schedules.declare_spec(POOL, [edited])
    schedules.fire_due()
    now, [view] = schedules.all()
    assert (view.schedule, view.next_tick, view.job_id) == (edited, edited.next_tick(now), job_id)
    assert pending(redis) == []


def test_an_edited_payload_keeps_its_tick_and_sees_the_job_that_waits(schedules, redis, make_due):
    second, third = schedule(payload={"v": 2}), schedule(payload={"v": 3})
    schedules.declare_spec(POOL, [REPORT])
    make_due(REPORT)
    schedules.declare_spec(POOL, [second])
    schedules.fire_due()
    schedules.declare_spec(POOL, [third])
    assert schedules.run_now(third.id).outcome == "skipped"
    assert [job["payload"] for job in pending(redis)] == [{"v": 2}]


def test_a_schedule_lasts_while_any_pool_has_it_and_then_leaves_no_key(schedules, redis, worker):
    schedules.declare_spec("shop/other", [REPORT, CLEANUP])
    worker(REPORT).leave()
    assert schedules.get(REPORT.id).owners == {POOL: "code", "shop/other": "spec"}
    assert schedules.owners() == [POOL, "shop/other"]
    schedules.remove("shop/other")
    schedules.declare_spec(POOL, [])
    assert in_force(schedules) == {REPORT}
    schedules.remove_code(POOL)
    assert redis.keys() == [b"qwp:queues"]


def test_one_pools_edit_leaves_the_other_pools_schedule(schedules, redis):
    edited = schedule(payload={"v": 2})
    for pool in POOL, "shop/other":
        schedules.declare_spec(pool, [REPORT])
    schedules.run_now(REPORT.id)
    schedules.declare_spec(POOL, [edited])
    assert in_force(schedules) == {REPORT, edited}
    assert schedules.run_now(edited.id).outcome == "queued"


@pytest.mark.parametrize("new_code", [(), (CLEANUP,)])
@pytest.mark.parametrize("ending", ["leaves", "draining", "standby", "dies"])
def test_a_revisions_schedules_go_with_its_last_worker(schedules, redis, worker, new_code, ending):
    first, last, new = worker(REPORT), worker(REPORT), worker(*new_code)
    first.leave()
    new.look()
    last.look()
    assert in_force(schedules) == {REPORT, *new_code}
    if ending == "dies":
        redis.zadd("qwp:leases", {last.id: 1})
    elif ending == "leaves":
        last.leave()
    else:
        last.beat(WorkerState(ending))
    new.look(drop_others=False)
    assert REPORT in in_force(schedules)
    new.look()
    assert in_force(schedules) == {*new_code}


def test_an_edit_wins_in_a_rollout_through_a_restart_and_until_a_rollback(schedules, worker):
    edited = schedule(payload={"v": 2})
    old, new = worker(REPORT, CLEANUP), worker(edited, CLEANUP)
    old.look()
    assert in_force(schedules) == {edited, CLEANUP}
    old.leave()
    new.look()
    restarted = worker(REPORT, CLEANUP)
    assert in_force(schedules) == {edited, CLEANUP}
    new.leave()
    restarted.look()
    assert in_force(schedules) == {REPORT, CLEANUP}


def test_a_declaration_names_the_last_pod_to_start_with_it(schedules, worker):
    first, second = worker(REPORT), worker(REPORT)
    first.look()
    [declaration] = schedules.declared(POOL).code
    assert declaration.pod == second.id


def test_outside_pools_workers_that_share_a_queue_are_one_application(schedules, worker):
    worker(REPORT, pool="", queues="q").leave()
    worker(pool="shop/other", queues="q")
    worker(CLEANUP, pool="", queues="elsewhere")
    assert in_force(schedules) == {REPORT, CLEANUP}
    worker(pool="", queues="q,added")
    assert in_force(schedules) == {CLEANUP}


@pytest.mark.parametrize(
    ("handlers", "queues", "is_same"),
    [
        ("/releases/2/reports.py", "reports,added", True),
        ("reports", "", True),
        ("reports_v2.py", "default,reports", True),
        ("/releases/1/mail.py", "mail,default", False),
        ("mail", "", False),
        ("reports.py", "renamed", False),
    ],
)
def test_an_application_is_known_by_its_module_and_queues(
    schedules, worker, handlers, queues, is_same
):
    worker(REPORT, pool="", handlers="/releases/1/reports.py", queues="reports,default").leave()
    worker(pool="", handlers=handlers, queues=queues)
    assert in_force(schedules) == (set() if is_same else {REPORT})


def test_one_run_without_queues_is_forgotten(schedules, worker):
    worker(REPORT, pool="").leave()
    worker(REPORT, pool="", queues="reports").leave()
    worker(pool="", queues="mail")
    assert in_force(schedules) == {REPORT}


def test_one_run_on_other_queues_does_not_take_a_live_workers_schedules_over(schedules, worker):
    usual = worker(REPORT, pool="", queues="reports")
    worker(REPORT, pool="", queues="other").leave()
    usual.look()
    usual.leave()
    worker(pool="", queues="reports")
    assert in_force(schedules) == set()


def test_a_worker_drops_its_last_schedule_after_a_reload(schedules, worker, caplog):
    caplog.set_level("INFO", "qwp")
    live = worker(REPORT)
    live.look()
    live.reload()
    assert in_force(schedules) == set()
    assert [(each.message, each.schedule) for each in caplog.records] == [
        (f"{verb} a schedule: {RARELY} in UTC", REPORT.id) for verb in ("added", "removed")
    ]


def test_removing_by_hand_takes_every_owners_and_revisions_version(schedules, redis, worker):
    edited = schedule(payload={"v": 2})
    for each in worker(REPORT, CLEANUP), worker(edited, CLEANUP), worker(edited, pool=""):
        each.leave()
    schedules.declare_spec("shop/deleted", [edited])
    schedules.remove_schedule(schedules.get(edited.id))
    assert in_force(schedules) == {CLEANUP}
    schedules.remove_schedule(schedules.get(CLEANUP.id))
    assert redis.keys() == [b"qwp:queues"]


@pytest.mark.parametrize("code", [(REPORT,), (REPORT, CLEANUP)])
def test_a_live_worker_declares_again_what_was_removed_by_hand(schedules, worker, code):
    live = worker(*code)
    schedules.remove_schedule(schedules.get(REPORT.id))
    assert REPORT not in in_force(schedules)
    live.look()
    assert in_force(schedules) == {*code}


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ({"cron": "30 2 * * *"}, "2097-07-01T02:30Z"),
        ({"cron": "0 1 * * *"}, "2097-07-02T01:00Z"),  # today's has passed, and is not made up for
        ({"timezone": "Europe/Lisbon"}, "2097-07-02T01:00Z"),
        ({"payload": {"full": True}}, "2097-07-01T02:00Z"),  # the missed tick is kept
    ],
)
def test_the_next_tick_of_a_schedule_that_is_edited_at_a_given_time(
    schedules, monkeypatch, edit, expected
):
    def declare_at(moment, **changes):
        now = datetime.fromisoformat(moment).timestamp()
        monkeypatch.setattr(declarations, "read", lambda *args: read(*args)._replace(now=now))
        nightly = {"cron": "0 2 * * *", "queue": "q", "job": "nightly"}
        schedules.declare_spec(POOL, [Schedule.parse(**nightly | changes)])

    read = declarations.read
    declare_at("2097-06-30T12:00Z")
    declare_at("2097-07-01T02:10Z", **edit)

    [view] = schedules.all().schedules
    assert view.next_tick == datetime.fromisoformat(expected).timestamp()
