"""What the vault knows of tenants, devices and vehicles. Stored as JSON."""

import datetime
import hmac
import secrets
from collections.abc import Hashable, Sequence
from typing import Self

import msgspec

from odolake_dbc.role import Role
from odolake_wire.location import Location

FORMAT = 1
COARSE_RESOLUTION = 8


def keyed_hash(secret: bytes, *parts: str | bytes) -> str:
    """A name for something that tells nothing of it without the vault."""
    return hmac.digest(secret, msgspec.msgpack.encode(parts), "sha256")[:10].hex()


class Record(msgspec.Struct, frozen=True, kw_only=True):
    pass


class Tenant(Record, frozen=True):
    name: str
    secret: bytes  # keys every hash that the lake holds
    location: Location = "coarse"
    timezone: str = "UTC"
    lake: str | None = None  # a place of its own, in place of LAKE/NAME
    archive_days: int = 30
    keep_days: dict[str, int] = {}  # by table; one that is not here is kept for ever
    max_batches_per_s: float | None = None
    max_mb_per_day: float | None = None
    enforcing: str | None = None  # set while stored rows may still break a tightened policy
    frozen_before: datetime.date | None = None  # retention has deleted the signals of earlier days
    format: int = FORMAT

    @property
    def archives(self) -> bool:
        return self.archive_days > 0 and self.location != "none"

    @property
    def archived_days(self) -> int:
        """Raw batches never outlive the values that were made of them."""
        days = min(self.archive_days, self.keep_days.get("signals", self.archive_days))
        return days if self.archives else 0

    def hash(self, *parts: str | bytes) -> str:
        return keyed_hash(self.secret, *parts)


class Vehicle(Record, frozen=True):
    """One vehicle under one owner."""

    pseudonym: str
    archive_key: bytes
    vin: str | None = None
    owned_from_us: int = 0
    first_seen_us: int = 0

    @classmethod
    def new(cls, vin: str | None = None, owned_from_us: int = 0, first_seen_us: int = 0) -> Self:
        return cls(
            pseudonym=f"v{secrets.token_hex(8)}",
            archive_key=secrets.token_bytes(32),
            vin=vin,
            owned_from_us=owned_from_us,
            first_seen_us=first_seen_us,
        )


class DbcUse(Record, frozen=True):
    name: str  # the file's, for people
    digest: str
    bus: str | None = None


class NamedSignal(Record, frozen=True):
    """A signal that came already decoded, from an imported file."""

    source: str
    message: str
    signal: str
    unit: str = ""
    like_degrees: bool = False  # its values have read like a coordinate


class Tombstone(Record, frozen=True):
    """Data of this period was erased, and is dropped whenever it comes again."""

    from_us: int
    to_us: int  # exclusive
    vin_hash: str | None = None  # for one VIN's data only; if empty, for data that names none


class PushedProfile(Record, frozen=True):
    version: int
    name: str  # the file's, for people
    content: bytes  # as the gateway gets it


class Device(Record, frozen=True):
    name: str
    shard: int
    keys: dict[int, bytes]
    vehicles: tuple[Vehicle, ...]
    dbcs: tuple[DbcUse, ...] = ()
    former_dbcs: tuple[DbcUse, ...] = ()  # stored rows may have come from them
    named_signals: tuple[NamedSignal, ...] = ()
    given_roles: tuple[Role, ...] = ()  # what the user said
    roles: tuple[Role, ...] = ()  # those, the ones found and the built-in ones, best first
    revoked: bool = False
    tombstones: tuple[Tombstone, ...] = ()
    profile: PushedProfile | None = None

    @property
    def reading(self) -> Hashable:
        """Equal for devices whose data is decoded and protected alike."""
        return self.dbcs, self.former_dbcs, self.named_signals, self.given_roles, self.roles

    def vehicle_at(self, time_us: int, vin: str | None) -> Vehicle | None:
        """By the data's time, never its arrival. None for a VIN that this owner has not shown."""
        owned = self._owned_at(time_us)
        if vin is not None:
            return next((vehicle for vehicle in owned if vehicle.vin == vin), None)
        seen = [vehicle for vehicle in owned if vehicle.first_seen_us <= time_us]
        return max(seen or owned[:1], key=lambda vehicle: vehicle.first_seen_us)

    def with_vin(self, time_us: int, vin: str) -> Self:
        """The first VIN names the vehicle that is there already; another is a new vehicle."""
        if self.vehicle_at(time_us, vin):
            return self
        first = self._owned_at(time_us)[0]
        if first.vin is None:
            named = msgspec.structs.replace(first, vin=vin)
            vehicles = tuple(named if vehicle == first else vehicle for vehicle in self.vehicles)
        else:
            vehicles = (*self.vehicles, Vehicle.new(vin, first.owned_from_us, time_us))
        return msgspec.structs.replace(self, vehicles=vehicles)

    def _owned_at(self, time_us: int) -> Sequence[Vehicle]:
        if len(self.vehicles) == 1:
            return self.vehicles
        starts = sorted(vehicle.owned_from_us for vehicle in self.vehicles)
        start = max((start for start in starts if start <= time_us), default=starts[0])
        return [vehicle for vehicle in self.vehicles if vehicle.owned_from_us == start]
