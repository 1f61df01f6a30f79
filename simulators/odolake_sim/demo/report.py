"""What the lake says of the demo's fleet, beside what really happened."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from odolake_collector.home import Home
from odolake_collector.query import query
from odolake_collector.query.terminal import aligned
from odolake_sim.demo.fleet import TENANTS, Truth
from odolake_sim.vehicle import Trip

_DISTANCE_TOLERANCE = 0.01
_TIME_TOLERANCE_US = 10_000_000
_SPEED_TOLERANCE_KMH = 2  # OBD-II gives whole km/h, once a second

_TRIPS = """
    SELECT vehicle, epoch_us(start_time), epoch_us(end_time), distance_km, max_speed_kmh,
        harsh_brakes
    FROM trips ORDER BY start_time"""
_CELLS = """
    SELECT cell, max(vehicles), sum(trips), round(sum(distance_km), 1) AS km,
        round(sum(distance_km) / sum(dwell_s) * 3600)::int
    FROM cells WHERE resolution = 8 GROUP BY cell ORDER BY km DESC LIMIT 3"""
_FAULTS = """
    SELECT vehicle, code, description, strftime(first_seen, '%Y-%m-%d %H:%M'),
        coalesce(strftime(cleared_at, '%Y-%m-%d %H:%M'), 'still on')
    FROM faults ORDER BY first_seen"""
_VALUES = """
    SELECT vehicle, count(*), count(*) - count(DISTINCT (source, message, signal, time))
    FROM signals WHERE NOT starts_with(message, 'ODOLAKE_') GROUP BY vehicle"""

Row = tuple[Any, ...]
Section = tuple[str, list[str]]  # its text, and the disagreements in it


def report(home: Home, truths: Sequence[Truth], say: Callable[[str], None]) -> list[str]:
    """Returns the disagreements."""
    problems = []
    for section in (_trips, _cells, _faults, _values):
        text, found = section(home, truths)
        say(f"\n{text.rstrip()}")
        problems += found
    return problems


def _trips(home: Home, truths: Sequence[Truth]) -> Section:
    by_device, rows, problems = _by_device(home, _TRIPS), [], []
    for truth in truths:
        member = truth.member
        found = [Trip(*row) for row in by_device[member.device]]
        if len(found) != len(truth.trips) or not all(map(_alike, found, truth.trips)):
            problems.append(f"the trips of {member.device} are not those that it drove")
        pairs = zip(_totals(found), _totals(truth.trips), strict=True)
        rows.append((member.tenant, member.device, member.kind, *map(" / ".join, pairs)))
    names = ("tenant", "device", "source", "trips", "km", "top km/h", "harsh brakes")
    return _table("Trips: found / true", names, rows, texts=3), problems


def _totals(trips: Sequence[Trip]) -> list[str]:
    return [
        str(len(trips)),
        f"{sum(trip.distance_km for trip in trips):5.2f}",
        f"{max((trip.top_speed_kmh for trip in trips), default=0):.0f}",
        str(sum(trip.harsh_brakings or 0 for trip in trips)),
    ]


def _alike(found: Trip, true: Trip) -> bool:
    return (
        abs(found.start_us - true.start_us) <= _TIME_TOLERANCE_US
        and abs(found.end_us - true.end_us) <= _TIME_TOLERANCE_US
        and abs(found.distance_km / true.distance_km - 1) <= _DISTANCE_TOLERANCE
        and abs(found.top_speed_kmh - true.top_speed_kmh) <= _SPEED_TOLERANCE_KMH
    )


def _cells(home: Home, _: Sequence[Truth]) -> Section:
    found = {tenant: _rows(home, tenant, _CELLS) for tenant in TENANTS}
    rows = [(tenant, *row) for tenant in TENANTS for row in found[tenant]]
    names = ("tenant", "cell", "most vehicles a day", "trips", "km", "km/h")
    problems = [f"{tenant} has no cells" for tenant in TENANTS if not found[tenant]]
    return _table("Busiest H3 cells", names, rows, texts=2), problems


def _faults(home: Home, truths: Sequence[Truth]) -> Section:
    by_device = _by_device(home, _FAULTS)
    rows = [(device, *row) for device, found in by_device.items() for row in found]
    problems = [
        f"the faults of {truth.member.device} are not those that it had"
        for truth in truths
        if sorted(row[0] for row in by_device[truth.member.device]) != sorted(truth.faults)
    ]
    names = ("device", "code", "description", "first seen (UTC)", "cleared")
    return _table("Faults", names, rows, texts=5), problems


def _values(home: Home, truths: Sequence[Truth]) -> Section:
    by_device, problems = _by_device(home, _VALUES), []
    totals = {tenant: [0, 0, 0, 0] for tenant in TENANTS}
    for truth in truths:
        device, tenant = truth.member.device, truth.member.tenant
        found = by_device.pop(device, [])
        stored, doubled = (sum(row[column] for row in found) for column in (0, 1))
        counts = truth.values, stored, max(truth.values - (stored - doubled), 0), doubled
        totals[tenant] = [sum(pair) for pair in zip(totals[tenant], counts, strict=True)]
        if stored != truth.values or doubled:
            problems.append(f"{device} made {counts[0]} values: {stored} stored, {doubled} doubled")
    problems += [f"{vehicle} is none of the fleet's vehicles" for vehicle in by_device]
    totals["all"] = list(map(sum, zip(*totals.values(), strict=True)))
    rows = [(name, *(f"{count:,}" for count in counts)) for name, counts in totals.items()]
    title = "Values, apart from VINs and what else each tenant's policy withholds"
    return _table(title, ("tenant", "made", "stored", "lost", "doubled"), rows, texts=1), problems


def _by_device(home: Home, sql: str) -> defaultdict[str, list[Row]]:
    """The lake knows only pseudonyms. It takes the vault to tell whose they are."""
    found = defaultdict[str, list[Row]](list)
    for tenant in TENANTS:
        devices = {v.pseudonym: d.name for d in home.vault.devices(tenant) for v in d.vehicles}
        for vehicle, *rest in _rows(home, tenant, sql):
            found[devices.get(vehicle) or vehicle].append(tuple(rest))
    return found


def _rows(home: Home, tenant: str, sql: str) -> list[Row]:
    return [tuple(row.values()) for row in query(home, tenant, sql).read_all().to_pylist()]


def _table(title: str, names: Sequence[str], rows: Iterable[Row], texts: int) -> str:
    """The columns after the first `texts` are numbers."""
    right = [index >= texts for index in range(len(names))]
    return f"{title}\n{aligned(names, [list(map(str, row)) for row in rows], right)}"
