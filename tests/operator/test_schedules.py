"""A pool's schedules, on a real Redis: declared, fired, declared again, and removed."""

import json
from contextlib import closing

import msgspec
import pytest

from qwp.config.settings import load
from qwp.errors import SettingError
from qwp.protocol import WorkerInfo, WorkerState
from qwp.schedules import Schedule
from qwp.store import Store
from qwp_operator.controller.metrics import PoolCollector, PoolMetrics
from qwp_operator.controller.pool_schedules import PoolSchedules
from qwp_operator.controller.sweeper import Scope, Sweeper
from qwp_operator.policy import manifests
from qwp_operator.policy.schedules import are_expected
from qwp_operator.queues import ticker
from qwp_operator.queues.pool_redis import PoolRedis, RedisTarget
from tests.operator.passes import Passes
from tests.operator.pools import pod, pool
from tests.support.ticks import move_tick
from tests.support.wait import wait_until

YEARLY = {"cron": "0 2 29 2 *", "queue": "emails", "job": "digest"}
IN_CODE = Schedule.parse("0 3 29 2 *", "emails", "from_code")


class Leader:
    """An operator's threads. `pools` are the names of those that exist in its cluster."""

    def __init__(self, url, pools, lease="lease-1", namespaces=()):
        self.url, self.pools, self.loops = url, pools, []
        scope = Scope(lease, namespaces, lambda *key: "/".join(key) in pools)
        self.ticker, self.sweeper = ticker.Ticker(), Sweeper(scope, lambda: None)

    def add(self, key, *pods, **spec):
        self.pools.add(key)
        self.loops.append(Loop(self, key, *pods, **spec))
        self.loops[-1].run()
        return self.loops[-1]

    def stop(self):
        self.sweeper.stop()
        for loop in self.loops:
            loop.schedules.close()


class Loop(Passes):
    def __init__(self, leader, key, *pods, **spec):
        super().__init__(*pods, **spec)
        self.key, self.metrics = key, PoolMetrics(*key.split("/"))
        self.schedules = PoolSchedules(leader.ticker, leader.sweeper, self.metrics)
        self.connect(leader.url)

    def connect(self, url, prefix=""):
        self.redis = PoolRedis(RedisTarget(url, key_prefix=prefix), lambda: None)

    def run(self, seconds=1, changed=True):
        for _ in range(seconds):
            snapshot = self.redis.snapshot(["emails"], 10, self.key)
            expected = are_expected(self.status, snapshot)
            self.declared = self.schedules.read(self.redis, changed, expected, self.now)
            size = super().run(snapshot=snapshot)
            self.schedules.apply(self.redis, self.plan.scheduling)
        return size

    def metric(self, name):
        families = PoolCollector(lambda: True, lambda: [self.metrics]).collect()
        return [s.value for family in families for s in family.samples if s.name == name]


@pytest.fixture
def lead(redis_server, monkeypatch):
    monkeypatch.setattr(ticker, "_LIST_EVERY", 0)
    leaders = []

    def lead(*pools, **scope):
        leaders.append(Leader(redis_server.url, set(pools), **scope))
        return leaders[-1]

    yield lead
    for leader in leaders:
        leader.stop()


@pytest.fixture
def start(redis_server):
    """Make a worker of shop/emails live on a pod. Returns a function that ends it."""

    def start(on_pod, *schedules, job_timeout=60, state=WorkerState.WORKING):
        given = {"redis_url": redis_server.url, "pool": "shop/emails", "pod": on_pod, "lease": 3600}
        store, worker = Store(load(given, environ={})), f"worker-{on_pod}"
        store.workers.beat(worker, WorkerInfo(job_timeout=job_timeout), state, [])
        if schedules:
            store.worker_schedules(worker).declare(schedules)
        return lambda: store.workers.leave(worker)

    return start


def jobs_scheduled(store):
    return [view.schedule.job for view in store.schedules.all().schedules]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"cron": "0 24 * * *"}, r'schedules\[1\]: .*digest.*"0 24 \* \* \*" has a bad hour'),
        ({"cron": "02:00"}, "needs five fields"),
        ({"cron": "@reboot"}, "needs five fields"),
        ({"timeZone": "Lisbon"}, r'schedules\[1\]: .*"Lisbon" is not a time zone'),
        ({"queue": "*"}, "cannot be the name of a queue"),
        ({"payload": "text"}, r"spec.schedules\[1\].payload"),
        ({"payload": ["x" * 70_000]}, "over a schedule's limit"),
    ],
)
def test_a_mistake_is_refused_by_name(change, words):
    with pytest.raises(SettingError, match=words):
        pool(schedules=[YEARLY, YEARLY | change])


def test_schedules_are_no_part_of_the_deployment():
    assert manifests.deployment(pool(schedules=[YEARLY])) == manifests.deployment(pool())


def test_a_pool_without_schedules_writes_nothing(lead, redis_server):
    loop = lead().add("shop/emails")
    assert loop.run() == 0
    assert redis_server.client.keys() == []


def test_a_pool_without_schedules_is_read_again_only_on_a_sign_of_them(
    lead, start, store, redis_server
):
    loop = lead().add("shop/emails")
    start("a", IN_CODE)()
    loop.run(20, changed=False)
    assert not loop.declared.code

    move_tick(redis_server.client, store.schedules.all().schedules[0], 8)
    loop.run(changed=False)
    assert loop.status.code_schedules == 1
    redis_server.client.flushall()
    loop.run(5, changed=False)
    assert loop.plan.scheduling.needs_pod


def test_a_tick_that_wakes_a_pool_with_tenants_limits_is_said_to_be_due(lead, store, redis_server):
    limits = {"fairBy": "system_id", "tenantConcurrency": ["emails=2"]}
    loop = lead().add("shop/emails", schedules=[YEARLY], worker=limits)
    move_tick(redis_server.client, store.schedules.all().schedules[0], 8)
    assert loop.run() == 1
    assert "due soon" in loop.status.reason and "limits" not in loop.status.reason


def test_a_tick_wakes_the_pool_and_is_fired_with_its_payload_as_written(lead, store, redis_server):
    payload = {"id": 2**63 - 1, "list": [], "map": {}, "none": None, "text": "ação"}
    loop = lead().add("shop/emails", schedules=[YEARLY | {"payload": payload}])
    assert loop.run() == 0
    [view] = store.schedules.all().schedules
    move_tick(redis_server.client, view, 2)
    assert loop.run() == 1

    [job] = wait_until(lambda: redis_server.client.lrange("queue:emails:pending", 0, -1))
    assert json.loads(job)["payload"] == payload

    move_tick(redis_server.client, view, -3600)
    wait_until(lambda: loop.metric("qwp_schedule_skipped_ticks_total") == [1])
    assert loop.metric("qwp_schedule_overdue_seconds") == [0]
    assert redis_server.client.llen("queue:emails:pending") == 1


def test_a_tick_that_cannot_be_queued_shows_as_overdue(lead, store, redis_server):
    leader = lead()
    loop = leader.add("shop/emails", schedules=[YEARLY | {"queue": "broken"}])
    other = leader.add("shop/other")
    redis_server.client.set("queue:broken:pending", "no list")
    move_tick(redis_server.client, store.schedules.all().schedules[0], -600)
    wait_until(lambda: sum(loop.metric("qwp_schedule_overdue_seconds")) >= 600)
    assert other.metric("qwp_schedule_overdue_seconds") == []


def test_the_codes_ticks_are_fired_with_no_pod_even_if_the_pool_is_disabled(
    lead, start, store, redis_server
):
    start("a", IN_CODE)()
    loop = lead().add("shop/emails", enabled=False)
    move_tick(redis_server.client, store.schedules.all().schedules[0], -1)
    wait_until(lambda: redis_server.client.llen("queue:emails:pending") == 1)
    assert loop.run() == 0


def test_redis_follows_the_spec(lead, store):
    loop = lead().add("shop/emails", schedules=[YEARLY, YEARLY | {"job": "report"}])
    assert jobs_scheduled(store) == ["digest", "report"]
    loop.run()
    assert loop.plan.scheduling.spec is None
    loop.pool = pool()
    loop.run()
    assert jobs_scheduled(store) == []


def test_what_redis_loses_is_declared_again_even_by_a_new_leader(lead, start, store, redis_server):
    start("a", IN_CODE)()
    loop = lead().add("shop/emails", schedules=[YEARLY])
    assert (loop.run(), loop.status.code_schedules) == (0, 1)

    redis_server.client.flushall()
    loop.change_leader()
    assert (loop.run(), loop.plan.decision.code) == (1, "Declaring")
    assert jobs_scheduled(store) == ["digest"]

    start("b", IN_CODE)
    loop.set_pods(pod("b"))
    loop.run()
    assert not loop.plan.scheduling.needs_pod
    assert jobs_scheduled(store) == ["digest", "from_code"]


def test_a_rollout_keeps_one_pod_until_it_has_dropped_the_old_codes_schedules(lead, start, store):
    start("a", IN_CODE)()
    start("b")
    pods = pod("a", "old", stopping=True), pod("b")
    loop = lead().add("shop/emails", *pods, scaling={"scaleDownDelaySeconds": 0})
    assert (loop.plan.decision.replicas, loop.plan.decision.code) == (1, "Declaring")

    store.schedules.remove_code("shop/emails")
    loop.run(30)
    assert (loop.status.code_schedules, loop.plan.decision.replicas) == (None, 0)


@pytest.mark.parametrize(
    ("state", "seconds"), [(WorkerState.STANDBY, 60), (WorkerState.WORKING, 10)]
)
def test_a_worker_that_has_had_no_chance_to_declare_does_not_show_that_the_code_has_none(
    lead, start, redis_server, state, seconds
):
    start("a", IN_CODE)
    loop = lead().add("shop/emails", pod("a"), scaling={"scaleDownDelaySeconds": 0})
    redis_server.client.flushall()
    stop = start("a", state=state)
    loop.run(seconds)
    stop()
    loop.set_pods(replicas=0)
    assert (loop.run(60), loop.plan.decision.code) == (1, "Declaring")
    assert loop.status.code_schedules == 1


def test_an_old_pod_that_declared_the_same_schedules_last_keeps_no_pod_while_it_drains(lead, start):
    start("b", IN_CODE)
    start("a", IN_CODE, state=WorkerState.DRAINING)
    draining = pod("a", "old", stopping=True)
    loop = lead().add("shop/emails", draining, pod("b"), scaling={"scaleDownDelaySeconds": 0})
    assert loop.run(30) == 0
    loop.set_pods(draining)
    assert (loop.run(5), loop.status.code_schedules) == (0, 1)


def test_a_rollback_to_the_first_release_removes_the_codes_schedules(lead, start, store):
    start("a", IN_CODE)
    start("b", job_timeout=0)
    loop = lead().add("shop/emails", pod("a", "old"), pod("b"), schedules=[YEARLY])
    assert jobs_scheduled(store) == ["digest", "from_code"]

    loop.set_pods(pod("a", "old", stopping=True), pod("b"))
    loop.run()
    assert jobs_scheduled(store) == ["digest"]
    loop.set_pods()
    loop.run()
    assert not loop.plan.scheduling.needs_pod


def test_a_deleted_pools_schedules_go_and_the_codes_with_its_last_worker(lead, start, store):
    stop, leader = start("a", IN_CODE), lead()
    loop = leader.add("shop/emails", pod("a"), schedules=[YEARLY])
    leader.pools.clear()
    loop.schedules.close()
    wait_until(lambda: jobs_scheduled(store) == ["from_code"])
    stop()
    wait_until(lambda: not store.schedules.owners())
    assert jobs_scheduled(store) == []


def test_a_new_leader_removes_only_its_own_deleted_pools(lead, start, store):
    ours, other_cluster = lead(), lead(lease="lease-2")
    for key in "shop/zz-deleted", "shop/invalid", "unwatched/deleted":
        ours.add(key, schedules=[YEARLY])
    other_cluster.add("shop/theirs", schedules=[YEARLY])
    store.schedules.declare_spec("shop/unclaimed", [IN_CODE])
    ours.stop()
    other_cluster.stop()

    lead("shop/invalid", namespaces=["shop"]).add("shop/without-schedules")
    wait_until(lambda: "shop/zz-deleted" not in store.schedules.owners())
    kept = ["shop/invalid", "shop/theirs", "shop/unclaimed", "unwatched/deleted"]
    assert store.schedules.owners() == kept


def test_a_pool_that_moves_leaves_none_behind(lead, store, settings, redis_server):
    loop = lead().add("shop/emails", schedules=[YEARLY])
    loop.connect(redis_server.url, prefix="new:")
    loop.run()
    wait_until(lambda: not jobs_scheduled(store))
    with closing(Store(msgspec.structs.replace(settings, key_prefix="new:"))) as moved:
        assert jobs_scheduled(moved) == ["digest"]


def test_another_name_for_the_same_redis_is_no_move(lead, start, store, redis_server):
    start("a", IN_CODE)()
    leader = lead()
    loop = leader.add("shop/emails")
    deleted = leader.add("shop/zz-deleted", schedules=[YEARLY])
    loop.connect(redis_server.url.replace("127.0.0.1", "localhost"))
    loop.run()
    leader.pools.remove(deleted.key)
    deleted.schedules.close()
    wait_until(lambda: "shop/zz-deleted" not in store.schedules.owners(), what="a sweep")
    assert jobs_scheduled(store) == ["from_code"]


def test_the_specs_ticks_follow_a_change_of_push_side(lead, store, redis_server):
    loop = lead().add("shop/emails", schedules=[YEARLY])
    loop.pool = pool(schedules=[YEARLY], redis={"url": redis_server.url, "pushSide": "right"})
    loop.redis = PoolRedis(RedisTarget(redis_server.url, push_side="right"), lambda: None)
    loop.run()
    redis_server.client.rpush("queue:emails:pending", "earlier")
    store.schedules.run_now(store.schedules.all().schedules[0].id)
    assert redis_server.client.lindex("queue:emails:pending", 0) == b"earlier"
    loop.run()
    assert loop.plan.scheduling.spec is None


def test_a_last_call_after_its_pool_has_gone_leaves_no_connection(redis_server):
    redis = PoolRedis(RedisTarget(redis_server.url), lambda: None)
    before = len(redis_server.client.client_list())
    redis.close()

    assert redis.schedule_owners() == []

    wait_until(lambda: len(redis_server.client.client_list()) == before)
