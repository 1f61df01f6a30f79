"""The time column of a plain table: what it counts, and from when."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from odolake_collector.importers.exports import columns, stamps
from odolake_collector.importers.exports.export import ReadOptions
from odolake_collector.importers.exports.numbers import NumberReader, texts
from odolake_collector.importers.exports.stamps import DAY_US, HOUR_US, MINUTE_US, SECOND_US
from odolake_collector.importers.exports.units import split_unit
from odolake_collector.importers.exports.zones import Localizer
from odolake_dbc.logs.times import possible
from odolake_wire.errors import OdolakeError

Times = tuple[NDArray[np.int64], NDArray[np.bool_]]  # UTC microseconds, and which rows have one

_EPOCH_TICKS_US = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_TICKS_US = _EPOCH_TICKS_US | {"min": MINUTE_US, "h": HOUR_US, "d": DAY_US}
_SPREADSHEET_EPOCH_US = -25_569 * DAY_US
_RESTART_US = 5 * SECOND_US  # a smaller step back is rows written out of order
_NAMED_START = re.compile(r"20\d\d-\d\d-\d\d[ _T]\d\d[-.]\d\d[-.]\d\d")
_START_EXAMPLE = "give the time of its first row with --start, such as --start 2024-05-01T08:30:00Z"


@dataclass(frozen=True)
class Surroundings:
    """What a clock may consult beyond the rows at hand."""

    options: ReadOptions
    file_name: str
    numbers: NumberReader
    tables: Callable[[], Iterable[Any]]  # the whole file again, from its start
    # Whether its dates show the day to come first, by the columns that hold them.
    orders: dict[tuple[str, ...], bool | None] = field(default_factory=dict)


def column_of(table: Any, header: str) -> Any:
    """The first column of that name as text, or blanks if this part of the file has none."""
    found = columns.find(table.column_names, header)
    if found is None:
        return pa.repeat("", len(table))
    return texts(table.column(table.column_names.index(found)))


def examples(table: Any, header: str) -> list[str]:
    text = column_of(table, header)
    return [str(cell) for cell in text.filter(pc.not_equal(text, ""))[:20].to_pylist()]


class Clock:
    """Dates the rows of one file, in order. The first of `headers` holds the time, or the date
    if a second holds the time of day."""

    def __init__(self, headers: list[str], around: Surroundings, unit: str = "") -> None:
        self.headers, self._around, self._unit = headers, around, unit
        self._options = around.options
        self._localizer = Localizer(around.options.zone)
        self._read: Callable[[Any], Times] | None = None
        self._shift_us: int | None = None
        self._last_of_day_us: int | None = None
        self._latest_us: int | None = None
        self._days = 0

    def times(self, table: Any) -> Times:
        self._read = self._read or self._choose(table)
        if self._read is None:
            return np.zeros(len(table), np.int64), np.zeros(len(table), np.bool_)
        return self._read(table)

    def _text(self, table: Any) -> Any:
        return pc.binary_join_element_wise(*(column_of(table, h) for h in self.headers), " ")

    def _counts(self, table: Any, header: str | None = None) -> NDArray[np.float64]:
        header = header or self.headers[0]
        suffix = self._unit or split_unit(header)[1].stored
        return self._around.numbers.read(column_of(table, header), header, suffix)[0]

    def _choose(self, table: Any) -> Callable[[Any], Times] | None:
        cells = examples(table, self.headers[0])
        if len(self.headers) > 1 or any(map(stamps.is_stamp, cells)):
            return self._from_stamps
        if any(map(stamps.is_time_of_day, cells)):
            return self._from_times_of_day
        counts = self._counts(table)
        counts = counts[np.isfinite(counts)]
        return self._choose_scale(counts) if len(counts) else None

    def _choose_scale(self, counts: NDArray[np.float64]) -> Callable[[Any], Times]:
        top = float(np.quantile(counts, 0.9))
        stated_us = _TICKS_US.get(self._unit)
        for tick_us in _EPOCH_TICKS_US.values():
            # A stated unit is overruled only where it would make the count thousands of years.
            if possible(top * tick_us) and (stated_us or tick_us) >= tick_us:
                return lambda table: scaled(self._counts(table), tick_us)
        steps = np.abs(np.diff(counts))
        step = float(np.median(steps[steps > 0])) if steps.any() else 0.0
        like_days = possible(top * DAY_US + _SPREADSHEET_EPOCH_US)
        if like_days and self._unit == "d":
            return self._from_spreadsheet_days
        if stated_us is None and (step >= 10 or (like_days and step < 0.001)):
            other = "ms" if step >= 10 else "days"
            raise OdolakeError(
                f"column {self.headers[0]!r} ({counts[0]:.15g}, …) does not say what it counts; "
                f"state the unit, as --time-column '{self.headers[0]}[s]' or "
                f"'{self.headers[0]}[{other}]', and if times are relative {_START_EXAMPLE}"
            )
        return lambda table: self._from_elapsed(table, stated_us or SECOND_US)

    def _from_elapsed(self, table: Any, tick_us: float) -> Times:
        time_us, valid = self._anchored(scaled(self._counts(table), tick_us))
        if valid.any() and not columns.long_layout(table.column_names):
            steps_us = np.diff(time_us[valid], prepend=self._latest_us or time_us[valid][0])
            self._latest_us = int(time_us[valid][-1])
            if (steps_us < -_RESTART_US).any():
                raise OdolakeError(
                    f"column {self.headers[0]!r} starts counting again part-way, so one --start "
                    "cannot date it; split the file, or choose one run with --where COLUMN=VALUE"
                )
        return time_us, valid

    def _from_spreadsheet_days(self, table: Any) -> Times:
        # Days as doubles are good to a microsecond or so, and spreadsheets show milliseconds.
        milliseconds, valid = scaled(self._counts(table), DAY_US / 1000)
        return self._local(milliseconds * 1000 + _SPREADSHEET_EPOCH_US, valid)

    def _local(self, wall_us: NDArray[np.int64], valid: NDArray[np.bool_]) -> Times:
        zone = pa.repeat("", len(wall_us))
        return self._localizer.utc_us(stamps.Stamps(wall_us, valid, zone)), valid

    def _from_stamps(self, table: Any) -> Times:
        read = stamps.read_stamps(self._text(table), self._day_first)
        wall_us = read.wall_us[read.valid]
        if read.to_the_minute and len(wall_us) > 1 and self._repeats(table, wall_us):
            raise OdolakeError(
                f"column {self.headers[-1]!r} gives many rows the same minute and no seconds, as "
                "a spreadsheet does on saving; import the original, or save it with seconds shown"
            )
        if self._shift_us is None and len(wall_us):
            unset = not possible(wall_us).any() and self._options.start_us is not None
            self._shift_us = (self._options.start_us or 0) - int(wall_us[0]) if unset else 0
        if self._shift_us:
            return read.wall_us + self._shift_us, read.valid
        if re.search("utc|gmt", " ".join(self.headers).lower()):
            read = replace(read, zone=pc.if_else(pc.equal(read.zone, ""), "z", read.zone))
        return self._localizer.utc_us(read), read.valid

    @staticmethod
    def _repeats(table: Any, wall_us: NDArray[np.int64]) -> bool:
        long = columns.long_layout(table.column_names)
        return not long and int(np.count_nonzero(np.diff(wall_us) == 0)) * 2 >= len(wall_us)

    def _day_first(self, example: str) -> bool:
        given, shown = self._options.day_first, self._shown_order()
        if given is None and shown is None:
            raise OdolakeError(
                f"{example!r} may have the day or the month first; "
                "say which with --day-first or --month-first"
            )
        return bool(given if shown is None else shown)

    def _shown_order(self) -> bool | None:
        known, headers = self._around.orders, tuple(self.headers)
        if headers not in known:
            orders = (stamps.shown_order(self._text(table)) for table in self._around.tables())
            known[headers] = next((order for order in orders if order is not None), None)
        return known[headers]

    def _from_times_of_day(self, table: Any) -> Times:
        read = stamps.read_times_of_day(self._text(table))
        return self._anchored(self._past_midnight(read.wall_us, read.valid), by_name=True)

    def _past_midnight(self, of_day_us: NDArray[np.int64], valid: NDArray[np.bool_]) -> Times:
        if valid.any():
            shown_us = of_day_us[valid]
            last_us = shown_us[0] if self._last_of_day_us is None else self._last_of_day_us
            steps_us = np.diff(shown_us, prepend=last_us)
            # The second term is for a straggler from before midnight, written after it.
            turns = (steps_us < -12 * HOUR_US).astype(np.int64) - (steps_us > DAY_US - MINUTE_US)
            days = self._days + np.cumsum(turns)
            self._last_of_day_us, self._days = int(shown_us[-1]), int(days[-1])
            of_day_us[valid] += days * DAY_US
        return of_day_us, valid

    def _anchored(self, elapsed: Times, by_name: bool = False) -> Times:
        elapsed_us, valid = elapsed
        if self._shift_us is None and valid.any():
            first_us = int(elapsed_us[valid][0])
            start_us = self._options.start_us
            if by_name and (start_us is None or self._options.keep_dated):
                start_us = self._named_start_us(first_us) or start_us
            if start_us is None:
                raise OdolakeError(
                    f"column {self.headers[0]!r} holds relative times, with no date; "
                    + _START_EXAMPLE
                )
            self._shift_us = start_us - first_us
        return elapsed_us + (self._shift_us or 0), valid

    def _named_start_us(self, first_us: int) -> int | None:
        """Car Scanner names a file for its start. Its rows count from midnight in some versions,
        and from the start of the app in others."""
        match = _NAMED_START.search(self._around.file_name)
        named = stamps.read_stamps(pa.array([match[0] if match else ""]), bool)
        if not named.valid[0]:
            return None
        lead_us = (first_us - int(named.wall_us[0]) + MINUTE_US) % DAY_US - MINUTE_US
        if lead_us > 10 * MINUTE_US:
            if self._read == self._from_times_of_day:
                return None
            lead_us = 0
        return int(self._localizer.local(named.wall_us)[0]) + lead_us


def scaled(counts: NDArray[np.float64], tick_us: float) -> Times:
    valid = np.abs(counts) < 2.0**62 / tick_us
    return np.rint(np.where(valid, counts, 0) * tick_us).astype(np.int64), valid
