"""Each device's last contact, versions, and what became of the frames that it saw."""

from collections import Counter
from dataclasses import dataclass

from odolake_collector.home import Home
from odolake_collector.ingest.status import Contact, read_status
from odolake_collector.query import query
from odolake_collector.vault import Device, Tenant
from odolake_wire import names

# The agent's counters of what it saw and could not keep, and of what it was told not to.
LOST = ("frames_dropped", "frames_evicted", "frames_overflowed", "frames_damaged", "frames_unsaved")
_UNWANTED = ("frames_filtered", "frames_withheld")


@dataclass(frozen=True)
class DeviceRow:
    """Seen is stored, filtered, lost and pending together. Replays and imports are in none."""

    device: str
    pseudonym: str  # of its latest vehicle
    revoked: bool
    last_contact_s: int | None
    backlog: int | None  # batches
    bytes_received: int
    frames_seen: int
    frames_lost: int
    frames_stored: int = 0
    frames_filtered: int = 0  # by the profile or the location policy
    frames_pending: int = 0  # still in the spool; with no backlog, lost without a count
    agent_version: str | None = None
    profile: int | None = None  # the version in force; 0 if none, None until the agent says
    profile_pushed: int | None = None
    profile_error: str | None = None


def device_rows(home: Home, tenant: Tenant | str) -> list[DeviceRow]:
    name = tenant if isinstance(tenant, str) else tenant.name
    contacts = read_status(home.vault.documents(name)).contacts
    counters = f"""
        SELECT vehicle, signal, sum(value)::BIGINT AS count FROM signals
        WHERE message = '{names.HEALTH}'
        AND signal IN {("frames_seen", names.FRAMES_STORED, *LOST, *_UNWANTED)} GROUP BY ALL"""
    counts: dict[str, dict[str, int]] = {}
    with query(home, name, counters) as reader:
        for row in reader.read_all().to_pylist():
            counts.setdefault(row["vehicle"], {})[row["signal"]] = row["count"]
    return [_row(device, contacts.get(device.name), counts) for device in home.vault.devices(name)]


def _row(device: Device, contact: Contact | None, counts: dict[str, dict[str, int]]) -> DeviceRow:
    own = Counter[str]()
    for vehicle in device.vehicles:
        own.update(counts.get(vehicle.pseudonym, {}))
    stored, lost = own[names.FRAMES_STORED], sum(own[name] for name in LOST)
    filtered = sum(own[name] for name in _UNWANTED)
    # Batches arrive up to a minute before the counter that says that their frames were seen.
    seen = max(own["frames_seen"], stored + filtered + lost)
    report = contact.report if contact else None
    return DeviceRow(
        device=device.name,
        pseudonym=max(device.vehicles, key=lambda v: (v.owned_from_us, v.first_seen_us)).pseudonym,
        revoked=device.revoked,
        last_contact_s=contact.time_s if contact else None,
        backlog=contact.backlog if contact else None,
        bytes_received=contact.bytes_received if contact else 0,
        frames_seen=seen,
        frames_lost=lost,
        frames_stored=stored,
        frames_filtered=filtered,
        frames_pending=seen - stored - filtered - lost,
        agent_version=report.agent if report else None,
        profile=report.profile if report else None,
        profile_pushed=device.profile.version if device.profile else None,
        profile_error=report.profile_error or None if report else None,
    )
