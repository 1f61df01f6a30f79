"""`cells` as one caller may see it."""

import datetime as dt
from collections.abc import Callable
from functools import partial
from typing import Any

from odolake_collector.aggregate.driving.cells import cell_rows
from odolake_collector.aggregate.tables import CELLS, PASSAGES, file_schema
from odolake_collector.lake.table import DataFile
from odolake_collector.web.access import Caller
from odolake_collector.web.crowds import crowded_cells
from odolake_collector.web.lakes import Lake, Where, dated, joined, scan
from odolake_collector.web.period import Period, today


def cell_days(caller: Caller, period: Period) -> dict[dt.date, Callable[[], Any]]:
    """For each day, in order, a function that gives its rows."""
    if caller.is_partner:
        return partner_days(caller.lake, period)
    if caller.is_limited:
        return _days(caller.lake, period, caller.where(PASSAGES), cell_rows)
    return _days(caller.lake, period, {}, None)


def partner_days(lake: Lake, period: Period) -> dict[dt.date, Callable[[], Any]]:
    # A day that is still growing would show each trip to whoever asks twice.
    days = _days(lake, period, {}, crowded_cells)
    return {date: read for date, read in days.items() if date < today(period.zone)}


def _days(
    lake: Lake, period: Period, where: Where, summed: Callable[[Any], Any] | None
) -> dict[dt.date, Callable[[], Any]]:
    """With `summed`, the cells are made from `passages`."""
    spec = PASSAGES if summed else CELLS
    table, columns = lake.table(spec), file_schema(spec).names
    days = {date: files for date, files in lake.days(spec, period).items() if date}

    def read(date: dt.date, files: list[DataFile]) -> Any:
        rows = joined(
            spec, (part for f in files for part in scan(table, f, where, columns)), columns
        )
        return dated(summed(rows) if summed else rows, date).select(CELLS.schema.names)

    what = "cells", summed, tuple(sorted(where["vehicle"])) if where else None
    return {
        date: partial(lake.cached, spec, files, what, partial(read, date, files))
        for date, files in days.items()
    }
