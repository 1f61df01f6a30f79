"""What is newest of each vehicle, however long ago that was."""

import datetime as dt
import time
from collections.abc import Sequence
from typing import Any

from odolake_collector.aggregate.tables import DAILY
from odolake_collector.lake.table import TableSpec
from odolake_collector.vault import Device
from odolake_collector.web.lakes import Lake, matching
from odolake_collector.web.period import Period, today

_DAYS_AT_ONCE = 8


def is_in_use(device: Device, vehicle: str) -> bool:
    """A device's contacts are no business of a vehicle, or an owner, that it has left."""
    current = device.vehicle_at(time.time_ns() // 1000, None)
    return current is not None and current.pseudonym == vehicle


def newest_day(lake: Lake, vehicle: str) -> dt.date:
    """Today, for a vehicle that has no data."""
    found = latest(lake, DAILY, ["vehicle", "date"], [vehicle])
    return found[vehicle]["date"] if found else today(lake.tenant.timezone)


def latest(
    lake: Lake, spec: TableSpec, columns: Sequence[str], vehicles: Sequence[str]
) -> dict[str, dict[str, Any]]:
    """By the second column. It goes back only until every vehicle is found."""
    dates, zone = sorted(filter(None, lake.days(spec)), reverse=True), lake.tenant.timezone
    found: dict[str, dict[str, Any]] = {}
    start, count = 0, 1
    while start < len(dates) and (missing := set(vehicles) - found.keys()):
        some = dates[start : start + count]
        rows = lake.rows(spec, Period.of_days(some[-1], some[0], zone), columns=columns)
        rows = matching(rows, {"vehicle": missing}).sort_by(columns[1])
        last = {vehicle: row for row, vehicle in enumerate(rows["vehicle"].to_pylist())}
        if last:
            found |= zip(last, rows.take(list(last.values())).to_pylist(), strict=True)
        start, count = start + count, count * _DAYS_AT_ONCE
    return found
