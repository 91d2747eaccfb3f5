"""Cron expressions, as scaling windows use them. It is told the time, and reads no clock."""

from datetime import datetime
from itertools import chain, takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim

from qwp.cron import ANY_TIME


def covers(wider: str, narrower: str) -> bool:
    """Whether the fields alone show that `wider` fires whenever `narrower` does."""

    def fields(cron: CronSim) -> list[set[object]]:
        weekdays = {0 if day == 7 else day for day in cron.weekdays}
        return [{*one} for one in (cron.minutes, cron.hours, cron.days, cron.months, weekdays)]

    wide, narrow = CronSim(wider, ANY_TIME), CronSim(narrower, ANY_TIME)
    return wide.day_and == narrow.day_and and all(map(set.issuperset, fields(wide), fields(narrow)))


def unix_time(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def firings(expression: str, zone: str, since: float, until: float) -> list[float]:
    """Those before `until`, in order, from one that is earlier than `since`."""
    # Only going forward does cronsim find the firings of an hour that the clocks repeat.
    earlier = next(CronSim(expression, datetime.fromtimestamp(since, ZoneInfo(zone)), reverse=True))
    times = (firing.timestamp() for firing in chain([earlier], CronSim(expression, earlier)))
    return list(takewhile(lambda time: time < until, times))


def time_as_written(expression: str, zone: str, firing: float) -> datetime:
    """The local time that a firing stands for: those that the clocks skip all fire at once."""
    local = datetime.fromtimestamp(firing + 1, ZoneInfo(zone)).replace(tzinfo=None)
    return next(CronSim(expression, local, reverse=True))
