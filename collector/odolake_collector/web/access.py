"""Who is asking, and what they may see."""

import threading
import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any

import pyarrow as pa
import pyarrow.compute as pc
from fastapi import Depends, HTTPException, Path, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from odolake_collector import audit
from odolake_collector.aggregate.tables import CELLS, FAULTS, RUNS, vehicle_column
from odolake_collector.home import Home
from odolake_collector.lake.table import TableSpec
from odolake_collector.vault import Device, Tenant
from odolake_collector.web.lakes import Lake, Lakes, Where
from odolake_collector.web.refusals import forbidden, not_found
from odolake_collector.web.tokens import Token, find_token, resolve

_AUDIT_EVERY_S = 3600
_BEARER = HTTPBearer(auto_error=False, description="From `odolake token add`.")


@dataclass
class Site:
    """What all requests share."""

    home: Home
    tiles_url: str
    lakes: Lakes = field(default_factory=Lakes)
    _audited_s: dict[str, float] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def note_lookup(self, tenant: Tenant, token: Token) -> None:
        """No name is shown unless the audit log has taken the entry."""
        with self._lock:
            last_s = self._audited_s.get(token.digest)
            if last_s is None or time.monotonic() - last_s >= _AUDIT_EVERY_S:
                audit.record(self.home, tenant.name, "device_names_shown", token=token.id)
                self._audited_s[token.digest] = time.monotonic()


@dataclass(frozen=True)
class Caller:
    site: Site
    tenant: Tenant
    token: Token

    @cached_property
    def lake(self) -> Lake:
        return Lake(self.site.home, self.tenant, self.site.lakes)

    @property
    def is_admin(self) -> bool:
        return self.token.role == "admin"

    @property
    def is_partner(self) -> bool:
        return self.token.role == "partner"

    @property
    def is_limited(self) -> bool:
        return self.is_partner or bool(self.token.vehicles)

    @cached_property
    def devices(self) -> dict[str, Device]:
        """The device of each vehicle that the caller may know of, by pseudonym."""
        vault, name = self.site.home.vault, self.tenant.name
        if self.is_limited:
            own = resolve(self.site.home, self.tenant, self.token.vehicles)
            return {pseudonym: vault.device(name, device) for pseudonym, device in own.items()}
        return {each.pseudonym: d for d in vault.devices(name) for each in d.vehicles}

    @cached_property
    def names(self) -> dict[str, str]:
        """Device names by pseudonym; none but for an admin."""
        if not self.is_admin:
            return {}
        self.site.note_lookup(self.tenant, self.token)
        return {pseudonym: device.name for pseudonym, device in self.devices.items()}

    def may_read(self, spec: TableSpec) -> bool:
        if self.is_partner:
            return spec in (CELLS, FAULTS)
        return spec is not RUNS or not self.is_limited

    def require(self, spec: TableSpec) -> None:
        if not self.may_read(spec):
            raise forbidden(
                "a partner's token reads only `cells` and `faults`"
                if self.is_partner
                else "this is about the whole fleet, and the token is for one vehicle"
            )

    def where(self, spec: TableSpec, asked: Where | None = None) -> Where:
        """The filter that was asked for, narrowed to the caller's vehicles."""
        self.require(spec)
        where, column = dict(asked or {}), vehicle_column(spec)
        if column and self.is_limited:
            where[column] = self.devices.keys() & set(where.get(column, self.devices))
        return where

    def vehicle(self, pseudonym: str) -> dict[str, str | None]:
        """Another's vehicle gets the same answer as one that does not exist."""
        if pseudonym not in self.devices:
            raise not_found("vehicle")
        return {"vehicle": pseudonym, "device": self.names.get(pseudonym)}

    def named(self, rows: Any, column: str | None = "vehicle") -> Any:
        """For an admin, with a further column `device`."""
        if not self.is_admin or column is None:
            return rows
        found = pc.index_in(rows[column], pa.array(list(self.names), pa.string()))
        names = pa.array(list(self.names.values()), pa.string())
        return rows.append_column("device", pc.take(names, found))


def signed_in(
    request: Request, bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)]
) -> Caller:
    site: Site = request.app.state.site
    found = find_token(site.home, bearer.credentials) if bearer else None
    if found and found[1].state == "valid":
        return Caller(site, *found)
    why = f"is {found[1].state}" if found else "is not known"
    detail = f"the token {why}" if bearer else "send a token as `Authorization: Bearer TOKEN`"
    raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


def of_tenant(
    tenant: Annotated[str, Path(description="The token's own tenant.")],
    caller: Annotated[Caller, Depends(signed_in)],
) -> Caller:
    """Never looks the named tenant up, so neither the answer nor its time tells if it exists."""
    if tenant != caller.tenant.name:
        raise not_found("tenant")
    return caller


Asking = Annotated[Caller, Depends(of_tenant)]
