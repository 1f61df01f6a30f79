"""A tenant's days, which are the unit of all work here."""

import datetime as dt
from dataclasses import dataclass
from typing import Self
from zoneinfo import ZoneInfo

SECOND_US = 1_000_000
MINUTE_US = 60 * SECOND_US
HOUR_US = 60 * MINUTE_US
ONE_DAY = dt.timedelta(days=1)
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


@dataclass(frozen=True)
class Day:
    date: dt.date
    start_us: int
    end_us: int  # the next day's start

    @classmethod
    def of(cls, date: dt.date, zone: str) -> Self:
        return cls(date, midnight_us(date, zone), midnight_us(date + ONE_DAY, zone))

    def __contains__(self, time_us: int) -> bool:
        return self.start_us <= time_us < self.end_us


def midnight_us(date: dt.date, zone: str) -> int:
    return int(dt.datetime.combine(date, dt.time(), ZoneInfo(zone)).timestamp()) * SECOND_US


def moment(time_us: int) -> dt.datetime:
    return _EPOCH + dt.timedelta(microseconds=time_us)


def date_at(time_us: int, zone: str) -> dt.date:
    return moment(time_us).astimezone(ZoneInfo(zone)).date()


def dates_between(first_us: int, last_us: int, zone: str) -> list[dt.date]:
    first, last = date_at(first_us, zone), date_at(last_us, zone)
    return [first + ONE_DAY * days for days in range((last - first).days + 1)]
