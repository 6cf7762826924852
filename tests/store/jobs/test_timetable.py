"""When a schedule ticks."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from taskhand._core.jobs.timetable import Timetable
from taskhand.errors import InvalidInputError


def ticks(cron, zone, after, until):
    """On the zone's clock. Each is found from the one before, as a worker does."""
    timetable, found = Timetable(cron, zone, None), []
    at, end = (datetime.fromisoformat(time).timestamp() for time in (after, until))
    while (at := timetable.next_after(at, at)) < end:
        found.append(f"{datetime.fromtimestamp(at, ZoneInfo(zone)):%H:%M%z}"[:-2])
    return " ".join(found)


@pytest.mark.parametrize(
    ("cron", "forward", "back"),
    [
        ("30 2 * * *", "03:00+02", "02:30+02"),
        ("0 */2 * * *", "03:00+02 04:00+02", "02:00+02 04:00+01"),
        ("*/30 2 * * *", "03:00+02", "02:00+02 02:30+02"),
        ("@hourly", "01:00+01 03:00+02 04:00+02", "01:00+02 02:00+02 02:00+01 03:00+01 04:00+01"),
        ("0 0-23 * * *", "01:00+01 03:00+02 04:00+02", "01:00+02 02:00+02 02:00+01 03:00+01 04:00+01"),
    ],
)
def test_daylight_saving_neither_skips_nor_doubles(cron, forward, back):
    assert ticks(cron, "Europe/Paris", "2027-03-28T00:30+01", "2027-03-28T04:30+02") == forward
    assert ticks(cron, "Europe/Paris", "2027-10-31T00:30+02", "2027-10-31T04:30+01") == back


def test_a_time_that_came_once_does_not_come_again_for_a_worker_that_looks_in_the_repeated_hour():
    assert ticks("30 2 * * *", "Europe/Paris", "2027-10-31T02:10+01", "2027-11-01T12:00+01") == "02:30+01"


@pytest.mark.parametrize("zone", ["America/New_York", "America/Santiago", "Australia/Lord_Howe"])
@pytest.mark.parametrize(("cron", "a_day"), [("0 0 * * *", 1), ("15 2 * * *", 1), ("30 */12 * * *", 2)])
def test_every_day_of_a_year_has_its_ticks(zone, cron, a_day):
    assert len(ticks(cron, zone, "2027-01-01T12:00Z", "2028-01-01T12:00Z").split()) == 365 * a_day


def test_an_interval_keeps_its_beat_however_late_a_tick_is():
    every_minute = Timetable(None, "UTC", 60)
    assert [every_minute.next_after(now, 1000) for now in (1000, 1007, 1060, 1630)] == [
        1060,
        1060,
        1120,
        1660,
    ]


@pytest.mark.parametrize(
    ("cron", "zone", "every", "message"),
    [
        ("61 * * * *", "UTC", None, "bad minute"),
        ("* * * * * *", "UTC", None, "number of fields"),
        ("", "UTC", None, "number of fields"),
        ("0 0 30 2 *", "UTC", None, "bad day-of-month"),
        ("0 0 */20 * mon#2", "UTC", None, "no date matches"),
        ("0 9 * * *", "Europe/Pari", None, 'Did you mean "Europe/Paris"'),
        ("0 9 * * *", "../UTC", None, "no zone"),
        ("0 9 * * *", "UTC", 60, "not both"),
        (None, "UTC", None, '"cron" or "every_seconds"'),
        (None, "Europe/Paris", 86400, "an interval has none"),
    ],
)
def test_a_bad_timetable_is_refused_with_its_cause(cron, zone, every, message):
    with pytest.raises(InvalidInputError, match=message):
        Timetable(cron, zone, every).check(1.8e9)
