"""Schedules on a cluster. The other checks fill the wait for a real minute's tick."""

import json
import time

from e2e.support.cluster import until
from e2e.support.pools import edit, event_reasons, store
from tests.monitoring.samples import total
from tests.support.releases import RELEASES

PAYLOAD = {"id": 2**63 - 1, "list": [], "map": {}, "none": None, "in": [None, {}, 0.1], "é": "768"}
SELDOM = {"cron": "0 2 29 feb *", "timeZone": "Europe/Lisbon", "queue": "q", "job": "work"}


def owners(ns):
    with store(ns) as opened:
        return {owner.partition("/")[2] for owner in opened.schedules.owners()}


def test_a_pool_at_zero_wakes_for_its_tick_runs_it_once_and_returns_to_zero(ns, operator):
    old_image = ns.released_image(RELEASES[0])
    ns.apply_pool("today")
    ns.apply_pool("old", image=old_image)
    for pool in "coded", "edited":
        ns.apply_pool(pool, env=[{"name": "E2E_SCHEDULE", "value": SELDOM["cron"]}])
    for pool in "deleted", "deleted-unseen":
        ns.apply_pool(pool, enabled=False, schedules=[SELDOM])
    until(
        lambda: owners(ns) == {"coded", "edited", "deleted", "deleted-unseen"}, "the declarations"
    )

    operator.scale(0)
    ns.kubectl("delete", "qwp", "deleted-unseen")
    operator.scale(1)
    until(lambda: "deleted-unseen" not in owners(ns), "a pool deleted meanwhile to be noticed")
    for pool in "today", "old", "coded", "edited":
        ns.wait_idle(pool)

    revision, tick = ns.status("today")["revision"], (int(time.time()) + 15) // 60 * 60 + 60
    hourly = {"cron": f"{time.gmtime(tick).tm_min} * * * *", "job": "work"}
    edit(ns, "old", schedules=[hourly | {"queue": "old"}])
    unserved = hourly | {"queue": "unserved", "payload": PAYLOAD}
    edited = ns.pool_manifest("today", schedules=[hourly | {"queue": "today"}, unserved])
    # A client-side apply would itself round the integer and drop the null.
    ns.kubectl("apply", "--server-side", "--filename=-", input=json.dumps(edited))

    ns.kubectl("delete", "qwp", "deleted")
    until(lambda: ns.status("coded").get("codeSchedules") == 1, "the status to count it")
    edit(ns, "coded", image=old_image)
    edit(ns, "edited", env=[])
    until(lambda: owners(ns) == {"today", "old"}, "the other pools' schedules to go")

    until(lambda: len(ns.redis.runs()) >= 2, "the ticks' jobs", timeout=150)
    for pool in "today", "old", "coded", "edited":
        ns.wait_idle(pool)
    starts = ns.redis.runs("start")
    assert sorted(run["queue"] for run in starts) == ["old", "today"]
    assert all(run["at"] >= tick for run in starts)
    [job] = map(json.loads, ns.redis.client.lrange("queue:unserved:pending", 0, -1))
    assert job["payload"] == PAYLOAD
    assert ns.status("today")["revision"] == revision
    assert "RolloutStarted" not in event_reasons(ns, "today")
    labels = {"namespace": ns.name, "pool": "today"}
    assert total(operator.metrics(), "qwp_schedule_overdue_seconds", **labels) == 0
