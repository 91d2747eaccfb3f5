"""Cron expressions and time zones. It is told the time, and reads no clock."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

# The calendar repeats, so whether an expression ever fires does not depend on where we start.
ANY_TIME = datetime(2026, 1, 1)

_NICKNAMES = {
    "@HOURLY": "0 * * * *",
    "@DAILY": "0 0 * * *",
    "@MIDNIGHT": "0 0 * * *",
    "@WEEKLY": "0 0 * * 0",
    "@MONTHLY": "0 0 1 * *",
    "@YEARLY": "0 0 1 1 *",
    "@ANNUALLY": "0 0 1 1 *",
}
_FULL_NAME = re.compile(
    r"\b(MONDAY|TUESDAY|WEDNESDAY|THURSDAY|FRIDAY|SATURDAY|SUNDAY|JANUARY|FEBRUARY|MARCH|APRIL"
    r"|JUNE|JULY|AUGUST|SEPTEMBER|OCTOBER|NOVEMBER|DECEMBER)\b"
)
# cronsim reads SUN as 0, so a range that ends on it would run backwards. 7 is Sunday too.
_UNTIL_SUNDAY = re.compile(r"\b(MON|TUE|WED|THU|FRI|SAT|[1-6])-(?:SUN|0)\b(?=\S*$)")


def normalize(expression: str) -> str:
    """One spelling for the ways that people write an expression: `@daily` is `0 0 * * *`."""
    text = re.sub(" ?, ?", ",", " ".join(expression.upper().split()))
    text = _NICKNAMES.get(text) or _FULL_NAME.sub(lambda name: name[0][:3], text)
    return _UNTIL_SUNDAY.sub(r"\1-7", text)


def expression_error(expression: str) -> str | None:
    if len(expression.split()) != 5:  # cronsim would read a sixth as seconds, and shift the rest
        return "needs five fields: minute, hour, day of month, month and day of week"
    try:
        next(CronSim(expression, ANY_TIME))
    except CronSimError as error:
        return f"has a {str(error).lower()}"
    except AssertionError:  # how cronsim refuses a step after a weekday such as MON#2
        return "has a bad day-of-week"
    except StopIteration:
        return "never fires"
    return None


def is_zone(name: str) -> bool:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return False
    return True


def find_zone(name: str) -> str | None:
    """The zone's proper name, whatever the case of `name`."""
    name = name.strip()
    if name.lower() == "localtime":  # the machine's own, so workers might disagree
        return None
    if is_zone(name):
        return name
    return next((zone for zone in available_timezones() if zone.lower() == name.lower()), None)


def next_firing(expression: str, zone: str, after: float) -> int | None:
    """The first that is later than `after`, if any. Both are Unix seconds."""
    firings = CronSim(expression, datetime.fromtimestamp(after, ZoneInfo(zone)))
    # In an hour that the clocks repeat, cronsim may offer a time from its first pass.
    return next((time for firing in firings if (time := int(firing.timestamp())) > after), None)
