"""Each device's last contact, backlog and losses."""

from dataclasses import dataclass

from odolake_collector.home import Home
from odolake_collector.ingest.status import read_status
from odolake_collector.query import query
from odolake_collector.vault import Tenant
from odolake_wire import names

# The agent's counters of what it saw and could not keep.
_LOST = ("frames_dropped", "frames_evicted", "frames_overflowed", "frames_damaged")


@dataclass(frozen=True)
class DeviceRow:
    device: str
    pseudonym: str  # of its latest vehicle
    revoked: bool
    last_contact_s: int | None
    backlog: int | None  # batches
    bytes_received: int
    frames_seen: int
    frames_lost: int


def device_rows(home: Home, tenant: Tenant | str) -> list[DeviceRow]:
    name = tenant if isinstance(tenant, str) else tenant.name
    contacts = read_status(home.vault.documents(name)).contacts
    counters = f"""
        SELECT vehicle, signal = 'frames_seen' AS seen, sum(value)::BIGINT AS count FROM signals
        WHERE message = '{names.HEALTH}' AND signal IN {("frames_seen", *_LOST)} GROUP BY ALL"""
    with query(home, name, counters) as reader:
        counts = {(r["vehicle"], r["seen"]): r["count"] for r in reader.read_all().to_pylist()}
    rows = []
    for device in home.vault.devices(name):
        contact, vehicles = contacts.get(device.name), device.vehicles
        seen, lost = (sum(counts.get((v.pseudonym, s), 0) for v in vehicles) for s in (True, False))
        rows.append(
            DeviceRow(
                device.name,
                max(vehicles, key=lambda v: (v.owned_from_us, v.first_seen_us)).pseudonym,
                device.revoked,
                contact.time_s if contact else None,
                contact.backlog if contact else None,
                contact.bytes_received if contact else 0,
                seen,
                lost,
            )
        )
    return rows
