"""The fleet: each vehicle's last contact and place, open faults, backlog and completeness."""

from collections import Counter
from typing import Annotated, Any

import h3
import pyarrow as pa
import pyarrow.compute as pc
from fastapi import APIRouter, Query, Response

from odolake_collector.aggregate.tables import DAILY, FAULTS, TRIPS
from odolake_collector.fleet.overview import LOST
from odolake_collector.ingest.status import read_status
from odolake_collector.lake.signals import SIGNALS
from odolake_collector.lake.table import DataFile, Table
from odolake_collector.web.access import Asking
from odolake_collector.web.lakes import each, matching, row_groups
from odolake_collector.web.pages.latest import is_in_use, latest
from odolake_collector.web.period import Filters, Period, PeriodFilters, today
from odolake_collector.web.replies import reply
from odolake_wire.names import HEALTH

_SEEN = "frames_seen"
_COUNTED = {"signal": (_SEEN, *LOST), "message": (HEALTH,)}
_COUNTED_DAYS = 7
_COUNTED_ROWS = 100_000_000  # the counters lie among all other signals
_NO_COUNTERS = pa.schema(
    [("vehicle", pa.string()), ("signal", pa.string()), ("value", pa.float64())]
).empty_table()

router = APIRouter()


@router.get("/fleet")
def fleet_page(caller: Asking, _: Annotated[Filters, Query()]) -> Response:
    """`distance_km` is that of the period."""
    where, lake, zone = caller.where(TRIPS), caller.lake, caller.tenant.timezone
    period = Period.recent(PeriodFilters(), zone, lake.newest(DAILY) or today(zone), days=7)
    daily = lake.rows(DAILY, period, where, ("vehicle", "distance_km"))
    sums = daily.group_by("vehicle").aggregate([("distance_km", "sum")])
    distances = {row["vehicle"]: row["distance_km_sum"] for row in sums.to_pylist()}
    faults = lake.rows(FAULTS, where=where, columns=("vehicle", "cleared_at"))
    open_faults = Counter(faults["vehicle"].filter(pc.is_null(faults["cleared_at"])).to_pylist())
    trips = latest(lake, TRIPS, ("vehicle", "end_time", "end_cell"), list(caller.devices))
    contacts = read_status(lake.home.vault.documents(caller.tenant.name)).contacts
    vehicles: list[dict[str, Any]] = []
    for vehicle, device in caller.devices.items():
        contact = contacts.get(device.name) if is_in_use(device, vehicle) else None
        trip = trips.get(vehicle, {})
        vehicles.append(
            {
                **caller.vehicle(vehicle),
                "last_contact_ms": contact and contact.time_s * 1000,
                "backlog": contact and contact.backlog,
                "last_trip_end": trip.get("end_time"),
                "place": trip.get("end_cell") and h3.cell_to_latlng(trip["end_cell"]),
                "distance_km": distances.get(vehicle),
                "open_faults": open_faults[vehicle],
            }
        )
    # Never the vault's order, which is that of the device names.
    vehicles.sort(key=lambda row: (row["device"] or "", row["vehicle"]))
    return reply({**period.days, "vehicles": vehicles})


@router.get("/completeness")
def completeness(caller: Asking, _: Annotated[Filters, Query()]) -> Response:
    """The frames that each agent saw, and those it could not keep, in the newest days of data."""
    where, lake, table = caller.where(SIGNALS), caller.lake, caller.lake.table(SIGNALS)
    files: list[DataFile] = []
    for day in list(lake.days(SIGNALS).values())[: -_COUNTED_DAYS - 1 : -1]:
        if files and sum(file.rows for file in (*files, *day)) > _COUNTED_ROWS:
            break
        files += day

    def counters(file: DataFile) -> Any:
        return lake.cached(SIGNALS, [file], HEALTH, lambda: _counters(table, file))

    rows = matching(pa.concat_tables([_NO_COUNTERS, *each(counters, files)]), where)
    vehicles: dict[str, dict[str, float]] = {}
    for row in rows.group_by(["vehicle", "signal"]).aggregate([("value", "sum")]).to_pylist():
        counts = vehicles.setdefault(row["vehicle"], {"seen": 0, "lost": 0})
        counts["seen" if row["signal"] == _SEEN else "lost"] += row["value_sum"]
    return reply({"from": files[-1].date if files else None, "vehicles": vehicles})


def _counters(table: Table, file: DataFile) -> Any:
    parts = [_NO_COUNTERS]
    with table.open(file, read_dictionary=["vehicle", "message", "signal"]) as parquet:
        for index in row_groups(parquet, _COUNTED):
            rows = parquet.read_row_group(index, ["vehicle", *_COUNTED, "value"], use_threads=False)
            parts.append(matching(rows, _COUNTED).drop_columns("message").cast(_NO_COUNTERS.schema))
    return pa.concat_tables(parts)
