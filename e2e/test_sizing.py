"""Both rules on real pods. tests/simulation/ has the rest, and benchmarks/ the figures."""

import json
from concurrent.futures import ThreadPoolExecutor

from benchmarks.traces import around, burst, random_arrivals
from e2e.support.cluster import until
from e2e.support.replay import ClusterReplay
from tests.monitoring.samples import total

RULES = {
    "by-wait": {"targetWaitSeconds": 15},
    "by-length": {"targetPendingPerReplica": 20, "scaleDownDelaySeconds": 5},
}


def test_after_a_burst_a_trickle_is_left_with_one_pod_under_either_rule(ns, installed_operator):
    for pool, rule in RULES.items():
        ns.apply_pool(pool, worker={"concurrency": 8}, scaling=rule)
    for pool in RULES:
        ns.wait_idle(pool)

    def burst_then_trickle(pool):
        with ClusterReplay(ns, pool) as replay:
            trickle = random_arrivals(lambda _: 1.5, lambda _: 2, 180)
            replay.push(
                burst(0, 150, 1000, around(2)) + trickle,
                stop=lambda: len(replay.pods) >= 3 and replay.present == 1,
            )
            assert (len(replay.pods) >= 3, replay.present) == (True, 1), pool
            assert len(replay.pushed) < 150 + len(trickle), "it shrank only once the trickle ended"
            replay.wait_until_done()
        assert (replay.repeats(), replay.busy_pods_stopped()) == (0, set())
        return len(replay.pushed)

    with ThreadPoolExecutor() as threads:
        pushed, _ = threads.map(burst_then_trickle, RULES)

    def starts_counted():
        metrics, name = installed_operator.metrics(), "qwp_pool_job_starts_total"
        labels = {"namespace": ns.name, "pool": "by-wait"}
        return total(metrics, name, **labels) == pushed

    until(starts_counted, "the operator to have counted every start")
    assert ns.redis.client.keys("qwp:lessons:*") == [f"qwp:lessons:{ns.name}/by-wait"]
    lessons = json.loads(ns.redis.client.get(f"qwp:lessons:{ns.name}/by-wait"))
    assert (list(lessons["durations"]), lessons["slots_per_pod"]) == (["by-wait"], 8)
    assert lessons["start_seconds"]
