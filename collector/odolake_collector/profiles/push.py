"""Gives devices a new profile. The collector offers it to each as it is next heard."""

from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase

from msgspec.structs import replace

from odolake_collector.audit import record
from odolake_collector.home import Home
from odolake_collector.ingest.status import read_status
from odolake_collector.profiles.resolve import resolve
from odolake_collector.vault import Device, Tenant
from odolake_collector.vault.records import PushedProfile
from odolake_wire.errors import OdolakeError
from odolake_wire.profile import Profile


def push(
    home: Home, tenant: Tenant, patterns: Sequence[str], profile: Profile, name: str
) -> tuple[int, list[str]]:
    """The new version and its devices. If it does not fit one of them, none gets it."""
    devices = home.vault.devices(tenant.name)
    chosen = _chosen(devices, patterns, tenant)
    contents: dict[Hashable, bytes] = {}
    for device in chosen:
        if device.reading not in contents:
            try:
                contents[device.reading] = resolve(home.vault, tenant, device, profile)
            except OdolakeError as error:
                raise OdolakeError(f"{name} does not fit {device.name}: {error}") from error

    # Gateways count too, since a vault that was restored knows less than they do.
    contacts = read_status(home.vault.documents(tenant.name)).contacts.values()
    used = [device.profile.version for device in devices if device.profile]
    used += [contact.report.profile_seen for contact in contacts if contact.report]
    version = max(used, default=0) + 1

    def give(device: Device) -> None:
        def changed(now: Device) -> Device:
            own = max(version, now.profile.version + 1 if now.profile else 0)  # a push raced ours
            pushed = PushedProfile(version=own, name=name, content=contents[device.reading])
            return replace(now, profile=pushed)

        home.vault.update_device(tenant.name, device.name, changed)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(give, chosen))
    record(home, tenant.name, "pushed a profile", version=version, devices=len(chosen))
    return version, [device.name for device in chosen]


def _chosen(devices: Sequence[Device], patterns: Sequence[str], tenant: Tenant) -> list[Device]:
    by_name = {device.name: device for device in devices}
    chosen: dict[str, Device] = {}
    for pattern in patterns:
        found = [pattern] if pattern in by_name else [n for n in by_name if fnmatchcase(n, pattern)]
        if not found:
            raise OdolakeError(
                f"tenant {tenant.name} has no device {pattern};"
                f" `odolake device list {tenant.name}` shows those that it has"
            )
        chosen |= {name: by_name[name] for name in found}
    return list(chosen.values())
