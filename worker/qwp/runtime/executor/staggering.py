"""How many free slots to fill with one call.

Jobs of equal length that start together end together, time after time, and each then waits while
the whole crowd is settled and replaced. Filled in a few groups, their slots drift apart.
"""

import math

SMALLEST_GROUP = 8
_MOST_GROUPS = 8


def group_size(slots: int, job_seconds: float, call_seconds: float) -> int:
    """The groups' calls may take half a job's time, so quick jobs still share one round trip."""
    if job_seconds <= 2 * call_seconds:
        return slots
    share = max(2 * call_seconds / job_seconds, 1 / _MOST_GROUPS)
    return max(math.ceil(slots * share), SMALLEST_GROUP)
