"""What stays of an erasure, so that neither a resend nor an old backup of the vault undoes it."""

import datetime as dt
from collections.abc import Collection, Sequence

import msgspec

from odolake_collector.home import Home
from odolake_collector.lake.specs import TOMBSTONES
from odolake_collector.vault import Device, Tenant, Vehicle
from odolake_collector.vault.records import Tombstone
from odolake_wire.location import Location

_POLICY = f"{TOMBSTONES}/policy"


class _Grave(msgspec.Struct):
    """The lake's copy, under the device's keyed hash."""

    tombstones: list[Tombstone] = []
    vehicles: set[str] = set()  # keyed hashes of the destroyed pseudonyms


class _Policy(msgspec.Struct):
    location: Location
    archive_days: int
    keep_days: dict[str, int]
    frozen_before: dt.date | None


def mirror_policy(home: Home, tenant: Tenant) -> None:
    policy = msgspec.convert(tenant, _Policy, from_attributes=True)
    home.lake(tenant).put(_POLICY, msgspec.json.encode(policy))


def bury(
    home: Home,
    tenant: Tenant,
    name: str,
    tombstones: Sequence[Tombstone],
    destroyed: Collection[str],
) -> Device:
    """Stores the tombstones, and destroys these pseudonyms with their VINs and archive keys."""

    def added(content: bytes | None) -> bytes:
        grave = msgspec.json.decode(content, type=_Grave) if content else _Grave()
        grave.tombstones = list(dict.fromkeys([*grave.tombstones, *tombstones]))
        grave.vehicles |= {tenant.hash("vehicle", pseudonym) for pseudonym in destroyed}
        return msgspec.json.encode(grave, order="deterministic")

    return _apply(home, tenant, name, home.lake(tenant).update(_key(tenant, name), added))


def bury_again(home: Home, tenant: Tenant) -> None:
    """Brings a restored vault up to the erasures and the policy that the lake knows of."""
    lake = home.lake(tenant)
    if content := lake.get(_POLICY):
        policy = msgspec.structs.asdict(msgspec.json.decode(content, type=_Policy))
        home.vault.update_tenant(tenant.name, lambda t: msgspec.structs.replace(t, **policy))
    graves = {entry.key for entry in lake.entries(TOMBSTONES)}
    for device in home.vault.devices(tenant.name):
        if (key := _key(tenant, device.name)) in graves and (content := lake.get(key)):
            _apply(home, tenant, device.name, content)


def _apply(home: Home, tenant: Tenant, name: str, content: bytes) -> Device:
    grave = msgspec.json.decode(content, type=_Grave)

    def buried(device: Device) -> Device:
        left = [
            v for v in device.vehicles if tenant.hash("vehicle", v.pseudonym) not in grave.vehicles
        ]
        # Each owner's period keeps a vehicle, or its data would be filed under the owner before.
        empty = {v.owned_from_us for v in device.vehicles} - {v.owned_from_us for v in left}
        vehicles = [*left, *(Vehicle.new(owned_from_us=start_us) for start_us in empty)]
        vehicles.sort(key=lambda vehicle: vehicle.owned_from_us)
        tombstones = tuple(dict.fromkeys([*device.tombstones, *grave.tombstones]))
        return msgspec.structs.replace(device, vehicles=tuple(vehicles), tombstones=tombstones)

    return home.vault.update_device(tenant.name, name, buried)


def _key(tenant: Tenant, name: str) -> str:
    return f"{TOMBSTONES}/{tenant.hash('device', name)}"
