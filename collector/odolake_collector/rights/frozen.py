"""Changing derived rows of the days whose signals retention has deleted.

The aggregator cannot make such rows again, so they are removed or coarsened where they lie.
"""

import datetime as dt
from collections.abc import Callable
from functools import partial
from typing import Any

import h3
import numpy as np
import pyarrow as pa

from odolake_collector.aggregate import tables
from odolake_collector.aggregate.days import date_at
from odolake_collector.aggregate.draft import Draft, among
from odolake_collector.aggregate.driving.cells import cell_rows
from odolake_collector.aggregate.episodes.join import join_spells
from odolake_collector.aggregate.episodes.visits import VISIT
from odolake_collector.aggregate.work.inputs import first_thawed
from odolake_collector.home import Home
from odolake_collector.lake.retry import retrying
from odolake_collector.rights.request import Erasure
from odolake_collector.vault import Tenant
from odolake_collector.vault.records import COARSE_RESOLUTION

Drafts = dict[str, Draft]
_SPANS = {
    tables.TRACK.name: ("time", "time"),
    tables.TRIPS.name: ("start_time", "end_time"),
    tables.TRIPSUMMARY.name: ("TripStart", "TripEnd"),
    tables.SPELLS.name: ("first_time", "last_time"),
}


def erase_frozen(home: Home, tenant: Tenant, erasure: Erasure) -> None:
    """A row that reaches into the period goes whole, and so does the day's row of `daily`."""
    first, last = (date_at(t, tenant.timezone) for t in (erasure.from_us, erasure.to_us - 1))

    def touched(name: str, rows: Any) -> Any:
        start_us, end_us = (rows[column].cast(pa.int64()).to_numpy() for column in _SPANS[name])
        theirs = among(rows["DeviceID" if name == "tripsummary" else "vehicle"], erasure.pseudonyms)
        return theirs & (start_us < erasure.to_us) & (end_us >= erasure.from_us)

    def change(drafts: Drafts, dates: list[dt.date]) -> None:
        gone: set[str] = set()
        staying: set[str] = set()

        def of_no_staying_trip(date: dt.date, rows: Any) -> Any:
            """Retention may have taken the trip that a passage belongs to."""
            unknown = among(rows["vehicle"], erasure.pseudonyms) & ~among(rows["trip_id"], staying)
            return among(rows["trip_id"], gone) | (unknown & (date >= first))

        for date in (date for date in dates if first - dt.timedelta(7) <= date <= last):
            rows = drafts["trips"].read(date)
            gone.update(rows["trip_id"].filter(touched("trips", rows)).to_pylist())
            staying.update(set(rows["trip_id"].to_pylist()) - gone)
            for name in _SPANS:
                drafts[name].drop(date, partial(touched, name))
            drafts["passages"].drop(date, partial(of_no_staying_trip, date))
            if date >= first:
                drafts["daily"].drop(date, lambda rows: among(rows["vehicle"], erasure.pseudonyms))
            _count_cells(drafts, date)
        join_spells(drafts, tenant, erasure.pseudonyms, max(first, dates[0]))

    _on_frozen_days(home, tenant, change)


def tighten_frozen(home: Home, tenant: Tenant) -> None:
    """Tracks and visits go, since they were made with exact positions; cells become coarse."""
    finest = COARSE_RESOLUTION if tenant.location == "coarse" else -1

    def coarse(cell: str | None) -> str | None:
        return h3.cell_to_parent(cell, finest) if cell and finest >= 0 else None

    def change(drafts: Drafts, dates: list[dt.date]) -> None:
        for date in dates:
            drafts["track"].clear(date)
            drafts["spells"].drop(date, lambda rows: among(rows["kind"], [VISIT]))
            for name in ("passages", "cells"):
                drafts[name].drop(date, lambda rows: rows["resolution"].to_numpy() > finest)
            trips = drafts["trips"].read(date)
            for name in ("start_cell", "end_cell"):
                cells = pa.array(map(coarse, trips[name].to_pylist()), pa.string())
                trips = trips.set_column(trips.column_names.index(name), name, cells)
            drafts["trips"].rewrite(date, lambda rows: np.ones(rows.num_rows, np.bool_), trips)
        vehicles = drafts["visits"].read()["vehicle"].unique().to_pylist()
        join_spells(drafts, tenant, vehicles, dates[0])

    if tenant.location != "exact":
        _on_frozen_days(home, tenant, change)


def drop_frozen_summaries(home: Home, tenant: Tenant, names: set[tuple[str, str]]) -> None:
    """Of signals that may no longer be stored as they are."""
    signals = {signal for _, signal in names}

    def change(drafts: Drafts, dates: list[dt.date]) -> None:
        for date in dates:
            drafts["tripsummary"].drop(date, lambda rows: among(rows["Signal"], signals))

    _on_frozen_days(home, tenant, change)


def _count_cells(drafts: Drafts, date: dt.date) -> None:
    if drafts["passages"].changed(date):
        drafts["cells"].clear(date)
        drafts["cells"].append(date, cell_rows(drafts["passages"].read(date)))


def _on_frozen_days(
    home: Home, tenant: Tenant, change: Callable[[Drafts, list[dt.date]], None]
) -> None:
    def attempt() -> None:
        drafts = {spec.name: Draft(home.table(tenant, spec).snapshot()) for spec in tables.DERIVED}
        dates = {date for name in drafts if name != "runs" for date in drafts[name].dates}
        thawed = first_thawed(tenant)
        if frozen := sorted(date for date in dates if date < thawed):
            change(drafts, frozen)
            # A table commits before those it was made from, so that a rerun mends a crash.
            for name in sorted(drafts, key=lambda name: (name == "trips", name == "passages")):
                drafts[name].commit_if_changed()

    if tenant.frozen_before:
        retrying(attempt)
