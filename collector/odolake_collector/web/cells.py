"""`cells` as one caller may see it."""

import datetime as dt
from collections.abc import Callable
from functools import partial
from typing import Any

from odolake_collector.aggregate.cells import cell_rows
from odolake_collector.aggregate.tables import CELLS, PASSAGES, file_schema
from odolake_collector.lake.table import DataFile
from odolake_collector.web.access import Caller
from odolake_collector.web.crowds import crowded_cells
from odolake_collector.web.lakes import Where, dated, joined, scan
from odolake_collector.web.period import Period, today


def cell_days(caller: Caller, period: Period) -> dict[dt.date, Callable[[], Any]]:
    """For each day, in order, a function that gives its rows."""
    lake, spec = caller.lake, PASSAGES if caller.is_limited else CELLS
    table, columns = lake.table(spec), file_schema(spec).names
    where: Where = {}
    summed: Callable[[Any], Any] | None = None
    days = {date: files for date, files in lake.days(spec, period).items() if date}
    if caller.is_partner:
        # A day that is still growing would show each trip to whoever asks twice.
        days = {date: files for date, files in days.items() if date < today(period.zone)}
        summed = crowded_cells
    elif caller.is_limited:
        where, summed = caller.where(PASSAGES), cell_rows

    def read(date: dt.date, files: list[DataFile]) -> Any:
        rows = joined(
            spec, (part for f in files for part in scan(table, f, where, columns)), columns
        )
        return dated(summed(rows) if summed else rows, date).select(CELLS.schema.names)

    what = "cells", caller.is_partner, tuple(sorted(where["vehicle"])) if where else None
    return {
        date: partial(lake.cached, spec, files, what, partial(read, date, files))
        for date, files in days.items()
    }
