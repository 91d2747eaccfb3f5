"""current.py for 2dc5723, which has no copy of its own.

These are that release's names: leave them alone when today's are renamed.
"""
# ruff: noqa: I001 (it sorts imports by the modules that exist today)


def operator_metrics():
    from qwp_operator.metrics import PoolCollector

    families = PoolCollector(lambda: True, list).collect()
    return [(family.name, family.type, family._labelnames) for family in families]


def key_templates():
    from qwp.store.keys import KEYS

    return KEYS


def mark_standby(pool, pods):
    return _store().workers.stand_by(pool, pods, 3600)


def report_dead(worker_id):
    _store().workers.expire(worker_id)


def seen_by_operator(pool):
    snapshot = _store().look(pool=pool)
    fields = "name", "pod", "state", "live", "held", "active_at", "protocol", "unknown_settings"
    return {
        "workers": {
            worker_id: {field: getattr(worker, field) for field in fields}
            for worker_id, worker in snapshot.workers.items()
        },
        "requeue_due": sorted(name for name, queue in snapshot.queues.items() if queue.requeue_due),
    }


def _store():
    from qwp.settings import load
    from qwp.store import Store

    return Store(load())
