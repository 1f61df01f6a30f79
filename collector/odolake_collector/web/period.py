"""The `from` and `to` of a request."""

import datetime as dt
from dataclasses import dataclass
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field

from odolake_collector.aggregate.days import ONE_DAY, date_at, midnight_us, moment
from odolake_collector.web.refusals import bad_filter

_FIRST, _LAST = dt.date(1970, 1, 2), dt.date(2199, 12, 31)
_FORMS = "a date such as 2024-03-05, or a time such as 2024-03-05T08:00 or 2024-03-05T07:00:00Z"


class Filters(BaseModel):
    """A misspelt filter is refused, since ignoring it would answer another question."""

    model_config = ConfigDict(extra="forbid")


class PeriodFilters(Filters):
    first: Annotated[
        str | None,
        Field(
            alias="from",
            description="A day, or an ISO 8601 time; in the tenant's zone unless it has an offset.",
            examples=["2024-03-05"],
        ),
    ] = None
    last: Annotated[
        str | None,
        Field(alias="to", description="The last day, or the first time that is left out."),
    ] = None


@dataclass(frozen=True)
class Period:
    start_us: int
    end_us: int  # exclusive
    zone: str

    @classmethod
    def of_days(cls, first: dt.date, last: dt.date, zone: str) -> Self:
        return cls(midnight_us(first, zone), midnight_us(last + ONE_DAY, zone), zone)

    @classmethod
    def always(cls, zone: str) -> Self:
        return cls.of_days(_FIRST, _LAST, zone)

    @classmethod
    def asked(cls, filters: PeriodFilters, zone: str, whole_days: bool = False) -> Self:
        always = cls.always(zone)
        start_us = _bound("from", filters.first, zone, whole_days, always.start_us)
        end_us = _bound("to", filters.last, zone, whole_days, always.end_us)
        if start_us >= end_us:
            raise bad_filter("from", "it must come before `to`")
        return cls(start_us, end_us, zone)

    @classmethod
    def recent(
        cls, filters: PeriodFilters, zone: str, newest: dt.date, days: int, whole_days: bool = True
    ) -> Self:
        """A page's period. Without `to` it ends with the newest data, however old that is, and
        without `from` it is `days` long."""
        asked = cls.asked(filters, zone, whole_days)
        last = asked.last if filters.last else max(newest, asked.first)
        usual = cls.of_days(last - ONE_DAY * (days - 1), last, zone)
        return cls(
            (asked if filters.first else usual).start_us,
            (asked if filters.last else usual).end_us,
            zone,
        )

    @property
    def first(self) -> dt.date:
        return date_at(self.start_us, self.zone)

    @property
    def last(self) -> dt.date:
        return date_at(self.end_us - 1, self.zone)

    @property
    def days(self) -> dict[str, dt.date]:
        return {"from": self.first, "to": self.last}


def today(zone: str) -> dt.date:
    return dt.datetime.now(ZoneInfo(zone)).date()


def microseconds(when: dt.datetime) -> int:
    return (when - moment(0)) // dt.timedelta(microseconds=1)


def _bound(name: str, text: str | None, zone: str, whole_days: bool, default_us: int) -> int:
    if not text:
        return default_us
    is_end, is_date = name == "to", len(text) <= len("2024-03-05")
    try:
        # An offset's + arrives as a space from all who forget to escape it.
        when = dt.datetime.fromisoformat(text[:11] + text[11:].replace(" ", "+"))
    except ValueError:
        raise bad_filter(name, f"give {_FORMS}") from None
    if not _FIRST <= when.date() <= _LAST:
        return _beyond(when.date(), zone)
    if is_date:
        return midnight_us(when.date() + ONE_DAY * is_end, zone)
    if whole_days:
        raise bad_filter(name, "this is kept by the day; give a date such as 2024-03-05")
    if when.tzinfo:
        return microseconds(when)
    # Of an hour that the clocks repeat, a period takes in both.
    both = [microseconds(when.replace(tzinfo=ZoneInfo(zone), fold=fold)) for fold in (0, 1)]
    return max(both) if is_end else min(both)


def _beyond(date: dt.date, zone: str) -> int:
    always = Period.always(zone)
    return always.start_us if date < _FIRST else always.end_us
