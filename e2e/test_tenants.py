"""Tenants' limits on a cluster: the pool's size, and the way back to the first release."""

from e2e.support.cluster import until
from e2e.support.pools import assert_ran_once, edit, event_reasons, stays, wait_runs
from tests.support.releases import RELEASES

POOL = "partner"


def test_a_limited_backlog_adds_no_pods_and_a_rollback_strands_no_job(ns):
    old_image = ns.released_image(RELEASES[0])
    worker = {"concurrency": 2, "fairBy": "system_id", "tenantConcurrency": [f"{POOL}=1"]}
    ids = ns.redis.push(POOL, "hold", {"system_id": 768})
    backlog = ns.redis.push(POOL, payload={"system_id": 768}, count=300)
    ns.apply_pool(POOL, worker=worker, scaling={"targetPendingPerReplica": 1, "maxWaitSeconds": 1})

    until(lambda: "limits hold back 300 jobs" in ns.status(POOL).get("reason", ""), "the reason")
    other = ns.redis.push(POOL, payload={"system_id": 1})
    wait_runs(ns, other)
    stays(lambda: ns.replicas(POOL) == 1, seconds=3)
    assert event_reasons(ns, POOL).count("ScaledUp") <= 1

    ids += [ns.redis.push(POOL, "hold", {"system_id": tenant})[0] for tenant in (2, 3)]
    wait_runs(ns, ids, "start")
    assert ns.replicas(POOL) == 2

    # The held jobs keep both workers from leaving, so only the operator can fold the list back.
    edit(ns, POOL, image=old_image)
    assert {run["version"] for run in wait_runs(ns, backlog)} == {str(RELEASES[0])}
    assert "TenantsMerged" in event_reasons(ns, POOL)
    ns.redis.release()
    assert_ran_once(ns, ids + other + backlog)
    until(lambda: not ns.redis.client.keys("qwp:tenant*"), "the tenants' keys to go")
