"""Removing every copy of what the tables no longer hold."""

from collections.abc import Iterator
from functools import partial

import msgspec

from odolake_collector.archive import Archived, Bundle, Section, key_id, read_bundle
from odolake_collector.home import Home
from odolake_collector.ingest.pieces import between, periods_gone
from odolake_collector.lake.specs import TABLES
from odolake_collector.rights.export import delete_exports
from odolake_collector.storage import overlapped
from odolake_collector.upkeep.sweep import sweep
from odolake_collector.vault import Device, Tenant, Vehicle
from odolake_wire.codec import pack, unpack

_CLOCK_SKEW_S = 600
Owners = dict[bytes, tuple[Device, Vehicle]]


def purge(home: Home, tenant: Tenant, since_s: float = 0) -> None:
    """From dead files, the archive, exports and a bucket's old versions. With `since_s`, bundles
    and exports from before then are known to be clean."""
    list(overlapped(home.lake(tenant), sweep, [home.table(tenant, spec) for spec in TABLES]))
    _scrub_archive(home, tenant, since_s - _CLOCK_SKEW_S)
    if not since_s:
        delete_exports(home, tenant)
    for store in (home.lake(tenant), home.archive(tenant), home.vault.documents(tenant.name)):
        store.forget_versions()


def _scrub_archive(home: Home, tenant: Tenant, since_s: float) -> None:
    archive = home.archive(tenant)
    # Listed before the vault is read, so that the vault knows the key of each living section.
    keys = [
        e.key for e in archive.entries() if e.modified_s >= since_s and e.key.endswith(".bundle")
    ]
    devices = home.vault.devices(tenant.name)
    owners = {key_id(vehicle): (d, vehicle) for d in devices for vehicle in d.vehicles}

    def scrub(key: str) -> None:
        if not read_bundle(archive.update(key, partial(_scrubbed, tenant, owners))):
            archive.delete([key])

    list(overlapped(archive, scrub, keys, at_once=8))


def _scrubbed(tenant: Tenant, owners: Owners, content: bytes | None) -> bytes:
    sections = []
    for section in read_bundle(content):
        if section.key_id not in owners:
            continue
        device, vehicle = owners[section.key_id]
        before = section.open(vehicle) if device.tombstones else []
        gone = periods_gone(tenant, device, vehicle.vin) if before else []
        after = [part for each in before for part in _outside(each, gone)]
        if after == before or after:
            sections.append(section if after == before else Section.of(vehicle, after))
    return msgspec.msgpack.encode(Bundle(sections=sections))


def _outside(archived: Archived, periods: list[tuple[int, int]]) -> Iterator[Archived]:
    hit = next(
        ((a, b) for a, b in periods if a <= archived.last_us and archived.first_us < b), None
    )
    if hit is None:
        yield archived
        return
    batch = unpack(archived.packed, archived.offset_us)
    for start_us, end_us in ((archived.first_us, hit[0]), (hit[1], archived.last_us + 1)):
        if len(part := between(batch, start_us, end_us)):
            packed = pack(part.shifted(-archived.offset_us))
            span = {"first_us": start_us, "last_us": end_us - 1}
            yield from _outside(msgspec.structs.replace(archived, packed=packed, **span), periods)
