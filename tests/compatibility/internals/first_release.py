"""current.py for 2dc5723, which has no copy of its own.

These are that release's names: leave them alone when today's are renamed.
"""


def operator_metrics():
    from qwp_operator.metrics import PoolCollector

    families = PoolCollector(lambda: True, list).collect()
    return [(family.name, family.type, family._labelnames) for family in families]
