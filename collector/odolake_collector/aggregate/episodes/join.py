"""Bringing `faults`, `events` and `visits` up to date with `spells`."""

import datetime as dt
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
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
_VEHICLE_DAYS_AT_ONCE = 50_000
_NEVER_US = np.iinfo(np.int64).max


def join_spells(
    drafts: Mapping[str, Draft], tenant: Tenant, vehicles: Collection[str], since: dt.date
) -> None:
    """Redoes these vehicles' episodes, but for those that were over before `since`."""
    for name in _TABLES:
        first_days = _first_days(drafts[name], tenant.timezone, vehicles, since)
        for some in _batches(first_days, drafts[SPELLS.name].dates):
            _join(drafts[SPELLS.name], drafts[name], tenant, some, since)


def _first_days(
    draft: Draft, zone: str, vehicles: Collection[str], since: dt.date
) -> dict[str, dt.date]:
    """How far back each vehicle's spells are needed: to the start of what it had not ended."""
    _, start, end = _TABLES[draft.table.spec.name]
    first_days, rows = dict.fromkeys(vehicles, since), draft.read()
    rows = rows.filter(pa.array(_outdated(end, vehicles, midnight_us(since, zone), rows)))
    for vehicle, start_us in zip(
        rows["vehicle"].to_pylist(), _times(rows[start]).tolist(), strict=True
    ):
        first_days[vehicle] = min(first_days[vehicle], date_at(start_us, zone))
    return first_days


def _batches(
    first_days: Mapping[str, dt.date], dates: Sequence[dt.date]
) -> Iterator[dict[str, dt.date]]:
    """Each batch reads its days' files whole, so vehicles that go back equally far share one."""
    batch, vehicle_days = {}, 0
    for vehicle in sorted(first_days, key=lambda vehicle: (first_days[vehicle], vehicle)):
        batch[vehicle] = first_days[vehicle]
        vehicle_days += len(dates) - bisect_left(dates, first_days[vehicle])
        if vehicle_days >= _VEHICLE_DAYS_AT_ONCE:
            yield batch
            batch, vehicle_days = {}, 0
    if batch:
        yield batch


def _join(
    spells: Draft, draft: Draft, tenant: Tenant, first_days: Mapping[str, dt.date], since: dt.date
) -> None:
    kind, start, end = _TABLES[draft.table.spec.name]
    since_us = midnight_us(since, tenant.timezone)

    def read(date: dt.date) -> Any:
        rows, begun = spells.read(date), [v for v, first in first_days.items() if first <= date]
        return rows.filter(pa.array(among(rows["vehicle"], begun) & among(rows["kind"], [kind])))

    earliest, by_vehicle = min(first_days.values()), defaultdict(list)
    with ThreadPoolExecutor(8) as pool:
        parts = pool.map(read, [date for date in spells.dates if date >= earliest])
    for part in parts:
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
    outdated = partial(_outdated, end, first_days, since_us)
    draft.rewrite(None, outdated, pa.Table.from_pylist(rows, draft.schema))


def _outdated(end: str, vehicles: Collection[str], since_us: int, rows: Any) -> Any:
    return among(rows["vehicle"], vehicles) & (_times(rows[end]) >= since_us)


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
