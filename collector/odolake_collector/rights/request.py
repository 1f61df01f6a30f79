"""What an erasure is to take, worked out and shown before anything goes."""

import secrets
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec
import pyarrow as pa

from odolake_collector.aggregate.draft import Draft, among
from odolake_collector.aggregate.tables import TRIPS
from odolake_collector.home import Home
from odolake_collector.lake.ledger import Ledger, StreamKey
from odolake_collector.lake.retry import retrying
from odolake_collector.lake.signals import SIGNALS
from odolake_collector.periods import moment_us
from odolake_collector.vault import Device, Tenant
from odolake_collector.vault.records import Tombstone
from odolake_wire.batch import LATEST_US
from odolake_wire.errors import OdolakeError
from odolake_wire.settings import Settings, convert_settings


class Request(Settings, frozen=True, rename={"start": "from", "end": "to"}):
    """With a device alone, all of its vehicles are meant. A vehicle alone is one that the vault
    does not know, as after an old backup was restored."""

    device: str | None = None
    vehicle: str | None = None
    trip: str | None = None
    start: str | None = None
    end: str | None = None  # exclusive
    id: str | int | None = None  # the system of record's; a request is carried out once for each

    @classmethod
    def parse(cls, document: Any, origin: str) -> "Request":
        # A failed look-up in a system of record gives a null, which must not widen the request.
        for key, value in document.items() if isinstance(document, dict) else ():
            if value is None and key != "id":
                raise OdolakeError(f"{origin}: `{key}` is null; give it a value or leave it out")
        return convert_settings(document, cls, origin)

    def digest(self, tenant: Tenant) -> str | None:
        return None if self.id is None else tenant.hash("request", str(self.id))

    def __post_init__(self) -> None:
        if self.device is None and self.vehicle is None:
            raise ValueError("name the `device`")
        if (self.start is None) != (self.end is None):
            raise ValueError("a period needs both `from` and `to`")
        if sum(each is not None for each in (self.vehicle, self.trip, self.start)) > 1:
            raise ValueError("give a vehicle, a trip or a period, not several")


class Erasure(msgspec.Struct, frozen=True):
    """Kept in the vault from before anything is deleted until all of it is."""

    id: str
    device: str | None
    scope: str  # vehicle, trip or period
    pseudonyms: tuple[str, ...]
    tombstones: tuple[Tombstone, ...]
    from_us: int = 0
    to_us: int = LATEST_US + 1
    request: str | None = None  # a keyed hash of the request's id


def plan(home: Home, tenant: Tenant, request: Request) -> Erasure:
    erasure = partial(Erasure, secrets.token_hex(6), request=request.digest(tenant))
    if request.device is None:
        owned = {v.pseudonym for d in home.vault.devices(tenant.name) for v in d.vehicles}
        if request.vehicle in owned:
            raise OdolakeError("name the vehicle's device too; `odolake device whose` tells it")
        return erasure(None, "vehicle", (request.vehicle or "",), ())
    device = home.vault.device(tenant.name, request.device)
    everyone = tuple(vehicle.pseudonym for vehicle in device.vehicles)
    if request.trip is not None:
        scope, span = "trip", _trip_span(home, tenant, everyone, request.trip)
    elif request.start is not None and request.end is not None:
        scope, span = "period", (moment_us(request.start, tenant), moment_us(request.end, tenant))
        if span[0] >= span[1]:
            raise OdolakeError("the period ends before it starts")
    else:
        tombstones = [Tombstone(from_us=0, to_us=LATEST_US + 1)]
        if request.vehicle is not None:
            everyone = (request.vehicle,)
            tombstones = _vehicle_tombstones(tenant, device, request.vehicle)
        return erasure(device.name, "vehicle", everyone, _so_far(home, tenant, device, tombstones))
    tombstone = Tombstone(from_us=span[0], to_us=span[1])
    return erasure(device.name, scope, everyone, (tombstone,), *span)


def _vehicle_tombstones(tenant: Tenant, device: Device, pseudonym: str) -> list[Tombstone]:
    """They cover just the data that `Device.vehicle_at` would give this vehicle."""
    vehicle = next((each for each in device.vehicles if each.pseudonym == pseudonym), None)
    if vehicle is None:
        raise OdolakeError(
            f"{pseudonym} is no vehicle of device {device.name}; see"
            f" `odolake device list {tenant.name} --pseudonyms`"
        )
    bought_us, seen_us = vehicle.owned_from_us, vehicle.first_seen_us
    sales = [each.owned_from_us for each in device.vehicles if each.owned_from_us > bought_us]
    sold_us = min(sales, default=LATEST_US + 1)
    others = [
        v.first_seen_us for v in device.vehicles if v.owned_from_us == bought_us and v != vehicle
    ]
    if not others:
        return [Tombstone(from_us=bought_us, to_us=sold_us)]
    left_us = min([sold_us, *(time_us for time_us in others if time_us > seen_us)])
    return [
        Tombstone(from_us=bought_us, to_us=sold_us, vin_hash=tenant.hash("vin", vehicle.vin or "")),
        Tombstone(from_us=max(bought_us, seen_us), to_us=left_us, vin_hash=""),
    ]


def _so_far(
    home: Home, tenant: Tenant, device: Device, tombstones: list[Tombstone]
) -> tuple[Tombstone, ...]:
    """Cut to the past, so that the device carries on, and to what is stored with a later date."""
    key, now_us = StreamKey.of(tenant, device, b""), time.time_ns() // 1000
    table = home.table(tenant, SIGNALS)
    streams = retrying(lambda: Ledger(table.snapshot(), [key.shard]).streams(key)).values()
    spans = [(0, now_us), *((s.first_us, s.last_us + 1) for s in streams if s.last_us >= now_us)]
    return tuple(
        msgspec.structs.replace(each, from_us=max(each.from_us, start), to_us=min(each.to_us, end))
        for each in tombstones
        for start, end in spans
        if each.from_us < end and start < each.to_us
    )


def _trip_span(
    home: Home, tenant: Tenant, vehicles: tuple[str, ...], trip_id: str
) -> tuple[int, int]:
    for trip in trips_of(home, tenant, vehicles):
        if trip["trip_id"] == trip_id:
            return trip["start_time"], trip["end_time"] + 1
    raise OdolakeError(f"this device has no trip {trip_id}; the `trips` table lists them")


def trips_of(home: Home, tenant: Tenant, vehicles: Sequence[str]) -> list[dict[str, Any]]:
    if not (snapshot := home.table(tenant, TRIPS).find_snapshot()):
        return []
    draft = Draft(snapshot)
    times = [(name, pa.int64()) for name in ("start_time", "end_time")]
    wanted = pa.schema([("trip_id", pa.string()), ("vehicle", pa.string()), *times])

    def theirs(rows: Any) -> Any:
        return rows.filter(among(rows["vehicle"], vehicles)).select(wanted.names).cast(wanted)

    return [trip for part in draft.read_each(draft.dates, theirs) for trip in part.to_pylist()]
