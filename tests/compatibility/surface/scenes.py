"""Tenants, schedules and records in every state, for the commands that show them.

The first release has none, so these import what they need when they are called. A key prefix of
their own keeps them from the other commands, and from the worker.
"""

import os

PREFIX = "scenes:"


def tenants():
    """In the queue `limited` one is at each limit, and one only runs. `free` has no limits."""
    import qwp
    from tests.support.tenants import Consumer

    url = os.environ["QUEUE_REDIS_URL"]
    limits = {"tenant_concurrency": ["limited=2"], "tenant_rate_limit": ["limited=3/h"]}
    worker = Consumer(url, key_prefix=PREFIX, queues=["limited", "free"], **limits)
    with qwp.Client(url, key_prefix=PREFIX) as client:
        client.push_many("limited", "ok", [{"system_id": 1}] * 4)
        worker.settle(*worker.take(2))
        client.push_many("limited", "ok", [{"system_id": tenant} for tenant in (2, 2, 2, 3)])
        worker.take(10)
        client.push("free", "ok")
        client.push("plain", "ok")
    worker.sort()


def schedules():
    """A pool's `nightly` has run, and the workers' `weekly` has not."""
    from qwp.config.settings import load
    from qwp.schedules import Schedule
    from qwp.store import Store
    from tests.support.declared import RARELY, declare

    store = Store(load({"key_prefix": PREFIX}))
    [view] = declare(store, Schedule.parse(RARELY, "reports", "nightly", {"full": True}))
    store.schedules.run_now(view.id)
    store.worker_schedules("one").declare([Schedule.parse(RARELY, "reports", "weekly", {})])


def records():
    """A batch that has ended, one that is open, and jobs that have succeeded or wait."""
    import qwp
    from tests.support.tenants import Consumer

    url = os.environ["QUEUE_REDIS_URL"]
    worker = Consumer(url, key_prefix=PREFIX, queues=["followed"], fair_by="")
    with qwp.Client(url, key_prefix=PREFIX) as client:
        ended = client.push_batch("followed", "ok", [{}] * 2, then=("later", "ok"))
        client.cancel(f"{ended}-1")
        worker.settle(*worker.take(1))
        still_open = client.push_batch("later", "ok", [{}])
    ids = ended, f"{ended}-0", f"{ended}-then", still_open
    return [[each, f"--key-prefix={PREFIX}"] for each in ids]


def to_cancel():
    import qwp

    with qwp.Client(os.environ["QUEUE_REDIS_URL"], key_prefix=PREFIX) as client:
        return [[client.push("later", "ok", keep_result=60), f"--key-prefix={PREFIX}"]]
