"""Schedules that a pool has declared, with no operator."""

RARELY = "0 0 29 2 *"  # so that no real tick falls within a test


def declare(store, *schedules):
    """Returns their views, in the same order."""
    store.schedules.declare_spec("shop/pool", schedules)
    return [store.schedules.get(schedule.id) for schedule in schedules]
