"""Revoking a device, changing its key, and handing its vehicle to a new owner."""

import secrets
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from odolake_collector.aggregate.days import date_at
from odolake_collector.aggregate.run import aggregate
from odolake_collector.aggregate.work.inputs import first_thawed
from odolake_collector.audit import record
from odolake_collector.fleet.announce import announce
from odolake_collector.home import Home
from odolake_collector.lake.rewrite import Rewrite, is_among, is_between, overlapping
from odolake_collector.lake.signals import SIGNALS
from odolake_collector.reports import moment
from odolake_collector.vault import Device, Tenant, Vehicle
from odolake_wire.batch import LATEST_US
from odolake_wire.errors import OdolakeError
from odolake_wire.seal import KEY_BYTES


def revoke(home: Home, tenant: Tenant, name: str) -> None:
    """Nothing more from it is stored. Its data stays, and a new key lets it back in."""
    _change(home, tenant, name, "device revoked", lambda device: {"revoked": True})


def rotate_key(home: Home, tenant: Tenant, name: str, at_once: bool = False) -> Device:
    """The old key works until the new one is heard, unless `at_once` or the device is revoked.
    The spool is sealed only as it is sent, so it goes out under whichever key the agent has."""

    def rotated(device: Device) -> dict[str, Any]:
        old = {} if at_once or device.revoked else device.keys
        return {
            "keys": {**old, max(device.keys) + 1: secrets.token_bytes(KEY_BYTES)},
            "revoked": False,
        }

    return _change(home, tenant, name, "key rotated", rotated)


def transfer(home: Home, tenant: Tenant, name: str, at_us: int) -> Device:
    """Data from `at_us` on, stored already or not, is the new owner's, under a new pseudonym."""

    if date_at(at_us, tenant.timezone) < first_thawed(tenant):
        raise OdolakeError(f"retention has frozen the days before {first_thawed(tenant)}")

    def sold(device: Device) -> dict[str, Any]:
        latest_us = max(vehicle.owned_from_us for vehicle in device.vehicles)
        if at_us < latest_us:
            raise OdolakeError(f"its present owner took over later, at {moment(latest_us)} UTC")
        new = () if at_us == latest_us else (Vehicle.new(owned_from_us=at_us),)
        return {"vehicles": (*device.vehicles, *new)}

    device = _change(home, tenant, name, "device transferred", sold)
    earlier = [vehicle.pseudonym for vehicle in device.vehicles if vehicle.owned_from_us < at_us]
    new = next(vehicle for vehicle in device.vehicles if vehicle.owned_from_us == at_us)

    def goes(rows: Any) -> Any:
        return pc.and_(is_among(rows["vehicle"], earlier), is_between(rows["time"], at_us, 2**62))

    def relabelled(rows: Any) -> Any:
        column = pa.repeat(new.pseudonym, rows.num_rows).dictionary_encode()
        return rows.set_column(0, rows.field("vehicle"), column)

    rewrite = Rewrite(home.table(tenant, SIGNALS), ["vehicle", "time"], goes, relabelled)
    rewrite.carry_out(lambda files: overlapping(files, at_us, LATEST_US))
    aggregate(home, tenant.name)
    return device


def _change(home: Home, tenant: Tenant, name: str, action: str, changes: Any) -> Device:
    home.vault.device(tenant.name, name)
    device = home.vault.update_device(
        tenant.name, name, lambda device: msgspec.structs.replace(device, **changes(device))
    )
    record(home, tenant.name, action, device=tenant.hash("device", name))
    announce(home, tenant, [device.shard])
    return device
