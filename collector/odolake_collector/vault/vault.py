"""Reading and changing the vault's records, safely from many processes at once."""

import hashlib
import re
from collections.abc import Callable
from typing import TypeVar

import msgspec

from odolake_collector.storage import Store, overlapped
from odolake_collector.vault.records import FORMAT, Device, Record, Tenant
from odolake_wire.errors import OdolakeError
from odolake_wire.topics import DEVICE_PATTERN, TENANT_PATTERN

R = TypeVar("R", bound=Record)


class Vault:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._listed: dict[str, dict[str, tuple[str, Device]]] = {}

    def __reduce__(self) -> tuple[type, tuple[Store]]:
        return Vault, (self.store,)  # without the cache, whose keys have no business in a pickle

    def documents(self, tenant: str) -> Store:
        """All that belongs to one tenant."""
        if not re.fullmatch(TENANT_PATTERN, tenant):
            raise OdolakeError(
                f"{tenant!r} cannot name a tenant; use up to 40 small letters, digits, - and _"
            )
        return self.store.child(f"tenants/{tenant}")

    def tenant_names(self) -> list[str]:
        """Without reading their records, one of which may be damaged."""
        names = self.store.folders("tenants")
        return [name for name in names if self.store.get(f"tenants/{name}/tenant.json")]

    def tenants(self) -> list[Tenant]:
        found = overlapped(self.store, self.find_tenant, self.store.folders("tenants"))
        return [tenant for tenant in found if tenant]

    def find_tenant(self, name: str) -> Tenant | None:
        tenant = _read(self.documents(name), "tenant.json", Tenant)
        if tenant and tenant.format > FORMAT:
            raise OdolakeError(f"tenant {name} was written by a newer odolake; upgrade this one")
        return tenant

    def tenant(self, name: str) -> Tenant:
        if tenant := self.find_tenant(name):
            return tenant
        raise OdolakeError(
            f"no tenant {name} in {self.store.url}; add it with `odolake tenant add {name}`,"
            " or point ODOLAKE_HOME at the home that has it"
        )

    def add_tenant(self, tenant: Tenant) -> None:
        _create(self.documents(tenant.name), "tenant.json", tenant, f"tenant {tenant.name}")

    def update_tenant(self, name: str, change: Callable[[Tenant], Tenant]) -> Tenant:
        self.tenant(name)
        return _update(self.documents(name), "tenant.json", Tenant, change)

    def devices(self, tenant: str) -> list[Device]:
        """Reads only the records that changed since the last call."""
        store, known = self.documents(tenant), self._listed.get(tenant, {})
        tags = {e.key: e.tag for e in store.entries("devices") if e.key.endswith(".json")}
        current = {key: known[key] for key in tags if key in known and known[key][0] == tags[key]}
        changed = [key for key in tags if key not in current]
        devices = overlapped(store, lambda key: _read(store, key, Device), changed)
        current |= {k: (tags[k], d) for k, d in zip(changed, devices, strict=True) if d}
        self._listed[tenant] = current
        return [current[key][1] for key in tags if key in current]

    def find_device(self, tenant: str, name: str) -> Device | None:
        return _read(self.documents(tenant), _device_key(name), Device)

    def device(self, tenant: str, name: str) -> Device:
        if device := self.find_device(tenant, name):
            return device
        raise OdolakeError(
            f"tenant {tenant} has no device {name}; run `odolake device add {tenant} {name}`"
        )

    def device_of(self, tenant: str, pseudonym: str) -> Device:
        for device in self.devices(tenant):
            if any(vehicle.pseudonym == pseudonym for vehicle in device.vehicles):
                return device
        raise OdolakeError(f"tenant {tenant} has no vehicle {pseudonym}")

    def add_device(self, tenant: str, device: Device) -> None:
        _create(self.documents(tenant), _device_key(device.name), device, f"device {device.name}")

    def update_device(self, tenant: str, name: str, change: Callable[[Device], Device]) -> Device:
        return _update(self.documents(tenant), _device_key(name), Device, change)

    def add_dbc(self, tenant: str, content: bytes) -> str:
        digest = hashlib.sha256(content).hexdigest()
        self.documents(tenant).update(f"dbc/{digest}.dbc", lambda _: content)
        return digest

    def dbc(self, tenant: str, digest: str) -> bytes:
        content = self.documents(tenant).get(f"dbc/{digest}.dbc")
        if content is None:
            raise OdolakeError(f"the vault has lost DBC {digest}; restore it from a backup")
        return content


def _device_key(name: str) -> str:
    if not re.fullmatch(DEVICE_PATTERN, name):
        raise OdolakeError(
            f"{name!r} cannot name a device; use up to 64 letters, digits, dots, - and _"
        )
    return f"devices/{name}.json"


def _decode(store: Store, key: str, content: bytes, expected: type[R]) -> R:
    try:
        return msgspec.json.decode(content, type=expected)
    except msgspec.DecodeError as error:
        raise OdolakeError(f"{store.url}/{key} is damaged ({error}); restore it") from error


def _read(store: Store, key: str, expected: type[R]) -> R | None:
    content = store.get(key)
    return None if content is None else _decode(store, key, content, expected)


def _create(store: Store, key: str, record: Record, what: str) -> None:
    encoded = msgspec.json.encode(record)

    def only_if_new(current: bytes | None) -> bytes:
        if current not in (None, encoded):
            raise OdolakeError(f"{what} exists already")
        return encoded

    store.update(key, only_if_new)


def _update(store: Store, key: str, expected: type[R], change: Callable[[R], R]) -> R:
    def changed(current: bytes | None) -> bytes:
        if current is None:
            raise OdolakeError(f"{store.url}/{key} is not there")
        return msgspec.json.encode(change(_decode(store, key, current, expected)))

    return _decode(store, key, store.update(key, changed), expected)
