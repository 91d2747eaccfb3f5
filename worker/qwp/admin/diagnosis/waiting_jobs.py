"""Findings about the waiting jobs: their format, their order and their handlers."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from qwp import job
from qwp.admin.diagnosis.finding import Finding
from qwp.admin.display import clip, counted
from qwp.config.settings import Settings
from qwp.errors import InvalidJobError

_MILLISECONDS = 10**11  # as seconds, this is the year 5138
_CLOCK_SLACK = 300


class WaitingJobsTally:
    """A tally of one queue's waiting entries."""

    def __init__(
        self,
        pending: Iterable[bytes],
        delayed: Iterable[tuple[bytes, float]],
        now: float,
        in_tenants_lists: Iterable[bytes] = (),
    ) -> None:
        self.size = self.unreadable_times = self.future_times = self.millisecond_scores = 0
        self.names: Counter[str] = Counter()
        self.unreadable: Counter[str] = Counter()
        self._now = now
        times = [time for data in pending if (time := self._add(data))]
        self.newer_on_left = sum(a > b for a, b in itertools.pairwise(times))
        self.newer_on_right = sum(a < b for a, b in itertools.pairwise(times))
        for data in in_tenants_lists:  # their order says nothing of where producers push
            self._add(data)
        for data, score in delayed:
            self._add(data)
            if score >= _MILLISECONDS:
                self.millisecond_scores += 1

    def _add(self, data: bytes) -> float | None:
        """Count an entry. Returns when it was pushed, unless it has been queued again since."""
        self.size += 1
        try:
            found = job.decode(data, "")
        except InvalidJobError as reason:
            self.unreadable[str(reason).removeprefix("unreadable job: ")] += 1
            return None
        self.names[found.job] += 1
        if found.created_at is None:
            self.unreadable_times += 1
        if (found.created_at or 0) > self._now + _CLOCK_SLACK:
            self.future_times += 1
        requeued_since = (
            found.attempts or "last_error" in found.raw or "failed_requeues" in found.raw
        )
        return None if requeued_since else found.created_at


def wire_format(queue: str, tally: WaitingJobsTally, push_side: str) -> Iterator[Finding]:
    if tally.unreadable:
        jobs = counted(tally.unreadable.total(), "unreadable job")
        message = f"{queue} has {jobs}: {tally.unreadable.most_common(1)[0][0]}"
        advice = "Make the producer push plain JSON in UTF-8. Workers move these to failed."
        yield Finding("error", "format", message, advice)
    if tally.millisecond_scores:
        jobs = counted(tally.millisecond_scores, "delayed job")
        message = f"{queue} has {jobs} with a score too large for Unix seconds, so never due"
        advice = "Score them in seconds, not milliseconds, and mend the producer."
        yield Finding("error", "format", message, advice)
    if tally.unreadable_times:
        jobs = counted(tally.unreadable_times, "job")
        message = f"{queue} has {jobs} whose created_at is neither Unix seconds nor a date"
        advice = "They will run, but their wait is shown as unknown. Have the producer use time()."
        yield Finding("warning", "format", message, advice)
    if tally.future_times:
        message = f"{queue} has {counted(tally.future_times, 'job')} created in the future"
        advice = "Check the producer's clock. A date without a zone is read as UTC."
        yield Finding("warning", "format", message, advice)
    votes = {"left": tally.newer_on_left, "right": tally.newer_on_right}
    other = "right" if push_side == "left" else "left"
    if votes[other] > 3 * votes[push_side] + 1:  # delayed jobs join out of order
        message = f"{queue} has its newest jobs on the {other}, so they would run first"
        advice = (
            f"If its producer pushes there, set --push-side={other} (redis.pushSide in a pool)."
        )
        yield Finding("warning", "format", message, advice)


def missing_handlers(
    queue: str, tally: WaitingJobsTally, handled: Collection[str], settings: Settings
) -> Iterator[Finding]:
    missing = [(name, count) for name, count in tally.names.most_common() if name not in handled]
    if not missing or queue == settings.forward_unknown_to:
        return
    names = ", ".join(f"{clip(name, 80)} ({count:,})" for name, count in missing[:10])
    more = f" and {len(missing) - 10:,} more" if missing[10:] else ""
    message = f"{queue} has waiting jobs with no handler: {names}{more}"
    if settings.forward_unknown_to:
        yield Finding("ok", "handlers", f"{message}; they go to {settings.forward_unknown_to}")
    elif settings.handlers:
        advice = (
            f"Add handlers to {settings.handlers}, or set --forward-unknown-to. "
            "If other workers serve this queue, leave it out with --queues."
        )
        yield Finding("error", "handlers", message, advice)
    else:
        advice = "Only the bundled handlers were checked: name yours with --handlers."
        yield Finding("warning", "handlers", message, advice)
