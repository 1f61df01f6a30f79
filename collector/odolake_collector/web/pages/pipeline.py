"""The pipeline: runs, refusals, and what each vehicle sends and stores."""

import datetime as dt
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from fastapi import APIRouter, Query, Response

from odolake_collector.aggregate.days import Day
from odolake_collector.aggregate.tables import DAILY, RUNS
from odolake_collector.ingest.status import read_status
from odolake_collector.lake.signals import SIGNALS
from odolake_collector.lake.table import date_of
from odolake_collector.web.access import Asking
from odolake_collector.web.lakes import Days
from odolake_collector.web.pages.latest import is_in_use
from odolake_collector.web.period import Period, PeriodFilters, today
from odolake_collector.web.replies import reply

_AMOUNTS = ("bytes_sent", "values_stored", "bytes_stored")
_RUN_DAYS = 2
_MOST_STEPS = 200

router = APIRouter()


@router.get("/pipeline")
def pipeline_page(caller: Asking, filters: Annotated[PeriodFilters, Query()]) -> Response:
    """The collector's counts, `bytes_received` among them, are for all time."""
    caller.require(RUNS)
    lake, zone = caller.lake, caller.tenant.timezone
    period = Period.recent(filters, zone, lake.newest(DAILY) or today(zone), days=30)
    daily = lake.rows(DAILY, period, columns=("vehicle", "date", "bytes_sent", "values_stored"))
    daily = daily.append_column("bytes_stored", _bytes_stored(daily, lake.days(SIGNALS), zone))
    sums = daily.group_by("vehicle").aggregate([(name, "sum") for name in _AMOUNTS])
    sums = sums.rename_columns([name.removesuffix("_sum") for name in sums.column_names])
    status = read_status(lake.home.vault.documents(caller.tenant.name))
    received = {
        vehicle: status.contacts[device.name].bytes_received
        for vehicle, device in caller.devices.items()
        if device.name in status.contacts and is_in_use(device, vehicle)
    }
    sizes = pa.array(map(received.get, sums["vehicle"].to_pylist()), pa.int64())
    sums = sums.append_column("bytes_received", sizes)
    ran = sorted(filter(None, lake.days(RUNS)))[-_RUN_DAYS:] or [today(zone)]
    runs = lake.rows(RUNS, Period.of_days(ran[0], ran[-1], zone))
    files = [file for files in lake.days(SIGNALS).values() for file in files]
    return reply(
        {
            **period.days,
            "totals": status.totals,
            "refused": status.refused,
            "skipped": status.skipped,
            "bytes_received": sum(contact.bytes_received for contact in status.contacts.values()),
            "lake": {
                "values": sum(file.rows for file in files),
                "bytes": sum(file.size for file in files),
                "files": len(files),
            },
            "vehicles": caller.named(sums).sort_by([("bytes_stored", "descending")]),
            "runs": runs.sort_by([("started_at", "descending")]).slice(0, _MOST_STEPS),
        }
    )


def _bytes_stored(daily: Any, signals: Days, zone: str) -> Any:
    """Vehicles share files, so each row gets the part of their size that its values make up."""

    def bytes_a_value(date: dt.date) -> float:
        day = Day.of(date, zone)
        in_utc = {date_of(day.start_us), date_of(day.end_us - 1)}
        files = [file for each in in_utc for file in signals.get(each, ())]
        return sum(file.size for file in files) / max(sum(file.rows for file in files), 1)

    dates = daily["date"].combine_chunks().dictionary_encode()
    rates = np.array([bytes_a_value(date) for date in dates.dictionary.to_pylist()])
    sizes = daily["values_stored"].to_numpy() * rates[dates.indices.to_numpy()]
    return pa.array(np.rint(sizes).astype(np.int64))
