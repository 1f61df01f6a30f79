"""What an erasure is to take, worked out and shown before anything goes."""

import secrets
import time
from dataclasses import dataclass
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from odolake_collector.aggregate.draft import Draft, among
from odolake_collector.aggregate.tables import TRIPS
from odolake_collector.home import Home
from odolake_collector.lake.rewrite import Rewrite, is_among, is_between, overlapping
from odolake_collector.lake.signals import SIGNALS
from odolake_collector.lake.table import DataFile
from odolake_collector.vault import Device, Tenant
from odolake_collector.vault.records import Tombstone
from odolake_dbc.logs.times import parse_time
from odolake_wire.batch import LATEST_US
from odolake_wire.errors import OdolakeError
from odolake_wire.settings import Settings


class Request(Settings, frozen=True, rename={"start": "from", "end": "to"}):
    """With a device alone, all of its vehicles are meant."""

    device: str
    vehicle: str | None = None
    trip: str | None = None
    start: str | None = None
    end: str | None = None  # exclusive
    id: str | None = None  # the system of record's; a request is carried out once for each

    def __post_init__(self) -> None:
        if (self.start is None) != (self.end is None):
            raise ValueError("a period needs both `from` and `to`")
        if sum(each is not None for each in (self.vehicle, self.trip, self.start)) > 1:
            raise ValueError("give a vehicle, a trip or a period, not several")


class Erasure(msgspec.Struct, frozen=True):
    """Kept in the vault from before anything is deleted until all of it is."""

    id: str
    device: str
    scope: str  # vehicle, trip or period
    pseudonyms: tuple[str, ...]
    tombstones: tuple[Tombstone, ...]
    from_us: int = 0
    to_us: int = LATEST_US + 1
    request: str | None = None  # a keyed hash of the request's id

    def rewrite(self, home: Home, tenant: Tenant) -> Rewrite:
        """Of its rows in `signals`."""

        def goes(rows: Any) -> Any:
            theirs = is_among(rows["vehicle"], self.pseudonyms)
            if self.scope == "vehicle":
                return theirs
            return pc.and_(theirs, is_between(rows["time"], self.from_us, self.to_us))

        columns = ["vehicle"] if self.scope == "vehicle" else ["vehicle", "time"]
        return Rewrite(home.table(tenant, SIGNALS), columns, goes)

    def files(self, files: list[DataFile]) -> list[DataFile]:
        return overlapping(files, self.from_us, self.to_us - 1)


@dataclass(frozen=True)
class Preview:
    values: int
    trips: int


def plan(home: Home, tenant: Tenant, request: Request) -> Erasure:
    device = home.vault.device(tenant.name, request.device)
    everyone = tuple(vehicle.pseudonym for vehicle in device.vehicles)
    name = secrets.token_hex(6), device.name
    asked = request.id and tenant.hash("request", request.id)
    if request.trip is not None:
        scope, span = "trip", _trip_span(home, tenant, everyone, request.trip)
    elif request.start is not None and request.end is not None:
        scope = "period"
        span = parse_time(request.start, tenant.timezone), parse_time(request.end, tenant.timezone)
        if span[0] >= span[1]:
            raise OdolakeError("the period ends before it starts")
    elif request.vehicle is not None:
        tombstone = _vehicle_tombstone(tenant, device, request.vehicle)
        return Erasure(*name, "vehicle", (request.vehicle,), (tombstone,), request=asked)
    else:
        return Erasure(
            *name, "vehicle", everyone, (Tombstone(from_us=0, to_us=_now_us()),), request=asked
        )
    tombstone = Tombstone(from_us=span[0], to_us=span[1])
    return Erasure(*name, scope, everyone, (tombstone,), *span, request=asked)


def preview(home: Home, tenant: Tenant, erasure: Erasure) -> Preview:
    rewrite = erasure.rewrite(home, tenant)
    trips = [
        trip
        for trip in _trips(home, tenant, erasure.pseudonyms)
        if trip["start_time"] < erasure.to_us and trip["end_time"] >= erasure.from_us
    ]
    return Preview(rewrite.count(erasure.files(rewrite.table.snapshot().files())), len(trips))


def _vehicle_tombstone(tenant: Tenant, device: Device, pseudonym: str) -> Tombstone:
    vehicle = next((each for each in device.vehicles if each.pseudonym == pseudonym), None)
    if vehicle is None:
        raise OdolakeError(
            f"{pseudonym} is no vehicle of device {device.name}; see"
            f" `odolake device list {tenant.name} --pseudonyms`"
        )
    owners = [each.owned_from_us for each in device.vehicles]
    sold_us = min((start for start in owners if start > vehicle.owned_from_us), default=_now_us())
    shared = vehicle.vin and owners.count(vehicle.owned_from_us) > 1
    vin_hash = tenant.hash("vin", vehicle.vin or "") if shared else None
    return Tombstone(from_us=vehicle.owned_from_us, to_us=sold_us, vin_hash=vin_hash)


def _trip_span(
    home: Home, tenant: Tenant, vehicles: tuple[str, ...], trip_id: str
) -> tuple[int, int]:
    for trip in _trips(home, tenant, vehicles):
        if trip["trip_id"] == trip_id:
            return trip["start_time"], trip["end_time"] + 1
    raise OdolakeError(f"this device has no trip {trip_id}; the `trips` table lists them")


def _trips(home: Home, tenant: Tenant, vehicles: tuple[str, ...]) -> list[dict[str, Any]]:
    if not (snapshot := home.table(tenant, TRIPS).find_snapshot()):
        return []
    draft = Draft(snapshot)
    times = [(name, pa.int64()) for name in ("start_time", "end_time")]
    wanted = pa.schema([("trip_id", pa.string()), *times])

    def theirs(rows: Any) -> Any:
        return rows.filter(among(rows["vehicle"], vehicles)).select(wanted.names).cast(wanted)

    return [trip for part in draft.read_each(draft.dates, theirs) for trip in part.to_pylist()]


def _now_us() -> int:
    return time.time_ns() // 1000
