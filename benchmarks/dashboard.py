"""How soon each page's data arrives over HTTP, for 1,000 vehicles and 90 days of trips.

The tables are made up and written directly. The peer is DuckDB on the same files, asked only for
the one figure by which the two answers are compared.
"""

import datetime as dt
import time
from contextlib import ExitStack, contextmanager

import h3
import httpx
import numpy as np
import pyarrow as pa

from benchmarks.measure import best_of, cpu_s, report
from benchmarks.programs import isolate, scratch, serving
from odolake_collector.aggregate import tables
from odolake_collector.aggregate.days import HOUR_US, SECOND_US, midnight_us
from odolake_collector.aggregate.driving.cells import cell_rows
from odolake_collector.aggregate.driving.trips import trip_id
from odolake_collector.fleet.tenants import add_tenant
from odolake_collector.home import Home
from odolake_collector.lake.signals import SIGNALS, to_arrow
from odolake_collector.query import query
from odolake_collector.vault import Device, Vehicle
from odolake_collector.web.tokens import add_token
from odolake_dbc.role import Role
from odolake_dbc.series import Series

FIRST = dt.date(2024, 1, 1)
TRIPS_A_DAY, CELLS_A_TRIP, TRIP_S, PLOTTED_DAYS = 3, 12, 1200, 10
TOWN = pa.array(h3.grid_disk(h3.latlng_to_cell(48.1, 11.6, 8), 25))
RANDOM = np.random.default_rng(0)


def rows(spec, **columns):
    """Numbers that are not given are random, and other columns null."""
    count, schema = len(next(iter(columns.values()))), tables.file_schema(spec)
    fill = {
        pa.float64(): lambda: RANDOM.uniform(1, 90, count),
        pa.int64(): lambda: RANDOM.integers(0, 3, count),
    }
    for field in schema:
        if field.name not in columns:
            columns[field.name] = fill.get(field.type, lambda: pa.nulls(count))()
    return pa.table(columns, schema=schema)


def cells(count):
    return TOWN.take(RANDOM.integers(len(TOWN), size=count))


def speeds(vehicle, time_us):
    value = RANDOM.normal(50, 10, len(time_us)).round(1)
    series = Series("can0", "CAR", "Speed", time_us, value, np.zeros(len(time_us), np.int32))
    return to_arrow([series], {"vehicle": [vehicle], "stream": ["s"]})


def one_day(vehicles, date, last, samples):
    """Each table's files. Only the last day has a track and all vehicles' signals."""
    day_us, owners = midnight_us(date, "UTC"), np.repeat(vehicles, TRIPS_A_DAY)
    start_us = day_us + np.tile(7 + 4 * np.arange(TRIPS_A_DAY), len(vehicles)) * HOUR_US
    ids = np.array(list(map(trip_id, owners.tolist(), start_us.tolist())))
    times = {"start_time": start_us, "end_time": start_us + TRIP_S * SECOND_US}
    yield (
        tables.TRIPS,
        rows(tables.TRIPS, vehicle=owners, trip_id=ids, end_cell=cells(len(ids)), **times),
    )
    yield tables.DAILY, rows(tables.DAILY, vehicle=vehicles)
    labels = {"vehicle": owners.repeat(CELLS_A_TRIP), "trip_id": ids.repeat(CELLS_A_TRIP)}
    count = len(ids) * CELLS_A_TRIP
    passages = rows(tables.PASSAGES, cell=cells(count), resolution=np.full(count, 8), **labels)
    yield tables.PASSAGES, passages
    yield tables.CELLS, cell_rows(passages)
    if samples:
        yield SIGNALS, speeds(vehicles[0], day_us + np.arange(samples) * (24 * HOUR_US // samples))
    for first in range(0, len(ids), 200) if last else ():
        some = slice(first, first + 200)
        time_us = start_us[some, None] + np.arange(TRIP_S) * SECOND_US
        labels = {"vehicle": owners[some].repeat(TRIP_S), "trip_id": ids[some].repeat(TRIP_S)}
        yield tables.TRACK, rows(tables.TRACK, time=time_us.ravel(), **labels)
        trips = [pair for pair in zip(owners[some], time_us, strict=True) if pair[0] != vehicles[0]]
        yield SIGNALS, pa.concat_tables(speeds(*pair) for pair in trips).combine_chunks()


def build(home, vehicle_count, days, samples):
    tenant, vehicles = add_tenant(home, "acme"), [f"v{n:016x}" for n in range(vehicle_count)]
    for number, name in enumerate(vehicles):
        fields = {"vehicles": (Vehicle(pseudonym=name, archive_key=b""),), "shard": 0, "keys": {}}
        device = Device(name=f"car-{number}", roles=(Role("speed", "CAR", "Speed"),), **fields)
        home.vault.add_device("acme", device)
    files = {}
    for day in range(days):
        date, plotted = FIRST + dt.timedelta(day), day >= days - PLOTTED_DAYS
        for spec, part in one_day(
            vehicles, date, day == days - 1, plotted * samples // PLOTTED_DAYS
        ):
            table = home.table(tenant, spec)
            files.setdefault(spec.name, (table, []))[1].append(table.upload(part, date))
    codes = [f"P{n % 40:04}" for n in range(5 * vehicle_count)]
    seen_us = midnight_us(FIRST, "UTC") + np.arange(len(codes))
    faults = rows(tables.FAULTS, vehicle=vehicles * 5, code=codes, first_seen=seen_us)
    table = home.table(tenant, tables.FAULTS)
    for each, added in [*files.values(), (table, [table.upload(faults)])]:
        each.snapshot().commit(added)
    return tenant, vehicles, date


def pages(vehicles, last):
    """A name, the path, the figure to take from its answer, and the same figure in SQL."""
    one, since = vehicles[len(vehicles) // 2], f"from={FIRST}"
    trip = trip_id(one, midnight_us(last, "UTC") + 7 * HOUR_US)

    def total(key, name):
        return lambda page: sum(row.get("properties", row)[name] for row in page[key])

    def peak(page):
        return max(value for value in page["lines"][0]["value"] if value is not None)

    yield (
        "fleet",
        "fleet",
        total("vehicles", "distance_km"),
        f"SELECT sum(distance_km) FROM daily WHERE date > '{last - dt.timedelta(7)}'",
    )
    yield (
        "vehicle",
        f"vehicle/{one}?{since}",
        total("trips", "distance_km"),
        f"SELECT sum(distance_km) FROM trips WHERE vehicle = '{one}'",
    )
    yield (
        "trip",
        f"trip/{trip}",
        lambda page: sum(page["route"]["speed_kmh"]),
        f"SELECT sum(speed_kmh) FROM track WHERE date = '{last}' AND trip_id = '{trip}'",
    )
    yield (
        "map",
        f"map?{since}",
        total("features", "distance_km"),
        "SELECT sum(distance_km) FROM cells WHERE resolution = 8",
    )
    yield (
        "partner's map",
        f"map?{since}",
        total("features", "distance_km"),
        "SELECT sum(distance_km) FROM cells WHERE resolution = 8 AND vehicles >= 10",
    )
    yield (
        "signal list",
        f"signals/{one}",
        lambda page: len(page["signals"]),
        f"SELECT count(DISTINCT signal) FROM signals WHERE vehicle = '{one}' AND date = '{last}'",
    )
    yield (
        "completeness",
        "completeness",
        lambda page: len(page["vehicles"]),
        "SELECT count(DISTINCT vehicle) FROM signals WHERE signal = 'frames_seen'",
    )
    yield "faults", "faults", lambda page: page["total"], "SELECT count(*) FROM faults"
    yield (
        "pipeline",
        f"pipeline?{since}",
        total("vehicles", "values_stored"),
        "SELECT sum(values_stored) FROM daily",
    )
    yield (
        "plot",
        f"plot/{vehicles[0]}?message=CAR&signal=Speed&{since}",
        peak,
        "SELECT max(high) FROM (SELECT min(value), arg_min(time, value), max(value) AS high,"
        f" arg_max(time, value) FROM signals WHERE vehicle = '{vehicles[0]}' AND signal = 'Speed'"
        " GROUP BY epoch_us(time) >> 30)",
    )


def compare(home, client, name, path, figure, sql):
    def ask():
        return client.get(f"acme/pages/{path}").raise_for_status()

    def ask_peer():
        with query(home, "acme", sql) as reader:
            return float(reader.read_all()[0][0].as_py())

    (first_s, _), (again_s, answer) = best_of(1, ask), best_of(3, ask)
    peer_s, expected = best_of(3, ask_peer)
    assert np.isclose(figure(answer.json()), expected), name
    limit_s = 1 if name == "plot" else 0.3
    verdict = "met" if first_s < limit_s else "MISSED at first" if again_s < limit_s else "MISSED"
    work = f"{name} (first request {first_s * 1e3:.0f} ms; under {limit_s} s {verdict})"
    report(work, again_s * 1e3, "DuckDB", peer_s * 1e3, "ms")


@contextmanager
def served(folder, tenant):
    """`odolake serve` on `folder`/home, gone idle: its process id, and a client for each role."""
    home = Home.open(folder / "home")
    tokens = {role: add_token(home, tenant, role)[0] for role in ("admin", "partner")}
    with (
        serving("odolake", "serve", "--port", 0, ready="/api/", folder=folder) as (pid, started),
        ExitStack() as stack,
    ):
        options = {"base_url": started.output.split()[-1], "trust_env": False, "timeout": 120}
        clients = {
            role: stack.enter_context(
                httpx.Client(headers={"Authorization": f"Bearer {token}"}, **options)
            )
            for role, token in tokens.items()
        }
        clients["admin"].get("session").raise_for_status()
        before = None
        while before != (before := cpu_s(pid)):  # it prepares the partner's days as it starts
            time.sleep(0.5)
        yield pid, clients


def main(vehicle_count: int = 1000, days: int = 90, samples: int = 10_000_000) -> None:
    isolate()
    with scratch() as folder:
        home = Home.open(folder / "home")
        tenant, vehicles, last = build(home, vehicle_count, days, samples)
        with served(folder, tenant) as (_, clients):
            for page in pages(vehicles, last):
                compare(home, clients["partner" if "partner" in page[0] else "admin"], *page)


if __name__ == "__main__":
    main()
