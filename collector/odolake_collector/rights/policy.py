"""Changing a tenant's settings. A tighter policy also reaches what is stored already."""

import datetime as dt
import secrets
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from odolake_collector.aggregate.run import aggregate
from odolake_collector.archive import expire
from odolake_collector.audit import record
from odolake_collector.fleet.announce import announce
from odolake_collector.fleet.devices import rebuild_catalog
from odolake_collector.home import Home
from odolake_collector.lake.rewrite import Rewrite
from odolake_collector.lake.signals import SIGNALS, to_arrow
from odolake_collector.protect import Guard, guard_of, protect
from odolake_collector.rights.frozen import drop_frozen_summaries, tighten_frozen
from odolake_collector.rights.purge import purge
from odolake_collector.rights.tombstones import mirror_policy
from odolake_collector.vault import Tenant
from odolake_dbc.series import Series, groups
from odolake_wire.topics import SHARDS

_STRICTNESS = {"exact": 0, "coarse": 1, "none": 2}


def tighter(location: str, than: str) -> bool:
    return _STRICTNESS[location] > _STRICTNESS[than]


def set_tenant(home: Home, name: str, **changes: Any) -> Tenant:
    def changed(tenant: Tenant) -> Tenant:
        after = msgspec.structs.replace(tenant, **changes)
        return _to_enforce(after, "location") if tighter(after.location, tenant.location) else after

    tenant = home.vault.update_tenant(name, changed)
    mirror_policy(home, tenant)
    record(home, name, "policy changed", **changes)
    announce(home, tenant, range(SHARDS))
    if "location" in changes:
        rebuild_catalog(home, tenant)
    expire(home.archive(tenant), tenant.archived_days, dt.datetime.now(dt.UTC).date())
    enforce(home, name)
    return tenant


def tighten(home: Home, name: str) -> None:
    """After a device's roles have come to withhold more."""
    home.vault.update_tenant(name, lambda tenant: _to_enforce(tenant, "roles"))
    enforce(home, name)


def enforce(home: Home, name: str) -> None:
    """Does nothing unless a tightening is unfinished; upkeep calls it, in case of a crash."""
    tenant = home.vault.tenant(name)
    if not tenant.enforcing:
        return
    announce(home, tenant, range(SHARDS))
    devices = home.vault.devices(name)
    kinds = {device.reading: device for device in devices}
    by_kind = {kind: guard_of(home.vault, tenant, device) for kind, device in kinds.items()}
    guards = {v.pseudonym: by_kind[device.reading] for device in devices for v in device.vehicles}
    offenders = _Offenders(guards)
    columns = ["vehicle", "message", "signal"]
    Rewrite(home.table(tenant, SIGNALS), columns, offenders.marks, offenders.protected).carry_out()
    aggregate(home, name)
    if tenant.enforcing.startswith("location"):
        tighten_frozen(home, tenant)
    drop_frozen_summaries(home, tenant, {n for g in by_kind.values() for n in g.restricted()})
    purge(home, tenant)

    def finished(now: Tenant) -> Tenant:
        same = now.enforcing == tenant.enforcing
        return msgspec.structs.replace(now, enforcing=None) if same else now

    home.vault.update_tenant(name, finished)


def _to_enforce(tenant: Tenant, cause: str) -> Tenant:
    cause = "location" if (tenant.enforcing or "").startswith("location") else cause
    return msgspec.structs.replace(tenant, enforcing=f"{cause} {secrets.token_hex(4)}")


class _Offenders:
    """The stored rows that a guard would not pass, and the flags that say if they are valid."""

    def __init__(self, guards: dict[str, Guard]) -> None:
        self._guards = guards

    def marks(self, rows: Any) -> Any:
        which, names = _distinct(rows, ("vehicle", "message", "signal"))
        return pa.array(np.array([self._offends(*name) for name in names], np.bool_)[which])

    def protected(self, rows: Any) -> Any:
        origin, owners = _distinct(rows, ("vehicle", "stream"))
        guards = list(dict.fromkeys(self._guards[vehicle] for vehicle, _ in owners))
        guard_of_row = np.array([guards.index(self._guards[v]) for v, _ in owners])[origin]
        name_of_row, names = _distinct(rows, ("source", "message", "signal"))
        time_us, value = rows["time"].cast(pa.int64()).to_numpy(), rows["value"].to_numpy()
        series: list[list[Series]] = [[] for _ in guards]
        order, parts = groups(guard_of_row * len(names) + name_of_row)
        for part in (order[part] for part in parts):
            source, message, signal = names[name_of_row[part[0]]]
            columns = time_us[part], value[part], origin[part].astype(np.int32)
            series[guard_of_row[part[0]]].append(Series(source, message, signal, *columns))
        kept = [
            s for of, g in zip(series, guards, strict=True) for s in protect(of, g, derive=False)
        ]
        vehicles, streams = zip(*owners, strict=True)
        return to_arrow(kept, {"vehicle": vehicles, "stream": streams})

    def _offends(self, vehicle: str, message: str, signal: str) -> bool:
        if (guard := self._guards.get(vehicle)) is None:
            return False  # of an erasure that is under way
        flags = ((role.message, role.valid) for pair in guard.pairs for role in pair)
        flag = guard.location == "coarse" and (message, signal) in flags
        return flag or not guard.passes(message, signal)


def _distinct(rows: Any, names: tuple[str, ...]) -> tuple[Any, list[tuple[str, ...]]]:
    """Which combination of these dictionary columns each row has, and the combinations."""
    columns = [rows[name].unify_dictionaries().combine_chunks() for name in names]
    texts = [column.dictionary.to_pylist() for column in columns]
    shape = list(map(len, texts))
    keys = np.ravel_multi_index([column.indices.to_numpy() for column in columns], shape)
    coded = pa.array(keys).dictionary_encode()
    codes = np.unravel_index(coded.dictionary.to_numpy(), shape)
    found = zip(
        *([of[code] for code in c.tolist()] for of, c in zip(texts, codes, strict=True)),
        strict=True,
    )
    return coded.indices.to_numpy(), list(found)
