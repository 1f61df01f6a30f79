"""Removing a tenant, with all that is stored for it."""

import shutil
import time
from pathlib import Path

from msgspec.structs import replace

from odolake_collector.audit import record
from odolake_collector.fleet.announce import announce
from odolake_collector.home import Home
from odolake_collector.ingest.status import read_status
from odolake_collector.lake.specs import FOLDERS
from odolake_collector.storage import Store, overlapped
from odolake_collector.vault import Tenant
from odolake_wire.topics import SHARDS

_SETTLE_S = 15  # longer than a collector keeps a snapshot, or takes over one aggregation
_ACTIVE_S = 120


def remove_tenant(home: Home, tenant: Tenant) -> dict[str, object]:
    """Returns the receipt. The tenant's record goes last, so that this can be run again."""
    documents, lake = home.vault.documents(tenant.name), home.lake(tenant)
    devices = home.vault.devices(tenant.name)

    def revoke(name: str) -> None:
        home.vault.update_device(tenant.name, name, lambda d: replace(d, revoked=True))

    list(overlapped(documents, revoke, [device.name for device in devices if not device.revoked]))
    if devices:
        announce(home, tenant, range(SHARDS))
    contacts = read_status(documents).contacts.values()
    if any(time.time() - contact.time_s < _ACTIVE_S for contact in contacts):
        time.sleep(_SETTLE_S)
    documents.delete(entry.key for entry in documents.entries() if entry.key != "tenant.json")
    # A bucket of its own may hold other things too, which are not ours to delete.
    ours = [lake.child(name) for name in FOLDERS]
    for store in (*ours, home.archive(tenant), documents, *ours):
        _wipe(store)
    if not tenant.lake:
        _wipe(lake)
    return record(home, tenant.name, "tenant removed", devices=len(devices))


def _wipe(store: Store) -> None:
    store.delete(entry.key for entry in store.entries())
    store.forget_versions()
    if not store.remote and Path(store.url).exists():
        shutil.rmtree(store.url)
