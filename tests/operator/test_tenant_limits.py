"""The size of a pool whose tenants have limits, under both rules, and folding their lists back."""

import json
from dataclasses import replace

import pytest
from msgspec import structs

from qwp.errors import SettingError
from qwp.protocol import QueueView, Snapshot, TenantsView, Usage, WorkerState, duration_bucket
from qwp_operator.controller.metrics import PoolCollector, PoolMetrics
from qwp_operator.policy.follow_up import follow_up
from tests.operator.passes import Passes, worker
from tests.operator.pools import applier, connect, pod, pool
from tests.support.tenants import Consumer, jobs_of, tenant_keys
from tests.support.wait import wait_until

BY_LENGTH = {"targetPendingPerReplica": 1, "scaleDownDelaySeconds": 5}
BY_WAIT = {"targetWaitSeconds": 30}
both_rules = pytest.mark.parametrize("scaling", [BY_LENGTH, BY_WAIT], ids=["length", "wait"])


class Backlog:
    """Tenants with 10,000 jobs each, on pods of 8 slots that take 5 s to start."""

    def __init__(self, scaling, tenants, concurrency=None, per_second=None, seconds=1.0, **more):
        limits = {"tenantConcurrency": [f"emails={concurrency}"]} if concurrency else {}
        limits |= {"tenantRateLimit": [f"emails={per_second}/s"]} if per_second else {}
        settings = {"fairBy": "system_id", "concurrency": 8} | limits | more
        self.passes = Passes(scaling=scaling | {"maxReplicas": 100}, worker=settings)
        self.tenants, self.seconds = tenants, seconds
        self.concurrency, self.per_second = concurrency, per_second
        self.fair_by, self.most_running = "system_id", 10**6
        self.ready_at, self.busy_seconds, self.sizes = [], {}, []

    def run(self, seconds):
        for _ in range(seconds):
            passes = self.passes
            wanted = passes.workload.replicas
            self.ready_at = (self.ready_at + [passes.now + 5] * wanted)[:wanted]
            known = {one.name: one for one in passes.workload.pods}
            passes.set_pods(
                *(
                    replace(known.get(str(n), pod(str(n))), ready=at <= passes.now)
                    for n, at in enumerate(self.ready_at)
                )
            )
            self.sizes.append(passes.run(snapshot=self._snapshot()))
        return self.sizes[-1]

    def _snapshot(self):
        now, workers = self.passes.now, {}
        each = self.concurrency or round(self.per_second * self.seconds)
        allowed = self.tenants * each
        left = min(allowed, self.most_running)
        for one in filter(lambda one: one.ready, self.passes.workload.pods):
            held = min(left, 8)
            left -= held
            busy = self.busy_seconds[one.uid] = self.busy_seconds.get(one.uid, 0) + held
            runs = {duration_bucket(self.seconds): (int(busy / self.seconds), busy)}
            workers[one.uid] = worker(
                one.uid,
                held,
                slots=8,
                state=WorkerState.WORKING,
                fair_by=self.fair_by,
                seen_at=now,
                active_at=now,
                usage=Usage(busy, 0, {"emails": runs} if busy else {}),
            )
        running, jobs = sum(one.held for one in workers.values()), self.tenants * 10_000
        startable = allowed - running if self.concurrency else self.tenants * self.per_second
        limited = self.tenants if running == allowed else 0
        view = QueueView(
            pending=jobs,
            processing=running,
            owned=running,
            oldest_wait=now,
            processed_total=int(sum(self.busy_seconds.values()) / self.seconds),
            tenants=TenantsView("system_id", jobs, startable, self.tenants, limited),
        )
        return Snapshot(now, {"emails": view}, workers)


@both_rules
@pytest.mark.parametrize(
    "limit", [{"concurrency": 2}, {"concurrency": 8}, {"per_second": 100, "seconds": 0.05}]
)
def test_a_backlog_that_waits_for_its_tenants_limit_adds_no_pods(scaling, limit):
    backlog = Backlog(scaling, tenants=1, **limit)
    backlog.run(300)
    assert set(backlog.sizes) == {1}
    passes = backlog.passes
    assert passes.plan.decision.code == "TenantLimited"
    assert "Tenants' limits hold back 10,000 jobs" in passes.status.reason
    assert passes.status.pending == 10_000
    assert passes.condition("ScalingLimited") == ("False", "NotLimited")


def test_such_a_backlog_is_not_late():
    backlog = Backlog(BY_WAIT, tenants=1, concurrency=2)
    backlog.run(300)
    wait = backlog.passes.memory.rule_history.wait
    assert (wait.longest_wait, wait.job_starts.late) == (0, 0)


@pytest.mark.parametrize("scaling", [BY_LENGTH, {}, BY_WAIT], ids=["length", "defaults", "wait"])
@pytest.mark.parametrize("limit", [{"concurrency": 2}, {"per_second": 4, "seconds": 0.5}])
def test_many_tenants_get_the_pods_that_they_can_fill_and_keep_just_those(scaling, limit):
    backlog = Backlog(scaling, tenants=100, **limit)
    assert backlog.run(90) == 25
    backlog.run(300)
    assert max(backlog.sizes) == 25 == min(backlog.sizes[90:])


def test_the_queues_own_rate_limit_still_holds():
    backlog = Backlog(BY_WAIT, tenants=100, concurrency=2, rateLimit=["emails=4/s"])
    backlog.most_running = 4
    backlog.run(120)
    assert set(backlog.sizes) == {1}


@both_rules
def test_workers_that_ignore_the_limits_are_sized_as_before(scaling):
    backlog = Backlog(scaling, tenants=1, concurrency=2)
    backlog.fair_by = ""
    assert backlog.run(20) > 10
    assert "limits" not in backlog.passes.status.reason


@both_rules
@pytest.mark.parametrize("flood", [{"pending": 10**6}, {"delayed": 10**6, "due": 10**6}])
def test_jobs_whose_tenants_are_unknown_start_one_pod(scaling, flood):
    limits = {"fairBy": "system_id", "tenantConcurrency": ["emails=2"]}
    passes = Passes(scaling=scaling, worker=limits)
    assert passes.run(60, **flood) == 1
    assert passes.plan.decision.code == "Sorting"
    assert Passes(scaling=scaling, worker=limits).run(paused=True, **flood) == 0


def test_turns_without_limits_and_other_queues_are_sized_as_before():
    assert Passes(worker={"fairBy": "system_id"}).run(pending=50) == 5
    limits = {"fairBy": "system_id", "tenantConcurrency": ["partner=2"]}
    queues = {"emails": QueueView(pending=50), "partner": QueueView(pending=10**6)}
    passes = Passes(queues=list(queues), worker=limits)
    assert passes.run(snapshot=Snapshot(0, queues, {})) == 5


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"worker": {"tenantConcurrency": ["emails=2"]}}, "needs --fair-by"),
        ({"worker": {"fairBy": "id", "tenantRateLimit": ["email=2/s"]}}, "names email,"),
    ],
)
def test_a_mistake_is_refused_by_name(spec, words):
    with pytest.raises(SettingError, match=words):
        pool(**spec)


@pytest.fixture
def fair(redis_server):
    """A worker on pod `a`, whose tenant has 500 jobs in its list and is at its limit."""
    fair = Consumer(
        redis_server.url,
        queues=["emails"],
        pool="shop/emails",
        pod="a",
        tenant_concurrency=["emails=1"],
    )
    redis_server.client.lpush("queue:emails:pending", *jobs_of("bulk", 501))
    fair.sort()
    assert fair.take(2) == ["bulk0"]
    yield fair
    fair.store.close()


@pytest.fixture
def one_pass(api_port, redis_server):
    """Plan on a real snapshot, and apply that to Redis."""
    redis, writer = connect(redis_server.url), applier(redis_server.url)

    def one_pass(passes):
        passes.run(snapshot=redis.snapshot(["emails"], 10, "shop/emails"))
        applied = writer.apply(replace(passes.plan, grow=None, demand=None), "shop/emails")
        return follow_up(passes.observed, passes.plan, applied, passes.now)

    yield one_pass
    redis.close()


@both_rules
@pytest.mark.parametrize(
    ("rate", "earlier", "running", "waits_for_a_pod"),
    [
        ("50/s", [], "other", True),
        ("50/s", [0.1 * n for n in range(50)], "bulk", True),
        ("50/s", [1.05] * 50, "bulk", False),
        ("1000/m", [0.005 * n for n in range(100)], "bulk", False),
        ("3/h", [10] * 3, "other", False),
    ],
    ids=["behind long jobs", "a fifth of its rate", "window just opened", "a burst", "used up"],
)
def test_a_full_pool_grows_only_for_a_tenant_that_falls_behind_its_rate(
    redis_server, scaling, rate, earlier, running, waits_for_a_pod
):
    """`earlier` says how many seconds ago each of bulk's finished jobs started."""
    limits, redis = [f"emails={rate}"], redis_server.client
    fair = Consumer(redis_server.url, queues=["emails"], tenant_rate_limit=limits)
    redis.lpush("queue:emails:pending", *jobs_of("bulk", 1))
    fair.sort()
    fair.settle(*fair.take(1))
    [starts] = redis.keys("qwp:tenant*rate*")
    redis.lpush("queue:emails:pending", *jobs_of(running, 2))
    fair.sort()
    assert len(fair.take(2)) == 2
    redis.lpush("queue:emails:pending", *jobs_of("bulk", 200))
    fair.sort()
    snapshot = _with_starts(fair.store, redis, starts, earlier)
    fair.store.close()

    settings = {"fairBy": "system_id", "concurrency": 2, "tenantRateLimit": limits}
    passes = Passes(pod("a"), scaling=scaling, worker=settings)
    quick = {"emails": {duration_bucket(0.001): (2000, 2.0)}}
    for second in range(40):
        age = second if waits_for_a_pod else 0
        usage = Usage(2 + 2 * second, 2 * age, quick)
        full = worker("a", 2, slots=2, state=WorkerState.WORKING, fair_by="system_id")
        workers = {"a": structs.replace(full, seen_at=second, usage=usage)}
        view = structs.replace(snapshot.queues["emails"], oldest_wait=second)
        passes.run(snapshot=Snapshot(second, {"emails": view}, workers))
    assert (passes.workload.replicas > 1) == waits_for_a_pod
    assert ("would not start sooner" in passes.status.reason) != waits_for_a_pod


def _with_starts(store, redis, key, ages):
    """A snapshot that was taken right after the tenant's starts were given these ages."""

    def attempt():
        seconds, microseconds = redis.time()
        now = seconds + microseconds / 1e6
        redis.delete(key)
        if ages:
            redis.rpush(key, *(round((now - age) * 1000) for age in ages))
        snapshot = store.snapshot(["emails"])
        return snapshot.now - now < 0.1 and snapshot

    return wait_until(attempt)


def test_the_metrics_count_tenants_without_naming_them(fair, one_pass):
    passes = Passes(pod("a"), worker={"fairBy": "system_id", "tenantConcurrency": ["emails=1"]})
    step, metrics = one_pass(passes), PoolMetrics("shop", "emails")
    metrics.update(passes.observed, passes.plan, step)
    families = PoolCollector(lambda: True, lambda: [metrics]).collect()
    samples = [sample for family in families for sample in family.samples]
    assert {(s.name, s.labels.get("state")): s.value for s in samples if "tenant" in s.name} == {
        ("qwp_queue_tenants", "waiting"): 1,
        ("qwp_queue_tenants", "limited"): 1,
        ("qwp_queue_tenant_limited_jobs", None): 500,
    }
    assert "bulk" not in str(samples)
    assert passes.workload.replicas == 1


def test_lists_are_folded_back_once_no_worker_of_any_pool_sees_them(fair, one_pass, redis_server):
    def pending():
        return [json.loads(job)["id"] for job in redis.lrange("queue:emails:pending", 0, -1)]

    redis, given = redis_server.client, {"queues": ["emails"]}
    old = Consumer(redis_server.url, **given, fair_by="", pool="shop/emails", pod="b")
    elsewhere = Consumer(redis_server.url, **given, pool="shop/other")
    passes = Passes(pod("b"), replicas=1)
    fair.settle("bulk0")
    fair.store.workers.leave(fair.id)
    assert not one_pass(passes).events
    assert passes.plan.to_merge == ["emails"] and not pending()

    elsewhere.store.workers.leave(elsewhere.id)
    assert [event.reason for event in one_pass(passes).events] == ["TenantsMerged"]
    assert pending() == [f"bulk{number}" for number in range(500, 0, -1)]
    assert not tenant_keys(redis)
    assert not one_pass(passes).events
    old.store.close()
    elsewhere.store.close()
