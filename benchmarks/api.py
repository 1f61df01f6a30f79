"""Every route of the OpenAPI document, on a lake and on one with ten times the vehicles.

A row gives the first request, with the server's peak memory during it, and then the best of two
more. The rows share a server and its caches: choose one alone to see it cold.
"""

import datetime as dt
import re
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks import dashboard
from benchmarks.dashboard import FIRST, rows
from benchmarks.measure import Choice, Cost, best_of, memory_mb, report_growth
from benchmarks.programs import isolate, scratch
from odolake_collector.home import Home
from odolake_collector.lake.signals import to_arrow
from odolake_collector.lake.specs import TABLES
from odolake_dbc.series import Series
from odolake_wire.names import HEALTH

VEHICLES, DAYS, SAMPLES_A_VEHICLE = 50, 30, 10_000
LAST = FIRST + dt.timedelta(DAYS - 1)
MORNING = f"from={LAST}T07:00&to={LAST}T07:02"
TABLE_QUERIES = {  # without one, the whole table is asked for
    "signals": f"{MORNING}&signal=Speed",
    "track": MORNING,
    "passages": f"from={LAST - dt.timedelta(6)}",
}
# Paths under /api/v1/, asked with an admin's token unless the name says otherwise.
ROWS = {
    "session": "session",
    "page fleet": "acme/pages/fleet",
    "page completeness": "acme/pages/completeness",
    "page vehicle": f"acme/pages/vehicle/{{vehicle}}?from={FIRST}",
    "page trip": "acme/pages/trip/{trip}",
    "page map": f"acme/pages/map?from={FIRST}",
    "page routes": f"acme/pages/routes?from={FIRST}",
    "page map, for a partner": f"acme/pages/map?from={FIRST}",
    "page signals": "acme/pages/signals/{vehicle}",
    "page plot": f"acme/pages/plot/{{plotted}}?message=CAR&signal=Speed&from={FIRST}",
    "page faults": "acme/pages/faults",
    "page pipeline": f"acme/pages/pipeline?from={FIRST}",
    **{f"table {t.name}": f"acme/{t.name}?{TABLE_QUERIES.get(t.name, '')}" for t in TABLES},
    "table signals, of one vehicle": "acme/signals?vehicle={vehicle}",
    "table signals, a page of 1,000": f"acme/signals?from={LAST}&limit=1000",
    "table trips, CSV": "acme/trips?format=csv",
    "table track, GeoJSON": f"acme/track?{MORNING}&format=geojson",
    "table cells, GeoJSON": f"acme/cells?from={LAST}&format=geojson",
    "table cells, for a partner": "acme/cells",
}
# The tables that the dashboard's lake lacks: rows for each vehicle, their label, and their time.
OTHER_TABLES = {
    "tripsummary": (200, "DeviceID", "TripStart"),
    "spells": (100, "vehicle", "first_time"),
    "events": (100, "vehicle", "start_time"),
    "visits": (100, "vehicle", "arrived_at"),
    "runs": (10, "run_id", "started_at"),
    "catalog": (10, "signal", None),
}


def build(folder, vehicle_count):
    """Returns the tenant, and the names that paths need."""
    home, specs = Home.open(folder / "home"), {spec.name: spec for spec in TABLES}
    samples = vehicle_count * SAMPLES_A_VEHICLE
    tenant, vehicles, _ = dashboard.build(home, vehicle_count, DAYS, samples)
    day_us = dashboard.midnight_us(LAST, "UTC")

    def add(name, part):
        table = home.table(tenant, specs[name])
        table.snapshot().commit([table.upload(part, LAST if specs[name].partitions else None)])

    for name, (each, label, time) in OTHER_TABLES.items():
        times = {time: day_us + np.arange(each * vehicle_count)} if time else {}
        add(name, rows(specs[name], **{label: vehicles * each}, **times))
    origin = np.arange(vehicle_count, dtype=np.int32).repeat(60)
    time_us = day_us + np.tile(np.arange(60) * 60_000_000, vehicle_count)
    seen = Series("agent", HEALTH, "frames_seen", time_us, np.full(len(origin), 1e5), origin)
    add("signals", to_arrow([seen], {"vehicle": vehicles, "stream": ["s"] * vehicle_count}))
    one = vehicles[vehicle_count // 2]
    trip = dashboard.trip_id(one, day_us + 7 * 3_600_000_000)
    return tenant, {"vehicle": one, "plotted": vehicles[0], "trip": trip}


def check_coverage(client):
    document = client.get(client.base_url.join("/openapi.json")).raise_for_status().json()
    asked = [f"get /api/v1/{path.partition('?')[0]}" for path in ROWS.values()]
    routes = [f"{method} {path}" for path, known in document["paths"].items() for method in known]
    shapes = {route: re.compile(re.sub(r"\{\w+\}", "[^/]+", route)) for route in routes}
    if missing := [r for r, shape in shapes.items() if not any(map(shape.fullmatch, asked))]:
        sys.exit(f"not measured: {', '.join(missing)}")


def ask(pid, client, path):
    """The cost of the first request, the best time of two more, and the answer's bytes."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # its peak starts again from what it holds
    first_s, answer = best_of(1, lambda: client.get(path))
    assert answer.is_success and answer.content.strip(b"[]\n "), f"{path}: {answer} {answer.text}"
    cost = Cost(first_s, memory_mb(pid))
    return cost, best_of(2, lambda: client.get(path).raise_for_status())[0], len(answer.content)


def main() -> None:
    choice, servers = Choice.parse(__doc__), []
    choice.among(ROWS)
    counts = choice.sizes(VEHICLES, least=15)  # a partner sees only cells of ten or more
    isolate()
    with scratch() as root, ExitStack() as stack:
        for count in counts:
            tenant, names = build(folder := root / str(count), count)
            pid, clients = stack.enter_context(dashboard.served(folder, tenant))
            check_coverage(clients["admin"])
            servers.append((pid, clients, names))

        def measure(name, path):
            role = "partner" if "partner" in name else "admin"
            (small, small_s, _), (large, large_s, size) = (
                ask(pid, clients[role], path.format(**names)) for pid, clients, names in servers
            )
            again = f"again {small_s:.3f} s and {large_s:.3f} s; {size / 1e3:,.0f} kB"
            report_growth(name, f"{counts[1]:,} vehicles", small, large, again)

        choice.measure("API", ROWS, measure)


if __name__ == "__main__":
    main()
