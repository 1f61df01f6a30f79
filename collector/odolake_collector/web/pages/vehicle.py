"""One vehicle: its daily use, trips and fault history."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from odolake_collector.aggregate.tables import DAILY, FAULTS, TRIPS
from odolake_collector.web.access import Asking
from odolake_collector.web.pages.latest import newest_day
from odolake_collector.web.period import Period, PeriodFilters
from odolake_collector.web.replies import reply

_DAILY = ("vehicle", "date", "trips", "distance_km", "driving_hours", "fuel_l")
_TRIPS = (
    *("vehicle", "trip_id", "start_time", "duration_s", "distance_km", "avg_speed_kmh"),
    *("max_speed_kmh", "harsh_brakes", "harsh_accelerations", "fuel_l"),
)

router = APIRouter()


@router.get("/vehicle/{vehicle}")
def vehicle_page(
    caller: Asking, vehicle: str, filters: Annotated[PeriodFilters, Query()]
) -> Response:
    where, lake = caller.where(TRIPS, {"vehicle": [vehicle]}), caller.lake
    named = caller.vehicle(vehicle)
    period = Period.recent(filters, caller.tenant.timezone, newest_day(lake, vehicle), days=30)
    return reply(
        {
            **named,
            **period.days,
            "daily": lake.rows(DAILY, period, where, _DAILY),
            "trips": lake.rows(TRIPS, period, where, _TRIPS).sort_by(
                [("start_time", "descending")]
            ),
            "faults": lake.rows(FAULTS, where=where).sort_by([("first_seen", "descending")]),
        }
    )
