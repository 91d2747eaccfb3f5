"""The private names that these tests need, for what only a cluster would otherwise show.

Keep this file in step with today's code. A release is reached through its own copy, so a
function's name, arguments and result must stay as they are.
"""


def operator_metrics():
    """(name, type, label names) of each metric."""
    from qwp_operator.controller.metrics import PoolCollector

    families = PoolCollector(lambda: True, list).collect()
    return [(family.name, family.type, family._labelnames) for family in families]
