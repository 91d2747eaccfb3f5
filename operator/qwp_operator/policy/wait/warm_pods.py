"""The pods to keep ready when they start too slowly to be added as jobs arrive."""

import math
from collections.abc import Iterable, Mapping

from qwp_operator.policy.durations import Durations
from qwp_operator.policy.wait.arrivals import QueueHistory
from qwp_operator.policy.wait.timing import Timing

Peaks = Mapping[int, int]
"""Period -> the most pods that its arrivals called for."""

_PERIOD = 15.0
REMEMBERED_SECONDS = 900.0


def track(
    before: Peaks,
    queues: Iterable[tuple[QueueHistory, Durations]],
    slots_per_pod: int,
    timing: Timing,
    now: float,
) -> Peaks:
    period = int(now // _PERIOD)
    peaks = {p: pods for p, pods in before.items() if (period - p) * _PERIOD < REMEMBERED_SECONDS}
    slots = sum(_slots_for(history, durations, timing, now) for history, durations in queues)
    if slots:
        peaks[period] = max(peaks.get(period, 0), math.ceil(slots / slots_per_pod))
    return peaks


def pods_to_keep(peaks: Peaks, timing: Timing, now: float) -> int:
    """A single peak keeps its pods for a short while, and one that has come twice for longer."""
    # Each peak that finds the pods gone makes jobs late for a time. This keeps that time under 5%.
    hold = 20 * (timing.soonest - timing.aim)
    keep = max((pods for p, pods in peaks.items() if now - (p + 1) * _PERIOD < hold), default=0)
    apart = 2 * timing.start + 60  # closer than this, two peaks may be one burst
    periods, highest_earlier, earlier = sorted(peaks), 0, 0
    for period in periods:
        while (period - periods[earlier]) * _PERIOD > apart:
            highest_earlier, earlier = max(highest_earlier, peaks[periods[earlier]]), earlier + 1
        keep = max(keep, min(peaks[period], highest_earlier))
    return keep


def _slots_for(history: QueueHistory, durations: Durations, timing: Timing, now: float) -> float:
    """The slots that would have started the latest arrivals in time, had they been ready."""
    slots, span = 0.0, 1.0
    while span < 2 * max(timing.start, durations.mean()):
        horizon = span + timing.aim
        slots = max(slots, history.arrived_since(now - span) * durations.mean(horizon) / horizon)
        span *= 2
    return slots
