"""Tokens. The vault holds a hash of each, and what it may see."""

import hashlib
import re
import secrets
import time
from collections.abc import Sequence
from typing import Literal

import msgspec

from odolake_collector import audit
from odolake_collector.home import Home
from odolake_collector.storage import Store, overlapped
from odolake_collector.vault import Tenant
from odolake_collector.vault.records import Record
from odolake_wire.errors import OdolakeError
from odolake_wire.topics import TENANT_PATTERN

Role = Literal["admin", "viewer", "partner"]

_FORM = re.compile(rf"odl_({TENANT_PATTERN})_[0-9a-f]{{48}}")
_ID_DIGITS = 12


class VehicleRef(Record, frozen=True):
    """Finds a pseudonym for as long as the device has it, and keeps nothing of it afterwards."""

    device: str
    digest: str


class Token(Record, frozen=True):
    digest: str
    role: Role
    label: str = ""
    created_s: int = 0
    expires_s: int | None = None
    revoked: bool = False
    vehicles: tuple[VehicleRef, ...] = ()  # a partner's grants; for other roles, all it may see

    @property
    def id(self) -> str:
        return self.digest[:_ID_DIGITS]

    @property
    def state(self) -> Literal["valid", "revoked", "expired"]:
        if self.revoked:
            return "revoked"
        return "expired" if self.expires_s and self.expires_s <= time.time() else "valid"


def add_token(
    home: Home,
    tenant: Tenant,
    role: Role,
    vehicles: Sequence[str] = (),
    days: float | None = None,
    label: str = "",
) -> tuple[str, Token]:
    """The secret, which is not kept, and its record. A vehicle is a pseudonym, or a device's name
    for the vehicle that the device is in now."""
    secret, now_s = f"odl_{tenant.name}_{secrets.token_hex(24)}", int(time.time())
    token = Token(
        digest=_digest(secret),
        role=role,
        label=" ".join(label.split()),
        created_s=now_s,
        expires_s=None if days is None else now_s + round(days * 86_400),
        vehicles=tuple(_reference(home, tenant, name) for name in dict.fromkeys(vehicles)),
    )
    audit.record(home, tenant.name, "token_added", token=token.id, role=role)
    _store(home, tenant.name).put(f"{token.id}.json", msgspec.json.encode(token))
    return secret, token


def list_tokens(home: Home, tenant: str) -> list[Token]:
    store = _store(home, tenant)
    keys = (entry.key for entry in store.entries() if entry.key.endswith(".json"))
    found = overlapped(store, lambda key: _read(store, key), keys)
    return sorted(filter(None, found), key=lambda token: (token.created_s, token.id))


def revoke_token(home: Home, tenant: str, id_or_secret: str) -> Token:
    wanted = id_or_secret, _digest(id_or_secret)[:_ID_DIGITS]
    token = next((each for each in list_tokens(home, tenant) if each.id in wanted), None)
    if token is None:
        raise OdolakeError(f"tenant {tenant} has no such token; see `odolake token list {tenant}`")
    token = msgspec.structs.replace(token, revoked=True)
    _store(home, tenant).put(f"{token.id}.json", msgspec.json.encode(token))
    audit.record(home, tenant, "token_revoked", token=token.id, role=token.role)
    return token


def find_token(home: Home, secret: str) -> tuple[Tenant, Token] | None:
    """Read from the vault each time, so that revoking takes effect at once."""
    if not (form := _FORM.fullmatch(secret)):
        return None
    digest = _digest(secret)
    token = _read(_store(home, form[1]), f"{digest[:_ID_DIGITS]}.json")
    if not token or not secrets.compare_digest(token.digest, digest):
        return None
    tenant = home.vault.find_tenant(form[1])
    return (tenant, token) if tenant else None


def resolve(home: Home, tenant: Tenant, references: Sequence[VehicleRef]) -> dict[str, str]:
    """The device of each pseudonym that still exists."""
    return {
        vehicle.pseudonym: device.name
        for reference in references
        if (device := home.vault.find_device(tenant.name, reference.device))
        for vehicle in device.vehicles
        if tenant.hash("token", vehicle.pseudonym) == reference.digest
    }


def _reference(home: Home, tenant: Tenant, name: str) -> VehicleRef:
    for device in home.vault.devices(tenant.name):
        current = device.vehicle_at(time.time_ns() // 1000, None)
        for vehicle in device.vehicles:
            if vehicle.pseudonym == name or (device.name == name and vehicle == current):
                digest = tenant.hash("token", vehicle.pseudonym)
                return VehicleRef(device=device.name, digest=digest)
    raise OdolakeError(
        f"tenant {tenant.name} has no device or pseudonym {name!r};"
        f" see `odolake device list {tenant.name}`"
    )


def _store(home: Home, tenant: str) -> Store:
    return home.vault.documents(tenant).child("tokens")


def _read(store: Store, key: str) -> Token | None:
    content = store.get(key)
    try:
        return None if content is None else msgspec.json.decode(content, type=Token)
    except msgspec.DecodeError as error:
        raise OdolakeError(f"{store.url}/{key} is damaged; delete it") from error


def _digest(secret: str) -> str:
    """192 random bits need no slow hash."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
