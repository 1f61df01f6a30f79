"""Carrying out erasures. Every step can be done twice, so one that was cut short is run again."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from odolake_collector.aggregate.run import aggregate
from odolake_collector.audit import record
from odolake_collector.fleet.announce import announce
from odolake_collector.home import Home
from odolake_collector.ingest.status import forget_contact
from odolake_collector.rights.extent import Extent
from odolake_collector.rights.frozen import erase_frozen
from odolake_collector.rights.purge import purge
from odolake_collector.rights.request import Erasure
from odolake_collector.rights.tombstones import bury
from odolake_collector.vault import Tenant

_KEY = "erasures.json"
# A writer that an erasure refused may still finish an upload just after the purge.
_SECOND_PURGE_S = 30

Receipt = dict[str, Any]


class _State(msgspec.Struct):
    pending: list[Erasure] = []
    purge_again_s: float | None = None


def erase(home: Home, tenant: Tenant, erasures: Sequence[Erasure]) -> list[Receipt]:
    """Also finishes any that an earlier run left."""
    _change(home, tenant.name, lambda state: state.pending.extend(erasures))
    return finish_erasures(home, tenant.name)


def finish_erasures(home: Home, tenant_name: str) -> list[Receipt]:
    tenant, documents = home.vault.tenant(tenant_name), home.vault.documents(tenant_name)
    state = _decoded(documents.get(_KEY))
    if not state.pending:
        if state.purge_again_s and time.time() >= state.purge_again_s:
            purge(home, tenant, since_s=state.purge_again_s - _SECOND_PURGE_S)
            _change(home, tenant_name, lambda now: _purged(now, state.purge_again_s))
        return []
    started_s, shards = time.time(), set()
    for erasure in state.pending:
        if erasure.device is None:
            continue
        destroyed = erasure.pseudonyms if erasure.scope == "vehicle" else ()
        shards.add(bury(home, tenant, erasure.device, erasure.tombstones, destroyed).shard)
        if destroyed:
            forget_contact(documents, erasure.device)
    announce(home, tenant, shards or {0})
    extent = Extent(home, tenant, state.pending)
    values = extent.values()
    extent.remove()
    aggregate(home, tenant_name)
    for erasure in state.pending:
        erase_frozen(home, tenant, erasure)
    purge(home, tenant)
    receipts = [_receipt(home, tenant, *each) for each in zip(state.pending, values, strict=True)]

    def finished(now: _State) -> None:
        now.pending = [each for each in now.pending if each not in state.pending]
        now.purge_again_s = started_s + _SECOND_PURGE_S

    _change(home, tenant_name, finished)
    documents.forget_versions()
    return receipts


def _receipt(home: Home, tenant: Tenant, erasure: Erasure, values: int) -> Receipt:
    details: Receipt = {"receipt": erasure.id, "scope": erasure.scope, "values": values}
    details["device"] = erasure.device and tenant.hash("device", erasure.device)
    return record(home, tenant.name, "erased", **details, request=erasure.request)


def _purged(state: _State, due_s: float | None) -> None:
    if state.purge_again_s == due_s:
        state.purge_again_s = None


def _decoded(content: bytes | None) -> _State:
    return msgspec.json.decode(content, type=_State) if content else _State()


def _change(home: Home, tenant_name: str, change: Callable[[_State], None]) -> None:
    def changed(content: bytes | None) -> bytes:
        change(state := _decoded(content))
        return msgspec.json.encode(state)

    home.vault.documents(tenant_name).update(_KEY, changed)
