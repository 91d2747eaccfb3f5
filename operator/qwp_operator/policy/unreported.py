"""Followed jobs that go to workers which keep no records: the first release's, and PHP's.

Such jobs and workers come and go between two passes, and a condition that did the same would flap.
So a verdict on the pool's own image holds until that changes, and one on other workers for an hour.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from qwp.protocol import QueueView, WorkerState, WorkerView
from qwp_operator.policy.demand import served
from qwp_operator.policy.observed import Observed
from qwp_operator.policy.problems import Problem, Reason

CONDITION = "ResultsReported"
_OLD_IMAGE: Reason = "OldImage"
_OTHER_WORKERS: Reason = "OtherWorkers"
# Seconds. The last record may end before a pass sees the worker that took its job.
_STILL_FOLLOWED = 60
_OLD_RECORDS_LINGER = 120  # for an audit to end the records that the pool's own old workers left
_OTHER_WORKERS_HOLD = 3600
_EFFECT = "They report no progress or result and ignore a cancel, so those jobs end as unknown."


class PhpSigns(NamedTuple):
    """What PHP workers, which send us no heartbeat, leave in a queue's counts.

    Only a rise shows that one is at work: an entry may have been stranded years ago.
    """

    ownerless: int = 0
    missing: int = 0
    """See `FollowedView.missing`."""


@dataclass(frozen=True)
class ReportingHistory:
    followed_at: Mapping[str, float] = field(default_factory=dict)
    """When each queue last had an open record, if that was lately."""
    signs: Mapping[str, PhpSigns] | None = None
    """Of the queues that had any at the last look. None before the first."""
    old_pods_seen_at: float = -math.inf
    others_seen_at: float | None = None


def assess(
    observed: Observed, history: ReportingHistory, now: float
) -> tuple[Problem | None, ReportingHistory]:
    """Why followed jobs end as unknown, if the pool knows that they do."""
    last = _last_verdict(observed)
    if observed.snapshot is None:
        return last, history
    settings = observed.pool.settings
    views = served(observed.snapshot, settings)
    followed_at = {
        name: at for name, at in history.followed_at.items() if now - at < _STILL_FOLLOWED
    }
    followed_at |= {name: now for name, view in views.items() if view.followed}
    followed = sorted(views if settings.keep_result else followed_at)
    live = [worker for worker in observed.snapshot.workers.values() if worker.live]
    old_pods_seen_at = history.old_pods_seen_at if all(w.follows for w in live) else now
    lingering = now - old_pods_seen_at < _OLD_RECORDS_LINGER
    signs = _php_signs(views, observed.followed.missing)
    after = ReportingHistory(followed_at, signs, old_pods_seen_at)

    if old_image := _old_image(observed, live, followed, last):
        return old_image, after
    seen = _old_neighbour(observed, followed)
    if not seen and history.signs is not None:
        seen = _php_worker(history.signs, signs, followed, lingering)
    held = last if last and last.reason == _OTHER_WORKERS else None
    # A new leader cannot know when they were last seen, so it starts the hour again.
    seen_at = now if seen or history.others_seen_at is None else history.others_seen_at
    if not (seen or held) or now - seen_at >= _OTHER_WORKERS_HOLD:
        return None, after
    return held or seen, replace(after, others_seen_at=seen_at)


def _last_verdict(observed: Observed) -> Problem | None:
    last = observed.status.condition(CONDITION)
    reasons = _OLD_IMAGE, _OTHER_WORKERS
    return next(
        (Problem(one, last.message) for one in reasons if last and last.reason == one), None
    )


def _php_signs(views: Mapping[str, QueueView], missing: Mapping[str, int]) -> dict[str, PhpSigns]:
    return {
        name: PhpSigns(view.ownerless, missing.get(name, 0))
        for name, view in views.items()
        if view.ownerless or name in missing
    }


def _old_image(
    observed: Observed,
    live: Collection[WorkerView],
    followed: Collection[str],
    last: Problem | None,
) -> Problem | None:
    if last and last.reason == _OLD_IMAGE:
        # Only a running worker shows its age, so at zero pods the last verdict on this image holds.
        same_image = observed.status.revision == observed.workload.revision
        still_old = not all(worker.follows for worker in live) if live else same_image
        return last if still_old else None
    if found := _first_old_worker(live, followed):
        return Problem(
            _OLD_IMAGE,
            f"The pool's workers are too old to follow the jobs of queue {found[1]}. {_EFFECT} "
            "Rebuild the image on a newer worker.",
        )
    return None


def _old_neighbour(observed: Observed, followed: Collection[str]) -> Problem | None:
    if not (found := _first_old_worker(observed.followed.other_workers, followed)):
        return None
    worker, queue = found
    return Problem(
        _OTHER_WORKERS,
        f"Workers outside the pool, such as {worker.name}, are too old to follow the jobs of "
        f"queue {queue}. {_EFFECT} Upgrade them, or take them off the queue.",
    )


def _first_old_worker(
    workers: Iterable[WorkerView], queues: Collection[str]
) -> tuple[WorkerView, str] | None:
    """One that takes jobs from one of these queues, and that queue."""
    leaving = WorkerState.STANDBY, WorkerState.DRAINING
    old = (w for w in workers if w.live and not w.follows and w.state not in leaving)
    return next(((w, queue) for w in old for queue in queues if w.serves(queue)), None)


def _php_worker(
    before: Mapping[str, PhpSigns],
    after: Mapping[str, PhpSigns],
    followed: Iterable[str],
    lingering: bool,
) -> Problem | None:
    """`lingering` means that missing jobs may be those that the pool's own old workers took."""
    for queue in followed:
        was, found = before.get(queue, PhpSigns()), after.get(queue, PhpSigns())
        if found.ownerless > was.ownerless or (found.missing > was.missing and not lingering):
            return Problem(
                _OTHER_WORKERS,
                f"Workers outside the pool, probably PHP's, take jobs of queue {queue}, which has "
                f"followed jobs. {_EFFECT} Take them off the queue.",
            )
    return None
