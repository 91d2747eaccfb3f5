"""Whether each schedule queued one job in every minute."""

import math
from collections import Counter

from e2e.soak.audit.problem import Problem
from e2e.soak.facts import SCHEDULES

# After downtime a schedule fires once for all that it missed, and skips a tick while that job
# waits. Only an outage of most of a minute can do either.
LONG_OUTAGE_SECONDS = 45


def missing_or_doubled(facts):
    since, until = facts.scheduled
    minutes = range(math.ceil(since / 60), math.ceil(until / 60))
    fired = Counter((tick.schedule, int(tick.queued_at // 60)) for tick in facts.ticks)
    if not minutes:
        yield Problem("no tick came due, so nothing was shown")
    for (schedule, minute), count in sorted(fired.items()):
        if count > 1:
            yield Problem(f"the {schedule}'s schedule fired {count} times for {clock(minute)}")
    for schedule in SCHEDULES:
        for minute in minutes:
            if not fired[schedule, minute] and not is_excused(minute * 60, facts.outages):
                yield Problem(f"the {schedule}'s schedule did not fire at {clock(minute)}")


def is_excused(due, outages):
    return any(
        outage.ended - outage.began > LONG_OUTAGE_SECONDS and outage.began < due < outage.ended + 15
        for outage in outages
    )


def clock(minute):
    return f"{minute // 60 % 24:02}:{minute % 60:02} UTC"
