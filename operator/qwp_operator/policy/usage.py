"""What a pool's workers have done with their slots, from the totals in their heartbeats."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from qwp.protocol import Usage, WorkerView
from qwp_operator.policy.durations import Durations, mix

_REMEMBERED_QUEUES = 100
_LONGEST_HANDOVER = 0.02  # seconds between two jobs of a slot: a round trip to Redis, and a bit
_NO_RUNS = Durations()


class _NewRuns(NamedTuple):
    queue: str
    bucket: int
    runs: int
    seconds: float


class Progress(NamedTuple):
    """What the workers have reported since the last look."""

    runs: Mapping[str, Durations] = {}
    busy_seconds: float = 0.0


@dataclass(frozen=True)
class UsageHistory:
    workers: Mapping[str, WorkerView] | None = None
    """As last seen. None before the first look."""
    durations: Mapping[str, Durations] = field(default_factory=dict)
    """By queue, the most recently served last."""

    def durations_in(self, queue: str) -> Durations:
        """A queue that has no runs of its own is taken to be like the others."""
        return self.durations.get(queue) or self.durations.get("") or self._all_durations

    @cached_property
    def _all_durations(self) -> Durations:
        return mix((durations, 1) for durations in self.durations.values())


def track(
    history: UsageHistory, workers: Mapping[str, WorkerView], backlogged: bool
) -> tuple[Progress, UsageHistory]:
    """`backlogged` means that there has been a job for every slot since the last look."""
    reported: dict[str, dict[int, tuple[float, float]]] = {}
    busy_seconds, seen = 0.0, history.workers or {}
    for worker_id, worker in workers.items():
        earlier = seen.get(worker_id)
        if worker.usage is None or (earlier and earlier.seen_at == worker.seen_at):
            continue
        before = (earlier and earlier.usage) or Usage()
        new_runs = _runs_since(before, worker.usage)
        busy, handover = worker.usage.busy_seconds - before.busy_seconds, 0.0
        if earlier and backlogged and new_runs:
            # A slot is also taken while it fetches its next job, which is most of a very short one.
            unused = worker.slots * (worker.seen_at - earlier.seen_at) - busy
            ended = sum(one.runs for one in new_runs)
            handover = min(max(unused / ended, 0), _LONGEST_HANDOVER)
            busy += handover * ended
        busy_seconds += busy
        for queue, bucket, runs, seconds in new_runs:
            buckets = reported.setdefault(queue, {})
            had_runs, had_seconds = buckets.get(bucket, (0.0, 0.0))
            buckets[bucket] = had_runs + runs, had_seconds + (seconds + runs * handover)

    progress = Progress({queue: Durations(new) for queue, new in reported.items()}, busy_seconds)
    known = dict(history.durations)
    for queue, durations in progress.runs.items():
        # A first look brings each worker's whole life, which says less than what was saved.
        if history.workers is not None or queue not in known:
            known[queue] = known.pop(queue, _NO_RUNS).after(durations)
    after = UsageHistory(workers, dict(list(known.items())[-_REMEMBERED_QUEUES:]))
    return Progress() if history.workers is None else progress, after


def _runs_since(before: Usage, after: Usage) -> list[_NewRuns]:
    found = []
    for queue, buckets in after.runs.items():
        earlier = before.runs.get(queue, {})
        if buckets == earlier:  # as for most queues, between two heartbeats
            continue
        for bucket, (runs, seconds) in buckets.items():
            had_runs, had_seconds = earlier.get(bucket, (0, 0.0))
            if runs > had_runs:
                found.append(
                    _NewRuns(queue, bucket, runs - had_runs, max(seconds - had_seconds, 0.0))
                )
    return found
