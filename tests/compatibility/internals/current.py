"""The private names that these tests need, for what only a cluster would otherwise show.

Keep this file in step with today's code. A release is reached through its own copy, so a
function's name, arguments and result must stay as they are.
"""


def operator_metrics():
    """(name, type, label names) of each metric."""
    from qwp_operator.controller.metrics import PoolCollector

    families = PoolCollector(lambda: True, list).collect()
    return [(family.name, family.type, family._labelnames) for family in families]


def key_templates():
    """Each kind of key -> its name, with {} for a queue, a worker, a pool or a sender."""
    from qwp.store.keys import KEYS

    return KEYS


def mark_standby(pool, pods):
    """As the operator does. Returns the jobs that each pod holds."""
    return _store().workers.stand_by(pool, pods, 3600)


def report_dead(worker_id):
    """As the operator does when a worker's container has died."""
    _store().workers.expire(worker_id)


def seen_by_operator(pool):
    """The pool's workers by id, and the queues whose failed jobs are due a requeue."""
    snapshot = _store().snapshot(pool=pool)
    fields = "name", "pod", "state", "live", "held", "active_at", "protocol", "unknown_settings"
    return {
        "workers": {
            worker_id: {field: getattr(worker, field) for field in fields}
            for worker_id, worker in snapshot.workers.items()
        },
        "requeue_due": sorted(name for name, queue in snapshot.queues.items() if queue.requeue_due),
    }


def _store():
    from qwp.config.settings import load
    from qwp.store import Store

    return Store(load())
