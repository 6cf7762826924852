"""When a schedule ticks: by cron in a time zone, or at an interval. Times are seconds since 1970."""

from dataclasses import dataclass
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from taskhand._core.spelling import did_you_mean
from taskhand.errors import InvalidInputError

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_FORM = 'Write minute, hour, day of month, month and day of week, such as "30 9 * * mon-fri".'


@dataclass(frozen=True)
class Timetable:
    cron: str | None
    timezone: str
    every_seconds: float | None

    def check(self, now: float) -> None:
        """Raises `InvalidInputError` naming the field."""
        if (self.cron is None) == (self.every_seconds is None):
            raise _refusal('Give "cron" or "every_seconds", and not both.')
        if self.cron is None and self.timezone != "UTC":
            raise _refusal('timezone: an interval has none. For a time of day, use "cron".')
        if self.timezone not in _zones():
            hint = did_you_mean(self.timezone, _zones()) or ' Name one like "Europe/Paris".'
            raise _refusal(f'timezone: there is no zone "{self.timezone}".{hint}')
        try:
            self.next_after(now, now)
        except CronSimError as error:
            raise _refusal(f'cron: {str(error).lower()} in "{self.cron}". {_FORM}') from None
        except StopIteration:
            raise _refusal(f'cron: no date matches "{self.cron}".') from None

    def next_after(self, now: float, last_tick: float) -> float:
        """The first tick past `now`. An interval counts from `last_tick`, so lateness never adds up."""
        if self.every_seconds is not None:
            return last_tick + self.every_seconds * (max(now - last_tick, 0) // self.every_seconds + 1)
        assert self.cron is not None
        ticks = _ticks(self.cron, datetime.fromtimestamp(now, ZoneInfo(self.timezone)))
        # When the clocks repeat an hour, cronsim gives the first 01:30 even if asked at the second 01:10.
        return next(at for tick in ticks if (at := tick.timestamp()) > now)


def _ticks(cron: str, after: datetime) -> CronSim:
    """Every hour means every hour that passes. Any other time of day comes once, whatever the clocks do."""
    fields = _SHORTHANDS.get(cron.strip().lower(), cron).split()
    if len(fields) != 5:
        raise CronSimError("wrong number of fields")
    minute, hour, *days = fields
    # cronsim tells the two apart by a leading star, and so would skip or double a tick of "0 */2 * * *".
    if len(CronSim(" ".join(fields), after).hours) == 24:
        hour = "*"
    else:
        minute, hour = minute.replace("*", "0-59"), hour.replace("*", "0-23")
    return CronSim(" ".join([minute, hour, *days]), after)


@cache
def _zones() -> set[str]:
    return available_timezones() - {"localtime"}  # which differs from machine to machine


def _refusal(message: str) -> InvalidInputError:
    return InvalidInputError(message, code="invalid_schedule")
