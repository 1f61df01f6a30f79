"""Checks of what a run made. Their findings name no vehicle, because `runs` outlives erasure."""

import datetime as dt
from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise

import pyarrow as pa

from odolake_collector.aggregate.days import MINUTE_US, ONE_DAY
from odolake_collector.aggregate.draft import Draft
from odolake_collector.aggregate.reading.reader import span_us
from odolake_collector.aggregate.reading.speed import FASTEST_KMH
from odolake_collector.aggregate.tables import DAILY, TRIPS
from odolake_collector.aggregate.work.inputs import Inputs

_CLOCK_SKEW_US = 5 * MINUTE_US


def check(
    inputs: Inputs, drafts: Mapping[str, Draft], dates: Collection[dt.date]
) -> dict[str, str | None]:
    """Each check's name, and what it found wrong on these days."""
    trips, daily = drafts[TRIPS.name], drafts[DAILY.name]
    rejected = daily.read_each(dates, lambda rows: rows["rejected_speeds"].to_numpy().sum())
    too_fast = [date for date, count in zip(dates, rejected, strict=True) if count]
    future = [f.date for f in inputs.files if span_us(f)[1] > inputs.now_us + _CLOCK_SKEW_US]
    return {
        "no overlapping trips": _finding(
            list(_overlapping(trips, dates)), "trips overlap", "run again with --rebuild"
        ),
        "no impossible speed": _finding(
            too_fast,
            f"speeds over {FASTEST_KMH} km/h, or sudden spikes, were left out",
            "see daily.rejected_speeds, and check those vehicles' speed role",
        ),
        "no time in the future": _finding(
            [date for date in future if date],
            "signals lie in the future",
            "check the device's clock, or the --start and --timezone of the import",
        ),
    }


def _overlapping(trips: Draft, dates: Collection[dt.date]) -> Iterator[dt.date]:
    for date in dates:
        rows = pa.concat_tables([trips.read(date - ONE_DAY), trips.read(date)])
        times = (rows[name].cast(pa.int64()).to_pylist() for name in ("start_time", "end_time"))
        spans = sorted(zip(rows["vehicle"].to_pylist(), *times, strict=True))
        if any(a[0] == b[0] and b[1] < a[2] for a, b in pairwise(spans)):
            yield date


def _finding(dates: list[dt.date], problem: str, remedy: str) -> str | None:
    if not dates:
        return None
    first, last = min(dates), max(dates)
    return f"{problem} {f'on {first}' if first == last else f'from {first} to {last}'}; {remedy}"
