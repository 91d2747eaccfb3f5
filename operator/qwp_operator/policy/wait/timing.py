"""The times that follow from a pool's target and from how long its pods take to start."""

from typing import NamedTuple

_PASS_SECONDS = 1.0  # a job may wait this long to be seen
_SHORTEST_HOLD = 15.0  # so that one pod is not started more than about twice a minute


class Timing(NamedTuple):
    target: float
    start: float
    """From asking for a pod until it takes jobs."""
    proven_start: float
    """As much of that as is sure enough to keep idle pods for."""

    @property
    def aim(self) -> float:
        """The wait that is planned for. The rest of the target allows for errors."""
        return max(0.9 * self.target - _PASS_SECONDS, self.target / 2)

    @property
    def starts_too_slowly(self) -> bool:
        """A pod that is asked for when a job arrives cannot be relied on to start it in time."""
        return self.start + _PASS_SECONDS > self.aim

    @property
    def keeps_pods_ready(self) -> bool:
        return self.proven_start > 0 and self.proven_start + _PASS_SECONDS > self.aim

    @property
    def soonest(self) -> float:
        """The nearest deadline that pods are added for.

        For a nearer one it would take ever more pods, each of which would do almost nothing.
        """
        spare = self.aim - self.start
        if self.starts_too_slowly:
            return self.start + max(self.start / 3, _PASS_SECONDS)
        return self.start + max(spare / 3, min(spare, self.start / 3))

    @property
    def hold(self) -> float:
        """How long an idle pod is kept: about what it would cost to start it again."""
        return max(1.5 * self.proven_start, _SHORTEST_HOLD)

    @property
    def rate_windows(self) -> tuple[float, ...]:
        """Seconds over which arrivals are averaged.

        A pool that must keep pods ready has a second, longer window, which notices rare jobs.
        """
        window = max(self.target, self.proven_start, 4 * _PASS_SECONDS) / 2
        return (window, 20 * window) if self.keeps_pods_ready else (window,)
