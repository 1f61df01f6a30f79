"""One trip: its route or cells, its main signals, and what happened on the way."""

import datetime as dt
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from fastapi import APIRouter, Query, Response

from odolake_collector.aggregate.driving.geojson import feature_collection
from odolake_collector.aggregate.reading.motion import Motion
from odolake_collector.aggregate.reading.reader import Reader
from odolake_collector.aggregate.reading.streams import Stream
from odolake_collector.aggregate.tables import EVENTS, FAULTS, PASSAGES, TRACK, TRIPS, VISITS
from odolake_collector.lake.signals import SIGNALS
from odolake_collector.web.access import Asking, Caller
from odolake_collector.web.lakes import Lake
from odolake_collector.web.period import Filters, Period, microseconds
from odolake_collector.web.refusals import not_found
from odolake_collector.web.replies import reply
from odolake_collector.web.thinning import line
from odolake_dbc.role import ROLE_UNITS

_CHARTED = ("engine_speed", "fuel_rate", "state_of_charge")
_STEPS = 1000
_MOST_POINTS = 4000
_EPISODES = (
    (EVENTS, "event", "rule", "start_time"),
    (FAULTS, "fault", "code", "first_seen"),
    (VISITS, "visit", "place", "arrived_at"),
)

router = APIRouter()


@router.get("/trip/{trip_id}")
def trip_page(caller: Asking, trip_id: str, _: Annotated[Filters, Query()]) -> Response:
    trip, lake = _find(caller, trip_id), caller.lake
    start_us, end_us = microseconds(trip["start_time"]), microseconds(trip["end_time"]) + 1
    period = Period(start_us, end_us, caller.tenant.timezone)
    where = {"vehicle": [trip["vehicle"]], "trip_id": [trip_id]}
    track = lake.scanned(TRACK, period, where).sort_by("time")
    exact = caller.tenant.location == "exact"
    return reply(
        {
            **caller.vehicle(trip["vehicle"]),
            "trip": trip,
            "route": _route(track),
            "cells": None if exact else _cells(lake.scanned(PASSAGES, period, where)),
            "charts": _charts(caller, trip["vehicle"], period, track),
            "events": _events(lake, trip["vehicle"], period, track),
        }
    )


def _find(caller: Caller, trip_id: str) -> dict[str, Any]:
    """A trip's id holds its vehicle and its start, and so tells which day to read."""
    vehicle, _, stamp = trip_id.rpartition("-")
    where = caller.where(TRIPS, {"vehicle": [vehicle], "trip_id": [trip_id]})
    try:
        start_us = microseconds(dt.datetime.strptime(f"{stamp}Z", "%Y%m%dT%H%M%S%z"))
    except ValueError:
        raise not_found("trip") from None
    always = Period.always(caller.tenant.timezone)
    if always.start_us <= start_us < always.end_us:
        day = Period(start_us, start_us + 1, always.zone)
        for trip in caller.lake.rows(TRIPS, day, where).to_pylist():
            return dict(trip)
    raise not_found("trip")


def _times_us(rows: Any, column: str = "time") -> Any:
    return rows[column].cast(pa.int64()).to_numpy()


def _route(track: Any) -> dict[str, Any]:
    if track.num_rows > _MOST_POINTS:
        track = track.take(np.linspace(0, track.num_rows - 1, _MOST_POINTS).astype(np.int64))
    columns = {name: track[name].to_numpy() for name in ("latitude", "longitude", "speed_kmh")}
    return {"time_ms": _times_us(track) / 1000, **columns}


def _cells(passages: Any) -> dict[str, Any]:
    sums = passages.group_by("cell").aggregate([("distance_km", "sum"), ("dwell_s", "sum")])
    return feature_collection(
        {
            "cell": row["cell"],
            "avg_speed_kmh": row["distance_km_sum"] * 3600 / max(row["dwell_s_sum"], 1e-6),
        }
        for row in sums.to_pylist()
    )


def _charts(caller: Caller, vehicle: str, period: Period, track: Any) -> list[dict[str, Any]]:
    """From the same streams as the trip's own figures, so that the two agree."""
    lake, roles = caller.lake, caller.devices[vehicle].roles
    wanted = {(role.message, name) for role in roles for name in (role.signal, role.valid) if name}
    files = [file for day in lake.days(SIGNALS, period).values() for file in day]
    reader = Reader.of(lake.table(SIGNALS).store, files)
    streams = reader.streams([vehicle], wanted, period.start_us, period.end_us)[vehicle]
    motion = Motion(streams, roles, caller.tenant.location)
    # Past the signals' retention, the track still has the speed.
    speed = motion.speed or Stream(_times_us(track), track["speed_kmh"].to_numpy())
    return [
        {"role": role, "unit": ROLE_UNITS[role]} | line(stream, _STEPS)
        for role, stream in {"speed": speed, **{r: motion.signal(r) for r in _CHARTED}}.items()
        if stream
    ]


def _events(lake: Lake, vehicle: str, period: Period, track: Any) -> list[dict[str, Any]]:
    found = [
        {"time_ms": time_us / 1000, "kind": kind, "name": None}
        for kind in ("harsh_brakes", "harsh_accelerations")
        for time_us in _times_us(track.filter(pc.greater(track[kind], 0))).tolist()
    ]
    for spec, kind, name, column in _EPISODES:
        rows = lake.rows(spec, where={"vehicle": [vehicle]})
        found += [
            {"time_ms": time_us / 1000, "kind": kind, "name": text}
            for time_us, text in zip(_times_us(rows, column), rows[name].to_pylist(), strict=True)
            if period.start_us <= time_us < period.end_us
        ]
    return sorted(found, key=lambda event: event["time_ms"])
