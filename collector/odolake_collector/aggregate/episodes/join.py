"""Bringing `faults`, `events` and `visits` up to date with `spells`."""

import datetime as dt
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from odolake_collector.aggregate.days import SECOND_US, date_at, midnight_us
from odolake_collector.aggregate.draft import Draft, among
from odolake_collector.aggregate.episodes.events import EVENT
from odolake_collector.aggregate.episodes.faults import FAULT, fault_columns
from odolake_collector.aggregate.episodes.spells import Spell, episodes, span_of
from odolake_collector.aggregate.episodes.visits import VISIT
from odolake_collector.aggregate.tables import EVENTS, FAULTS, SPELLS, VISITS
from odolake_collector.vault import Tenant

# Each table's kind of spell, and its columns for an episode's start and end.
_TABLES = {
    FAULTS.name: (FAULT, "first_seen", "cleared_at"),
    EVENTS.name: (EVENT, "start_time", "end_time"),
    VISITS.name: (VISIT, "arrived_at", "left_at"),
}
_VEHICLES_AT_ONCE = 200
_NEVER_US = np.iinfo(np.int64).max


def join_spells(
    drafts: Mapping[str, Draft], tenant: Tenant, vehicles: Collection[str], since: dt.date
) -> None:
    """Redoes these vehicles' episodes, but for those that were over before `since`."""
    ordered = sorted(vehicles)
    for name in _TABLES:
        for first in range(0, len(ordered), _VEHICLES_AT_ONCE):
            some = ordered[first : first + _VEHICLES_AT_ONCE]
            _join(drafts[SPELLS.name], drafts[name], tenant, some, since)


def _join(spells: Draft, draft: Draft, tenant: Tenant, vehicles: list[str], since: dt.date) -> None:
    kind, start, end = _TABLES[draft.table.spec.name]
    since_us = midnight_us(since, tenant.timezone)

    def outdated(rows: Any) -> Any:
        return among(rows["vehicle"], vehicles) & (_times(rows[end]) >= since_us)

    def chosen(rows: Any) -> Any:
        return rows.filter(pa.array(among(rows["vehicle"], vehicles) & among(rows["kind"], [kind])))

    old = draft.read()
    first = date_at(int(_times(old[start])[outdated(old)].min(initial=since_us)), tenant.timezone)
    by_vehicle = defaultdict(list)
    for part in spells.read_each((date for date in spells.dates if date >= first), chosen):
        columns = (c.cast(pa.int64()) if pa.types.is_timestamp(c.type) else c for c in part.columns)
        for vehicle, *fields in zip(*(column.to_pylist() for column in columns), strict=True):
            by_vehicle[vehicle].append(Spell(*fields))
    rows = []
    for vehicle in sorted(by_vehicle):
        for episode in episodes(by_vehicle[vehicle]):
            first_us, last_us, ended_us = span_of(episode)
            if ended_us is None or ended_us >= since_us:
                row = {"vehicle": vehicle, start: first_us, "last_seen": last_us, end: ended_us}
                rows.append(row | _particulars(tenant, vehicle, episode))
    draft.rewrite(None, outdated, pa.Table.from_pylist(rows, draft.schema))


def _particulars(tenant: Tenant, vehicle: str, episode: list[Spell]) -> dict[str, Any]:
    first = episode[0]
    if first.kind == FAULT:
        return fault_columns(episode)
    if first.kind == VISIT:
        duration_s = (episode[-1].last_time - first.first_time) / SECOND_US
        return {"place": first.name, "duration_s": duration_s}
    peaks = [spell.peak for spell in episode if spell.peak is not None]
    return {
        "event_id": tenant.hash(EVENT, vehicle, first.scope, str(first.first_time)),
        "rule": first.name,
        "peak": max(peaks) if first.detail == "above" else min(peaks),
    }


def _times(column: Any) -> Any:
    return column.cast(pa.int64()).fill_null(_NEVER_US).to_numpy()
