"""A Redis in which a release's own client, worker and commands have written every kind of key."""

import json
from dataclasses import dataclass
from pathlib import Path

from tests.compatibility.versions import POOL, PREFIX, in_pod
from tests.support.wait import wait_until

# What a careless re-encoding would change: an empty list, a large integer, accents.
PAYLOAD = {"system_id": 768, "lines": [], "serial": 2**63 - 1, "name": "Conceição"}
PHP_JOB = {"id": "from-php", "job": "fail", "max_attempts": 1, "created_at": 1_000_000_000}
TRIMMING = {"max_len": 2, "trim_every": 4, "trim_overflow_pct": 0}
RATE_LIMIT = "--rate-limit=limited=2/h"
AUTO_RETRY = "--auto-retry-failed", "--failed-retry-every=3600", "--failed-retry-max-requeues=0"

PRODUCER = f"""
import json, qwp
from unittest import mock

ids = {{
    "pending": qwp.push_many("orders", "ok", [{PAYLOAD!r}] * 2, max_attempts=5),
    "due": qwp.push("orders", "ok", {PAYLOAD!r}, 5, delay_seconds=0.001),
    "delayed": qwp.push("orders", "ok", delay_seconds=3600),
    "unique": qwp.push("unique", "ok", unique_key="now"),
    "unique_delayed": qwp.push("unique", "ok", delay_seconds=3600, unique_key="later"),
    "succeeded": qwp.push_many("reports", "ok", [{{}}] * 5),
    "exhausted": qwp.push("reports", "fail", {PAYLOAD!r}, max_attempts=1),
    "limited": qwp.push_many("limited", "ok", [{{}}] * 2),
    "paused": qwp.push("paused", "ok"),
}}
with qwp.Client(**{TRIMMING!r}) as client:
    client.push_many("trimmed", "ok", [{{}}] * 5)
    client.push_many("trimmed", "ok", [{{}}] * 2)
with mock.patch("os.urandom", bytes), qwp.Client() as client:  # a sender whose name is zeros
    client.push("resent", "ok")
print(json.dumps(ids))
"""
LATER_PRODUCER = f"""
import json, qwp

print(json.dumps({{
    "failed": qwp.push_many("reports", "fail", [{PAYLOAD!r}] * 3, max_attempts=2),
    "held": qwp.push_many("held", "hold", [{{"system_id": 768}}] * 2),
}}))
"""


@dataclass(frozen=True)
class Stored:
    dump: Path
    ids: dict
    began: float
    retried_from: float
    ended: float


def fill(release, server):
    redis, began = server.client, now(server.client)
    ids = release.python("-c", PRODUCER)
    redis.lpush(f"{PREFIX}queue:retried:pending", json.dumps(PHP_JOB))
    release.burst("--queues=reports,limited,retried", RATE_LIMIT)
    release.burst("--queues=reports", *AUTO_RETRY)
    ids |= release.python("-c", LATER_PRODUCER)
    release.burst("--queues=reports")
    release.qwp("failed", "delete", "reports", "--limit=1")
    release.qwp("pause", "paused")
    retried_from = now(redis)
    release.qwp("failed", "retry", "retried")

    # With its hour-long lease, this worker counts as alive after it is killed.
    flags = "--queues=held", "--concurrency=2", "--lease=3600"
    with release.worker(*flags, env=in_pod("old-pod") | {"QUEUE_FROM_THE_FUTURE": "1"}) as worker:
        worker.wait_ready()
        wait_until(lambda: sum(run["job"] == "hold" for run in release.runs()) == 2)
        wait_until(lambda: release.json("workers")[0]["status"] == "busy")
    release.qwp("worker", "--restart")
    release.internal("mark_standby", POOL, ["marked-pod"])

    # Only discovery learns of a queue that PHP made. Once it is empty, only the registry knows it.
    redis.zadd(f"{PREFIX}queue:discovered:delayed", {json.dumps(PHP_JOB): 2**32})
    with release.dashboard():
        wait_until(lambda: redis.sismember(f"{PREFIX}qwp:queues", "discovered"))
    redis.delete(f"{PREFIX}queue:discovered:delayed")

    redis.save()
    return Stored(server.folder / "dump.rdb", ids, began, retried_from, now(redis))


def now(redis):
    seconds, microseconds = redis.time()
    return seconds + microseconds // 1000 / 1000
