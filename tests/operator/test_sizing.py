"""Scenarios for the size of a pool, from a snapshot of Redis to the decision."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qwp.protocol import QueueView, Snapshot, WorkerView
from qwp_operator.policy.demand import Demand
from qwp_operator.policy.observed import DeploymentView, Observed
from qwp_operator.policy.pending_rule import size_for
from qwp_operator.policy.rules import RuleHistory, assess
from qwp_operator.policy.sizing import SizeHistory, SizingInput, decide
from qwp_operator.spec import Status
from tests.operator.pools import pod, pool, workload


class SizedPool:
    """A pool that is sized every second. A new pod has no worker for `start_seconds`."""

    def __init__(self, replicas=0, start_seconds=0, **spec):
        self.pool, self.replicas = pool(**spec), replicas
        self.start_seconds, self.ready_at = start_seconds, [0] * replicas
        self.now, self.history, self.trend, self.sizes = 0, SizeHistory(), RuleHistory(), []

    def run(self, seconds=1, *, busy=0, active=False, readable=True, others=None, **queue):
        state = {name: queue.pop(name, False) for name in ("rolling", "unproven")}
        for _ in range(seconds):
            self.now += 1
            pods = [pod(str(n), ready=at <= self.now) for n, at in enumerate(self.ready_at)]
            workers = {
                one.uid: WorkerView(
                    pod=one.uid, live=True, slots=1, held=int(n < busy), active_at=self.now * active
                )
                for n, one in enumerate(pods)
                if one.ready
            }
            snapshot = Snapshot(self.now, {"emails": QueueView(**queue)} | (others or {}), workers)
            view = DeploymentView({}, workload(*pods))
            observed = Observed(self.pool, Status(), "", view, snapshot if readable else None)
            work = assess(observed, self.trend, self.now)
            self.trend = work.history
            observation = SizingInput(self.replicas, work.need, **state)
            self.decision = decide(self.pool.spec, observation, self.history, self.now)
            self.history, self.replicas = self.decision.history, self.decision.replicas
            added = [self.now + self.start_seconds] * self.replicas
            self.ready_at = (self.ready_at + added)[: self.replicas]
            self.sizes.append(self.replicas)
        return self.replicas


@pytest.mark.parametrize(("pending", "size"), [(0, 0), (1, 1), (10, 1), (11, 2), (10**6, 10)])
def test_it_grows_in_one_step(pending, size):
    assert SizedPool().run(pending=pending) == size


def test_the_reason_is_one_sentence():
    scenario = SizedPool(scaling={"targetPendingPerReplica": 5, "maxReplicas": 4})
    scenario.run(pending=12)
    assert scenario.decision.reason == "12 runnable jobs need 3 pods at 5 per pod."
    assert not scenario.decision.capped
    scenario.run(pending=50)
    assert scenario.decision.reason.endswith("need 10 pods at 5 per pod, but maxReplicas is 4.")
    assert scenario.decision.capped


def test_it_shrinks_to_the_highest_size_wanted_within_the_delay():
    scenario = SizedPool(scaling={"minReplicas": 1})
    scenario.run(pending=80)
    assert scenario.run(30, pending=30) == 8
    assert scenario.run(29) == 8
    assert scenario.run() == 3
    assert scenario.run(30) == 1


def test_the_backlog_empties_while_two_of_six_pods_run_long_jobs():
    scenario = SizedPool()
    scenario.run(pending=60)
    assert scenario.run(3600, busy=2) == 2


def test_six_twenty_minute_jobs_get_six_pods():
    scenario, pending, ends = SizedPool(), 6, []
    while pending or max(ends) > scenario.now:
        busy = sum(end > scenario.now for end in ends)
        taken = min(pending, scenario.replicas - busy)
        pending, ends = pending - taken, ends + [scenario.now + 1200] * taken
        assert scenario.run(pending=pending, oldest_wait=scenario.now, busy=busy + taken) >= busy
    assert max(scenario.sizes) == 6
    assert scenario.now < 1200 + 45
    assert scenario.run(61) == 0


def test_a_producers_slow_clock_adds_no_pods_early():
    scenario = SizedPool(replicas=1)
    assert scenario.run(30, pending=1, oldest_wait=3600, busy=1) == 1
    assert scenario.run(pending=1, oldest_wait=3600, busy=1) == 2


def test_an_unknown_wait_counts_for_as_long_as_jobs_were_seen_waiting():
    scenario = SizedPool(replicas=1)
    assert scenario.run(30, pending=1, oldest_wait=None, busy=1) == 1
    assert scenario.run(pending=1, oldest_wait=None, busy=1) == 2


def test_pods_that_are_slow_to_start_do_not_call_for_more():
    assert SizedPool(start_seconds=900).run(600, pending=5, oldest_wait=600) == 1

    # Every pod that has started is busy, and jobs still wait: one more pod for each start.
    scenario = SizedPool(replicas=1, start_seconds=300)
    assert scenario.run(330, pending=5, oldest_wait=600, busy=10) == 2
    assert scenario.run(300, pending=5, oldest_wait=600, busy=10) == 3


def test_a_delayed_job_wakes_the_pool_only_when_due():
    scenario = SizedPool()
    assert scenario.run(3600, delayed=1) == 0
    assert scenario.run(delayed=1, due=1) == 1


def test_workers_that_keep_up_stay_up():
    scenario = SizedPool(replicas=1)
    scenario.run(3600, active=True)
    assert set(scenario.sizes) == {1}
    assert scenario.run(61) == 0


def test_orphans_wake_a_pool_and_jobs_held_by_php_do_not():
    assert SizedPool().run(processing=50) == 0
    assert SizedPool().run(processing=50, owned=15, orphaned=15) == 2


def test_failed_jobs_wake_only_a_pool_that_is_due_to_requeue_them():
    retrying = {"failedRetry": {"enabled": True}}
    assert SizedPool().run(failed=500, requeue_due=True) == 0
    assert SizedPool(**retrying).run(failed=500) == 0
    assert SizedPool(**retrying).run(failed=500, requeue_due=True) == 1


def test_a_paused_queue_counts_for_nothing():
    scenario = SizedPool()
    assert scenario.run(pending=500, due=5, paused=True) == 0
    assert scenario.decision.code == "Paused"
    assert scenario.run(pending=500, paused=True, others={"sms": QueueView(pending=20)}) == 2


def test_a_wildcard_pool_leaves_out_the_queue_that_it_forwards_to():
    scenario = SizedPool(queues=["*"], worker={"forwardUnknownTo": "php"})
    assert scenario.run(pending=1, others={"php": QueueView(pending=500)}) == 1


def test_a_rate_limit_adds_no_pods_that_it_would_keep_idle():
    scenario = SizedPool(worker={"rateLimit": ["emails=15/s"]})
    assert scenario.run(600, pending=10**5, oldest_wait=600, busy=1) == 2
    assert scenario.decision.code == "RateLimited"


def test_slow_jobs_under_a_rate_limit_get_pods_until_one_is_spare():
    scenario = SizedPool(worker={"rateLimit": ["emails=30/m"]})
    scenario.run(3600, pending=10**5, oldest_wait=3600, busy=4)
    assert max(scenario.sizes) == 5
    assert min(scenario.sizes[100:]) >= 4


def test_not_knowing_is_not_zero():
    scenario = SizedPool()
    scenario.run(pending=50)
    assert scenario.run(3600, readable=False) == 5
    assert scenario.run(59) == 5
    assert scenario.run(2) == 0


@pytest.mark.parametrize(("fallback", "size"), [(0, 0), (2, 2), (50, 10)])
def test_the_fallback_applies_after_a_while(fallback, size):
    scenario = SizedPool(scaling={"fallbackReplicas": fallback})
    assert scenario.run(10, readable=False) == 0
    scenario.run()
    assert scenario.run(10, readable=False) == 0
    assert scenario.run(10, readable=False) == size


def test_a_new_operator_waits_a_whole_delay_before_it_shrinks():
    scenario = SizedPool(replicas=7)
    assert scenario.run(60) == 7
    assert scenario.run() == 0


def test_a_rollout_holds_shrinking_but_not_growth():
    scenario = SizedPool(replicas=3)
    assert scenario.run(600, rolling=True) == 3
    assert scenario.run(pending=50, rolling=True) == 5


def test_busy_surge_pods_do_not_ratchet_the_size_up():
    assert size_for(pool().spec.scaling, Demand(busy=5), 4).replicas == 4


def test_a_new_revision_gets_one_pod_until_it_has_been_ready():
    scenario = SizedPool()
    assert scenario.run(600, unproven=True) == 1
    assert scenario.decision.code == "NewRevision"
    assert scenario.run() == 0


def test_a_short_outage_does_not_keep_the_pod_that_tried_a_revision():
    scenario = SizedPool()
    assert scenario.run(5, unproven=True, readable=False) == 1
    assert scenario.run() == 0


def test_a_working_pod_keeps_its_delay_after_an_outage_in_a_rollout():
    scenario = SizedPool(replicas=1, scaling={"fallbackReplicas": 0})
    scenario.run(99, unproven=True, rolling=True, readable=False)
    assert scenario.run(59) == 1


def test_a_size_that_the_user_sets_beats_demand():
    assert SizedPool(replicas=5, enabled=False).run(pending=99, busy=5, unproven=True) == 0
    assert SizedPool(replicas=5, scaling={"maxReplicas": 2}).run(busy=5) == 2
    for spec, size in (({"replicas": 20}, 20), ({"replicas": 3, "enabled": False}, 0)):
        assert decide(pool(**spec).spec, SizingInput(5, None), SizeHistory(), 0).replicas == size


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.tuples(st.integers(0, 200), st.integers(0, 8), st.booleans()), max_size=40))
def test_the_promises_hold_for_any_sequence(snapshots):
    scaling = {"minReplicas": 1, "maxReplicas": 8, "scaleDownDelaySeconds": 3, "maxWaitSeconds": 2}
    scenario = SizedPool(scaling=scaling)
    for pending, busy, readable in snapshots:
        before = scenario.replicas
        size = scenario.run(pending=pending, oldest_wait=9, busy=busy, readable=readable)
        assert 1 <= size <= 8
        assert size >= (min(busy, before) if readable else before)
