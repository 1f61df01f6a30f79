"""The map's routes: every trip of a period as a line."""

from typing import Annotated

import numpy as np
import pyarrow as pa
from fastapi import APIRouter, Query, Response

from odolake_collector.aggregate.tables import TRACK
from odolake_collector.web.access import Asking
from odolake_collector.web.pages.map import recent_period
from odolake_collector.web.period import PeriodFilters
from odolake_collector.web.refusals import too_large
from odolake_collector.web.replies import reply

MOST_POINTS = 100_000
MOST_SCANNED_ROWS = 5_000_000  # some 1,400 hours of driving
_COLUMNS = ("vehicle", "trip_id", "time", "latitude", "longitude")

router = APIRouter()


@router.get("/routes")
def routes_page(caller: Asking, filters: Annotated[PeriodFilters, Query()]) -> Response:
    """Of many points only every `step`th is given, and each trip's first and last."""
    where, period = caller.where(TRACK), recent_period(caller, filters)
    files = [file for day in caller.lake.days(TRACK, period).values() for file in day]
    if sum(caller.lake.candidates(TRACK, files, where)) > MOST_SCANNED_ROWS:
        what = f"routes are drawn from {MOST_SCANNED_ROWS:,} positions at most"
        raise too_large(what, "choose fewer days, or the cells")
    track = caller.lake.scanned(TRACK, period, where, _COLUMNS)
    trips = track["trip_id"].combine_chunks().dictionary_encode()
    trip = trips.indices.to_numpy()
    order = np.lexsort((track["time"].cast(pa.int64()).to_numpy(), trip))
    latitude, longitude = (track[name].to_numpy() for name in ("latitude", "longitude"))
    step, routes = max(-(-len(order) // MOST_POINTS), 1), []
    ends = np.bincount(trip).cumsum()
    for name, rows in zip(trips.dictionary.to_pylist(), np.split(order, ends), strict=False):
        kept = np.append(rows[:-1:step], rows[-1])
        routes.append({"trip_id": name, "latitude": latitude[kept], "longitude": longitude[kept]})
    return reply({**period.days, "step": step, "routes": routes})
