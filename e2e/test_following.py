"""Followed jobs on a cluster: with today's image, and with the first release's."""

import qwp
from e2e.support.cluster import until
from e2e.support.pools import event_reasons, wait_reason, wait_runs
from tests.monitoring.samples import total
from tests.support.records import make_audit_due
from tests.support.releases import RELEASES


def test_batches_end_and_wake_pools_at_zero_and_an_old_image_is_named(ns, installed_operator):
    old_image = ns.released_image(RELEASES[0])
    ns.apply_pool("today")
    ns.apply_pool("old", image=old_image)
    for pool in "today", "old":
        ns.wait_idle(pool)
    assert ns.condition("old", "ResultsReported")["status"] == "True"

    with qwp.Client(ns.redis.url) as client:
        batch = client.push_batch("today", "work", [{}] * 5, then=("today", "work", {}))
        unreported = client.push_batch("old", "work", [{}] * 3, then=("old", "work", {}))
        running = client.push("today", "until_cancelled", keep_result=600)

        wait_runs(ns, [running], "start")
        assert client.cancel(running) == "running"
        assert client.wait(running, timeout=90).state == "cancelled"
        assert client.wait(batch, timeout=90).succeeded == 5
        assert client.wait(f"{batch}-then", timeout=90).state == "succeeded"

        # Nobody reads this batch meanwhile, and no worker of its queue audits. Only the operator
        # can end it, and it has to do so again at zero pods for the `then` job's own record.
        wait_reason(ns, "old", "ResultsReported", "OldImage", "queue old")
        wait_runs(ns, [f"{unreported}-then"])
        assert client.status(unreported).unknown == 3
        ns.wait_idle("old")
        make_audit_due(ns.redis.client, "old")
        until(lambda: not ns.redis.client.exists("qwp:open:old"), "the last record to end")

    thens = [run["id"] for run in ns.redis.runs("start") if run["id"].endswith("-then")]
    assert sorted(thens) == sorted([f"{batch}-then", f"{unreported}-then"])
    assert ns.condition("old", "ResultsReported")["reason"] == "OldImage"
    assert event_reasons(ns, "old").count("OldImage") == 1
    assert ns.condition("today", "ResultsReported")["status"] == "True"
    labels = {"namespace": ns.name, "pool": "today"}
    assert total(installed_operator.metrics(), "qwp_queue_cancelled_total", **labels) == 1
