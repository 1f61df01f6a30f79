"""The derived tables. Their `date` is a day in the tenant's time zone."""

import pyarrow as pa

from odolake_collector.lake.table import TIME, TableSpec

_TYPES = {
    "text": pa.string(),
    "time": TIME,
    "real": pa.float64(),
    "whole": pa.int64(),
    "flag": pa.bool_(),
    "date": pa.date32(),
}


def _table(name: str, time_column: str | None, /, **columns: str) -> TableSpec:
    schema = pa.schema((column, _TYPES[kind]) for column, kind in columns.items())
    texts = [column for column, kind in columns.items() if kind == "text"]
    return TableSpec(name, schema, time_column, {"use_dictionary": texts})


TRACK = _table(
    "track",
    "time",
    vehicle="text",
    time="time",
    latitude="real",
    longitude="real",
    cell="text",
    speed_kmh="real",
    trip_id="text",
    harsh_brakes="whole",
    harsh_accelerations="whole",
    date="date",
)
TRIPS = _table(
    "trips",
    "start_time",
    trip_id="text",
    vehicle="text",
    start_time="time",
    end_time="time",
    distance_km="real",
    max_speed_kmh="real",
    start_cell="text",
    end_cell="text",
    avg_speed_kmh="real",
    duration_s="real",
    moving_s="real",
    idle_s="real",
    unobserved_s="real",
    harsh_brakes="whole",
    harsh_accelerations="whole",
    fuel_l="real",
    fuel_estimated="flag",
    energy_kwh="real",
    start_charge_pct="real",
    end_charge_pct="real",
    end_odometer_km="real",
    date="date",
)
PASSAGES = _table(
    "passages",
    None,
    vehicle="text",
    trip_id="text",
    cell="text",
    resolution="whole",
    distance_km="real",
    dwell_s="real",
    harsh_events="whole",
    date="date",
)
CELLS = _table(
    "cells",
    None,
    cell="text",
    resolution="whole",
    date="date",
    vehicles="whole",
    distance_km="real",
    avg_speed_kmh="real",
    trips="whole",
    dwell_s="real",
    harsh_events="whole",
)
DAILY = _table(
    "daily",
    None,
    vehicle="text",
    date="date",
    trips="whole",
    distance_km="real",
    driving_hours="real",
    engine_hours="real",
    fuel_l="real",
    bytes_sent="whole",
    values_stored="whole",
    bytes_uncompressed="whole",
    rejected_speeds="whole",
    rejected_fixes="whole",
    roles_digest="text",
)
TRIPSUMMARY = _table(
    "tripsummary",
    "TripStart",
    DeviceID="text",
    Message="text",
    Signal="text",
    Aggregation="text",
    SignalValue="real",
    SignalCount="whole",
    Duration="real",
    TripStart="time",
    TripEnd="time",
    TripID="text",
    Cluster="text",
    date="date",
)
SPELLS = _table(
    "spells",
    None,
    vehicle="text",
    kind="text",
    scope="text",
    name="text",
    first_time="time",
    last_time="time",
    ended_at="time",
    peak="real",
    odometer_km="real",
    detail="text",
    date="date",
)
FAULTS = _table(
    "faults",
    None,
    vehicle="text",
    code="text",
    description="text",
    first_seen="time",
    last_seen="time",
    cleared_at="time",
    status="text",
    source="text",
    odometer_km="real",
    freeze_frame="text",
)
EVENTS = _table(
    "events",
    None,
    event_id="text",
    vehicle="text",
    rule="text",
    start_time="time",
    last_seen="time",
    end_time="time",
    peak="real",
)
VISITS = _table(
    "visits",
    None,
    vehicle="text",
    place="text",
    arrived_at="time",
    last_seen="time",
    left_at="time",
    duration_s="real",
)
RUNS = _table(
    "runs",
    "started_at",
    run_id="text",
    started_at="time",
    stage="text",
    seconds="real",
    vehicle_days="whole",
    rows="whole",
    error="text",
    signals_version="whole",
    date="date",
)

DERIVED: tuple[TableSpec, ...] = (
    TRACK,
    TRIPS,
    PASSAGES,
    CELLS,
    DAILY,
    TRIPSUMMARY,
    SPELLS,
    FAULTS,
    EVENTS,
    VISITS,
    RUNS,
)


def vehicle_column(spec: TableSpec) -> str | None:
    """The column that holds the pseudonym, if the table has one."""
    return next((name for name in ("vehicle", "DeviceID") if name in spec.schema.names), None)


def file_schema(spec: TableSpec) -> "pa.Schema":
    """A table's columns as its files hold them: without the partition's."""
    return pa.schema(field for field in spec.schema if field.name not in spec.partitions)
