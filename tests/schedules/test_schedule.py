"""Reading a schedule, and finding its ticks from a given clock."""

import json
import subprocess
import sys
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from qwp.errors import InvalidScheduleError
from qwp.schedules import Schedule, check_together
from tests.support.worker import clean_environment


def ticks(cron, after, count, zone="Europe/Lisbon"):
    schedule, now = Schedule.parse(cron, "q", "j", None, zone), datetime.fromisoformat(after)
    time, found = now.timestamp(), []
    for _ in range(count):
        time = schedule.next_tick(time)
        found.append(datetime.fromtimestamp(time, ZoneInfo(zone)).strftime("%d %H:%M%z")[:-2])
    return found


# In Lisbon, 01:00 became 02:00 on 29 March 2026, and 02:00 became 01:00 on 25 October.
@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("0 9 * * *", "2026-03-28T00:00Z", ["28 09:00+00", "29 09:00+01"]),
        ("30 1 * * *", "2026-03-28T00:00Z", ["28 01:30+00", "29 02:00+01", "30 01:30+01"]),
        ("15,45 1 * * *", "2026-03-29T00:00Z", ["29 02:00+01", "30 01:15+01"]),
        ("30 * * * *", "2026-03-29T00:00Z", ["29 00:30+00", "29 02:30+01"]),
        ("0 9 * * *", "2026-10-24T00:00Z", ["24 09:00+01", "25 09:00+00"]),
        ("30 1 * * *", "2026-10-24T12:00Z", ["25 01:30+01", "26 01:30+00"]),
        ("30 1 * * *", "2026-10-25T01:10Z", ["26 01:30+00"]),  # asked in the hour's second pass
        ("30 * * * *", "2026-10-25T00:00Z", ["25 01:30+01", "25 01:30+00", "25 02:30+00"]),
    ],
)
def test_a_change_of_clock_neither_loses_nor_repeats_a_time_of_day(cron, after, expected):
    assert ticks(cron, after, len(expected)) == expected


@pytest.mark.parametrize(
    ("weekdays", "days"),
    [
        ("sat-sun", [10, 11, 17]),
        ("6-0,tue", [10, 11, 13]),
        ("mon-Sunday", [10, 11, 12]),
        ("sun-sun", [11, 18, 25]),
    ],
)
def test_a_range_of_weekdays_may_end_on_sunday(weekdays, days):
    assert ticks(f"0 9 * * {weekdays}", "2026-01-10T00:00Z", 3) == [f"{d} 09:00+00" for d in days]


def test_after_downtime_the_next_tick_is_in_the_future():
    assert ticks("0 2 * * *", "2026-06-20T15:00Z", 1) == ["21 02:00+01"]


def test_a_tick_is_next_until_its_very_second():
    assert ticks("0 2 * * *", "2026-01-05T01:59:59.999Z", 1) == ["05 02:00+00"]
    assert ticks("0 2 * * *", "2026-01-05T02:00:00.000Z", 1) == ["06 02:00+00"]


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ({"cron": "  0  0\t* * *\n"}, {}),
        ({"cron": "@daily"}, {}),
        ({"cron": " @Midnight "}, {}),
        ({"cron": "0 0 1, 15 jan monday-Friday"}, {"cron": "0 0 1,15 JAN MON-FRI"}),
        ({"cron": "0 0 * * sat-sun"}, {"cron": "0 0 * * SAT-7"}),
        ({"timezone": " europe/lisbon"}, {"timezone": "Europe/Lisbon"}),
        ({"timezone": ZoneInfo("Europe/Lisbon")}, {"timezone": "Europe/Lisbon"}),
        ({"timezone": "utc", "queue": " q ", "payload": {}}, {}),
        ({"payload": {"a": 1, "b": 2}}, {"payload": {"b": 2, "a": 1}}),
    ],
)
def test_what_people_type_is_the_same_schedule(typed, clean):
    usual = {"cron": "0 0 * * *", "queue": "q", "job": "j"}
    assert Schedule.parse(**usual | typed).id == Schedule.parse(**usual | clean).id


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"cron": "61 * * * *"}, '"61 * * * *" has a bad minute'),
        ({"cron": "* * * * * *"}, '"* * * * * *" needs five fields'),
        ({"cron": "@reboot"}, '"@reboot" needs five fields'),
        ({"cron": ""}, '"" needs five fields'),
        ({"cron": "0 0 30 2 *"}, '"0 0 30 2 *" has a bad day-of-month'),
        ({"cron": "0 0 * * MON#2/2"}, "has a bad day-of-week"),
        ({"cron": "*/0 * * * *"}, "has a bad minute"),
        ({"cron": "² * * * *"}, "has a bad minute"),
        ({"cron": "* 2 8-14 3 */7", "timezone": "US/Eastern"}, "never fires in US/Eastern"),
        ({"cron": 60}, "is text"),
        ({"cron": "1," * 200 + "1 * * * *"}, "over 256 characters"),
        ({"timezone": "Europe/Lisboa"}, '"Europe/Lisboa" is not a time zone'),
        ({"timezone": "Europe"}, '"Europe" is not a time zone'),
        ({"timezone": ""}, '"" is not a time zone'),
        ({"timezone": "localtime"}, '"localtime" is not a time zone'),
        ({"timezone": "Localtime"}, '"Localtime" is not a time zone'),
        ({"cron": "5-0 * * * *"}, "has a bad minute"),
        ({"queue": "*"}, "'*' cannot be the name of a queue"),
        ({"queue": None}, "None cannot be the name of a queue"),
        ({"payload": "text"}, "a payload is a dict or a list"),
        ({"payload": {"n": float("nan")}}, "NaN"),
        ({"payload": {"text": "x" * 70_000}}, "over a schedule's limit of 65536"),
    ],
)
def test_a_bad_schedule_is_refused_by_name(wrong, message):
    with pytest.raises(InvalidScheduleError) as raised:
        Schedule.parse(**{"cron": "@daily", "queue": "q", "job": "nightly"} | wrong)
    assert str(raised.value).startswith("cannot schedule 'nightly': ")
    assert message in str(raised.value)


def test_a_ticks_job_has_the_payload_as_a_push_would_write_it():
    @dataclass
    class Report:
        lines: list
        serial: int

    job_id, data = Schedule.parse("@daily", "q", "j", Report([], 2**63 - 1)).new_job()
    job = json.loads(data)
    assert (job["id"], job["queue"], job["job"], job["attempts"]) == (job_id, "q", "j", 0)
    assert job["payload"] == {"lines": [], "serial": 2**63 - 1}


def test_repeats_count_once_and_there_are_limits():
    def many(count, text=""):
        return [Schedule("0 0 * * *", "q", "j", f'[{n},"{text}"]', "UTC") for n in range(count)]

    assert len(check_together(many(1000) * 2)) == 1000
    with pytest.raises(InvalidScheduleError, match="1001 schedules are over the limit of 1000"):
        check_together(many(1001))
    with pytest.raises(InvalidScheduleError, match="bytes together, over the limit"):
        check_together(many(20, "x" * 60_000))


def test_declaring_needs_no_redis_and_only_that_imports_cronsim():
    code = """
import sys, qwp.cli.worker, qwp.runtime.supervisor.loop, qwp.runtime.executor.main
assert "cronsim" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    code = """
import sys, qwp
qwp.schedule("@daily", "q", "j", timezone="Europe/Lisbon")
assert "cronsim" in sys.modules and "redis" not in sys.modules
"""
    no_system_zones = clean_environment(PYTHONTZPATH="")
    subprocess.run([sys.executable, "-c", code], check=True, env=no_system_zones)
