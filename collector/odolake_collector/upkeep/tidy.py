"""All the upkeep of one tenant's storage. Each step may stop anywhere, and may race another."""

import datetime as dt
import time
from dataclasses import dataclass

import msgspec

from odolake_collector.archive import expire
from odolake_collector.home import Home
from odolake_collector.ingest.status import read_status
from odolake_collector.lake.signals import SIGNALS
from odolake_collector.lake.specs import TABLES
from odolake_collector.lake.table import TableSpec
from odolake_collector.rights.erase import finish_erasures
from odolake_collector.rights.export import expire_exports
from odolake_collector.rights.policy import enforce
from odolake_collector.storage import overlapped
from odolake_collector.upkeep.compact import compact
from odolake_collector.upkeep.retention import apply_retention
from odolake_collector.upkeep.sweep import sweep
from odolake_collector.vault import Device, Tenant

_GRACE_S = 1800
_SIGNALS_GRACE_S = 4 * 3600  # an import or a replay that takes longer has to start again


@dataclass(frozen=True)
class Tidied:
    merged: int
    deleted: int


def catch_up(home: Home, tenant_name: str) -> None:
    """The part that is worth doing every minute, and costs little when there is nothing to do."""
    finish_erasures(home, tenant_name)
    enforce(home, tenant_name)
    compact(home.table(home.vault.tenant(tenant_name), SIGNALS), time.time_ns() // 1000)


def tidy(home: Home, tenant_name: str, thorough: bool = False) -> Tidied:
    """`thorough` also merges the current day's files, and deletes dead files however young."""
    finish_erasures(home, tenant_name)
    enforce(home, tenant_name)
    tenant, today = home.vault.tenant(tenant_name), dt.datetime.now(dt.UTC).date()
    apply_retention(home, tenant, today)
    expire(home.archive(tenant), tenant.archived_days, today)
    expire_exports(home, tenant, today)
    _drop_replaced_keys(home, tenant)
    merged = compact(home.table(tenant, SIGNALS), None if thorough else time.time_ns() // 1000)

    def clear(spec: TableSpec) -> int:
        table = home.table(tenant, spec)
        grace_s = _SIGNALS_GRACE_S if spec is SIGNALS else _GRACE_S
        deleted = sweep(table, 0 if thorough else grace_s)
        if snapshot := table.find_snapshot():
            snapshot.trim_log()
        return deleted

    return Tidied(merged, sum(overlapped(home.lake(tenant), clear, TABLES)))


def _drop_replaced_keys(home: Home, tenant: Tenant) -> None:
    """A rotation ends when the device is heard with its new key."""
    contacts = read_status(home.vault.documents(tenant.name)).contacts

    def without_older(device: Device) -> Device:
        keys = {n: key for n, key in device.keys.items() if n >= contacts[device.name].key_id}
        return msgspec.structs.replace(device, keys=keys or device.keys)

    for device in home.vault.devices(tenant.name):
        if device.name in contacts and min(device.keys) < contacts[device.name].key_id:
            home.vault.update_device(tenant.name, device.name, without_older)
