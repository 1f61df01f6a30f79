"""Adding a device, or changing how its data is read."""

import secrets
from collections.abc import Hashable, Sequence

import msgspec

from odolake_collector.audit import record
from odolake_collector.fleet.announce import announce
from odolake_collector.home import Home
from odolake_collector.lake.catalog import CATALOG, Row, catalog_rows, update_catalog
from odolake_collector.meanings import (
    built_in,
    dbcs_of,
    described,
    parse_roles,
    signals_of,
    with_roles,
)
from odolake_collector.protect import guard_of
from odolake_collector.vault import DbcUse, Device, Tenant, Vault, Vehicle
from odolake_dbc.dbc_file import DbcFile
from odolake_dbc.layout import Signal
from odolake_wire.seal import KEY_BYTES
from odolake_wire.topics import SHARDS


def set_device(
    home: Home,
    tenant: Tenant,
    name: str,
    dbcs: Sequence[DbcFile] = (),
    roles: Sequence[str] = (),
    listed: set[Hashable] | None = None,
) -> Device:
    """Adds the device. One that exists keeps its key and pseudonym: a DBC replaces those of
    the same bus or file name, and the roles join its own. A caller that adds many passes one
    `listed` to all, which spares the catalog from being read for each."""
    vault = home.vault
    existing = vault.find_device(tenant.name, name)
    uses = tuple(
        DbcUse(name=dbc.path.name, digest=vault.add_dbc(tenant.name, dbc.content), bus=dbc.bus)
        for dbc in dbcs
    )

    def changed(device: Device) -> Device:
        kept = [
            old
            for old in device.dbcs
            if not any(old.bus == new.bus or old.name == new.name for new in uses)
        ]
        former = dict.fromkeys((*device.former_dbcs, *device.dbcs))
        gone = tuple(old for old in former if old not in (*kept, *uses))
        device = msgspec.structs.replace(device, dbcs=(*kept, *uses), former_dbcs=gone)
        known = described(vault, tenant.name, device)
        given = parse_roles(roles, known and known + built_in())
        said = {(role.message, role.signal) for role in given}
        earlier = (role for role in device.given_roles if (role.message, role.signal) not in said)
        device = msgspec.structs.replace(device, given_roles=(*given, *earlier))
        return with_roles(vault, tenant.name, device)

    if existing is None:
        shard = int(tenant.hash("shard", name), 16) % SHARDS
        keys = {1: secrets.token_bytes(KEY_BYTES)}
        device = changed(Device(name=name, shard=shard, keys=keys, vehicles=(Vehicle.new(),)))
        vault.add_device(tenant.name, device)
        listed = set() if listed is None else listed
        if device.reading not in listed:
            list_in_catalog(home, tenant, device)
            listed.add(device.reading)
    else:
        device = vault.update_device(tenant.name, name, changed)
        if device.reading != existing.reading:
            announce(home, tenant, [device.shard])
            rebuild_catalog(home, tenant)
            record(home, tenant.name, "device changed", device=tenant.hash("device", name))
        if device.given_roles != existing.given_roles and _withholds_more(
            vault, tenant, existing, device
        ):
            from odolake_collector.rights.policy import tighten

            tighten(home, tenant.name)
    return device


def changed_scalings(home: Home, tenant: Tenant, name: str, dbcs: Sequence[DbcFile]) -> list[str]:
    """Signals whose values would mean something else under the new DBCs."""
    if not dbcs or not (device := home.vault.find_device(tenant.name, name)):
        return []
    old = dbcs_of(home.vault, tenant.name, device)
    before = {(m.name, s.name): _scaling(s) for m, s in signals_of(old)}
    after = {(m.name, s.name): _scaling(s) for m, s in signals_of([d.for_bus for d in dbcs])}
    return [
        f"{message}.{signal}: {before[message, signal]} becomes {scaling}"
        for (message, signal), scaling in after.items()
        if before.get((message, signal), scaling) != scaling
    ]


def list_in_catalog(home: Home, tenant: Tenant, device: Device) -> None:
    update_catalog(home.table(tenant, CATALOG), _catalog_of(home, tenant, device))


def rebuild_catalog(home: Home, tenant: Tenant) -> None:
    kinds = {device.reading: device for device in home.vault.devices(tenant.name)}
    rows = [row for device in kinds.values() for row in _catalog_of(home, tenant, device)]
    update_catalog(home.table(tenant, CATALOG), rows, replace=True)


def _withholds_more(vault: Vault, tenant: Tenant, before: Device, after: Device) -> bool:
    old, new = guard_of(vault, tenant, before), guard_of(vault, tenant, after)
    said = ((role.message, role.signal) for role in after.given_roles)
    return any(old.passes(*name) and not new.passes(*name) for name in said)


def _catalog_of(home: Home, tenant: Tenant, device: Device) -> list[Row]:
    guard = guard_of(home.vault, tenant, device)
    signals = signals_of(built_in() + described(home.vault, tenant.name, device))
    return catalog_rows(((m, s) for m, s in signals if guard.stores(m.name, s.name)), device.roles)


def _scaling(signal: Signal) -> str:
    return f"raw * {signal.scale:.12g} + {signal.offset:.12g} {signal.unit}".strip()
