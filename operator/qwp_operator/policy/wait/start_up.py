"""How long the pool's pods take from being asked for to taking jobs."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

from qwp_operator.policy.workload import Pod

_REMEMBERED_STARTS = 8
_ASSUMED_SECONDS = 10.0  # until a pod has been seen to start
_ONE_START_COUNTS_FOR = 600.0


class StartUp(NamedTuple):
    seconds: tuple[float, ...] = ()
    """The latest starts, oldest first."""
    starting_since: Mapping[str, float] = {}
    """By uid, the pods that were seen to appear and do not work yet."""
    seen: frozenset[str] | None = None
    measured_at: float = -math.inf

    def expected(self, now: float) -> float:
        """The upper quartile. Pods that are overdue count for the time that they have taken."""
        usual = _upper_quartile(self.seconds) if self.seconds else _ASSUMED_SECONDS
        overdue = [now - since for since in self.starting_since.values() if now - since > usual]
        return _upper_quartile((*(self.seconds or (usual,)), *overdue))

    def proven(self, now: float) -> float:
        """The second-longest start; or the only one, if that was recent.

        One slow start may have been an image pull. A pool that kept its pods because of it would
        start no more, and never find out.
        """
        if len(self.seconds) == 1 and now - self.measured_at < _ONE_START_COUNTS_FOR:
            return self.seconds[0]
        return sorted((0, 0, *self.seconds))[-2]

    def longest_under_way(self, now: float) -> float:
        return now - min(self.starting_since.values(), default=now)

    def left(self, pod: str, now: float, expected: float) -> float:
        return max(expected - (now - self.starting_since.get(pod, now)), min(expected, 1))


def track(
    before: StartUp, pods: Collection[Pod], working: Collection[str], elapsed: float, now: float
) -> StartUp:
    asked_at = now - min(elapsed, 1)  # new pods were asked for by the last pass
    seen = frozenset(pod.uid for pod in pods if not pod.stuck)
    new = () if before.seen is None else seen - before.seen - {*working}
    since = {uid: at for uid, at in before.starting_since.items() if uid in seen}
    took = sorted(now - at for uid, at in since.items() if uid in working)
    since = {uid: at for uid, at in since.items() if uid not in working} | dict.fromkeys(
        new, asked_at
    )
    seconds = (*before.seconds, *took)[-_REMEMBERED_STARTS:]
    measured_at = now if took else before.measured_at
    return StartUp(seconds, since, frozenset(pod.uid for pod in pods), measured_at)


def _upper_quartile(values: Collection[float]) -> float:
    return sorted(values)[math.ceil(0.75 * len(values)) - 1]
