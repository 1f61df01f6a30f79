"""The map: each cell's driving, summed over a period."""

import datetime as dt
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from fastapi import APIRouter, Query, Response
from pydantic import Field

from odolake_collector.aggregate.driving.geojson import feature_collection
from odolake_collector.aggregate.tables import CELLS
from odolake_collector.geo import centres_of
from odolake_collector.vault.records import COARSE_RESOLUTION
from odolake_collector.web.access import Asking, Caller
from odolake_collector.web.cells import cell_days
from odolake_collector.web.crowds import WIDEST_RESOLUTION
from odolake_collector.web.lakes import each, joined, matching
from odolake_collector.web.pages.latest import newest_day
from odolake_collector.web.period import Period, PeriodFilters, today
from odolake_collector.web.refusals import too_large
from odolake_collector.web.replies import GEOJSON, reply

MOST_CELLS = 2500
MOST_DAYS = 400
_DAYS = 30
_FINEST_RESOLUTION = 10
_SUMMED = ("vehicles", "distance_km", "dwell_s", "harsh_events")

router = APIRouter()


class MapFilters(PeriodFilters):
    resolution: int = Field(
        COARSE_RESOLUTION,
        ge=WIDEST_RESOLUTION,
        le=_FINEST_RESOLUTION,
        description=f"The finest wanted. Cells are wider if there would be over {MOST_CELLS}.",
    )
    west: float = Field(-180, ge=-1000, le=1000)
    east: float = Field(180, ge=-1000, le=1000)
    south: float = Field(-90, ge=-90, le=90)
    north: float = Field(90, ge=-90, le=90)


@router.get("/map", responses={200: {"content": {GEOJSON: {}}}})
def map_page(caller: Asking, filters: Annotated[MapFilters, Query()]) -> Response:
    """GeoJSON. `vehicle_days` is the sum of each day's distinct vehicles."""
    period = recent_period(caller, filters)
    days = cell_days(caller, period)
    if len(days) > MOST_DAYS:
        raise too_large(f"a map sums {MOST_DAYS} days at most", "shorten it with `from` and `to`")
    rows = joined(CELLS, each(lambda read: read(), days.values()))
    exact = caller.tenant.location == "exact" and not caller.is_partner
    finest = min(filters.resolution, _FINEST_RESOLUTION if exact else COARSE_RESOLUTION)
    for resolution in range(finest, WIDEST_RESOLUTION - 1, -1):
        cells = _in_view(_summed(rows, resolution), filters)
        # A partner's sparse driving may make a crowd only in a wider cell.
        if cells.num_rows <= MOST_CELLS and (cells.num_rows or not caller.is_partner):
            break
    features = feature_collection(cells.to_pylist())
    return reply({**features, **period.days, "resolution": resolution}, GEOJSON)


def recent_period(caller: Caller, filters: PeriodFilters) -> Period:
    return Period.recent(filters, caller.tenant.timezone, _newest(caller), _DAYS)


def _newest(caller: Caller) -> dt.date:
    """Of the data that this caller may see: the date alone would tell that someone drove."""
    zone = caller.tenant.timezone
    if caller.is_partner:
        for date, read in list(cell_days(caller, Period.always(zone)).items())[: -_DAYS - 1 : -1]:
            if read().num_rows:
                return date
        return today(zone)
    if caller.is_limited:
        return max((newest_day(caller.lake, each) for each in caller.devices), default=today(zone))
    return caller.lake.newest(CELLS) or today(zone)


def _summed(rows: Any, resolution: int) -> Any:
    rows = matching(rows.select(["cell", "resolution", *_SUMMED]), {"resolution": [resolution]})
    sums = rows.group_by("cell").aggregate([(name, "sum") for name in _SUMMED])
    vehicle_days, distance_km, dwell_s, harsh_events = (sums[f"{name}_sum"] for name in _SUMMED)
    hours = pc.divide(pc.max_element_wise(dwell_s, 1e-6), 3600)
    return pa.table(
        {
            "cell": sums["cell"],
            "vehicle_days": vehicle_days,
            "distance_km": distance_km,
            "avg_speed_kmh": pc.divide(distance_km, hours),
            "dwell_s": dwell_s,
            "harsh_events": harsh_events,
        }
    )


def _in_view(cells: Any, view: MapFilters) -> Any:
    numbers = np.array([int(text, 16) for text in cells["cell"].to_pylist()], np.uint64)
    latitude, longitude = centres_of(numbers)
    # A view across longitude 180 runs past it, or has its east to the left of its west.
    width = view.east - view.west if view.east >= view.west else (view.east - view.west) % 360
    across = (longitude - view.west) % 360 <= width
    return cells.filter(pa.array(across & (view.south <= latitude) & (latitude <= view.north)))
