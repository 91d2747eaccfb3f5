"""What `qwp stats` and `qwp doctor` say of waits that are unknown, or are not in `pending`."""

import json
import time

from qwp.admin.diagnosis.queues import queue_state
from qwp.protocol import QueueView
from tests.support.php_jobs import entry, fill


def test_stats_shows_no_zero_that_it_does_not_know(qwp_cli, redis_server):
    redis = redis_server.client
    fill(redis_server, "timeless:pending", [entry(created_at=None)])
    redis.zadd("queue:overdue:delayed", {entry(): time.time() - 7200})
    redis.zadd("queue:scoreless:delayed", {entry(): 0})
    redis.zadd("queue:later:delayed", {entry(): time.time() + 7200})
    redis.set("queue:broken:pending", "text")
    redis.sadd("qwp:paused", "broken")

    queues = json.loads(qwp_cli("stats", "--json").stdout)["queues"]
    rows = {line.split()[0]: line.split()[1:] for line in qwp_cli("stats").stdout.splitlines()}

    waits = {name: queue["oldest_wait_seconds"] for name, queue in queues.items()}
    assert waits.pop("overdue") >= 7200
    assert waits == {"timeless": None, "scoreless": None, "later": 0, "broken": None}
    shown = [rows[name][5] for name in ("timeless", "scoreless", "overdue", "later")]
    assert shown == ["unknown", "unknown", "2h", "-"]
    known = {key for key, value in queues["broken"].items() if value is not None}
    assert known == {"error", "paused", "workers"}
    assert queues["broken"].keys() == queues["later"].keys()
    assert rows["broken"] == [*"???????", "0", "broken,", "paused"]


def messages(workers=0, **view):
    return [finding.message for finding in queue_state("q", QueueView(**view), workers)]


def test_doctor_warns_of_an_unserved_queue_unless_its_wait_is_known_to_be_short():
    assert messages(pending=2, oldest_wait=None) == [
        "q has 2 jobs and no live worker; how long the oldest has waited is unknown"
    ]
    assert messages(delayed=3, due=1, overdue=600) == [
        "q has 1 job and no live worker; the oldest has waited 10m 0s"
    ]
    assert messages(pending=2, oldest_wait=5) == []
    assert messages(workers=1, pending=2, oldest_wait=None) == []


def test_doctor_gives_no_count_for_a_broken_queue():
    assert messages(error="WRONGTYPE", paused=True) == ["q: WRONGTYPE", "q is paused"]
