"""Cells as GeoJSON."""

import datetime as dt
from collections.abc import Iterable, Mapping
from typing import Any

import h3
import pyarrow as pa

from odolake_collector.aggregate.draft import Draft
from odolake_collector.aggregate.driving.cells import cell_rows
from odolake_collector.aggregate.tables import PASSAGES
from odolake_collector.home import Home
from odolake_collector.lake.retry import retrying
from odolake_collector.vault import Tenant
from odolake_collector.vault.records import COARSE_RESOLUTION
from odolake_wire.errors import OdolakeError


def cells_between(
    home: Home, tenant: Tenant, resolution: int, first: dt.date, last: dt.date
) -> list[dict[str, Any]]:
    """One row a cell for the whole period. Distinct vehicles cannot be summed over the days of
    `cells`, so this counts them from `passages`."""
    if tenant.location == "none" or (
        tenant.location == "coarse" and resolution > COARSE_RESOLUTION
    ):
        raise OdolakeError(
            f"resolution {resolution} is finer than tenant {tenant.name}'s location policy"
            f" `{tenant.location}` allows; `coarse` has up to {COARSE_RESOLUTION}, `none` has none"
        )

    def read_passages() -> Any:
        passages = Draft(home.table(tenant, PASSAGES).snapshot())
        parts = passages.read_each(
            (date for date in passages.dates if first <= date <= last),
            lambda rows: _at(rows, max(resolution, COARSE_RESOLUTION)),
        )
        return pa.concat_tables([passages.schema.empty_table(), *parts])

    rows = cell_rows(retrying(read_passages))
    return list(_at(rows, resolution).to_pylist())


def feature_collection(rows: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """A polygon for each row's `cell`, with the row as its properties."""
    features = [
        {"type": "Feature", "id": row["cell"], "geometry": _outline(row["cell"]), "properties": row}
        for row in rows
    ]
    return {"type": "FeatureCollection", "features": features}


def _at(rows: Any, resolution: int) -> Any:
    return rows.filter(pa.array(rows["resolution"].to_numpy() == resolution))


def _outline(cell: str) -> dict[str, Any]:
    corners = h3.cell_to_boundary(cell)
    # A cell on longitude 180 keeps to one side of it, or maps would draw it around the globe.
    ring = [
        [round(east + 360 * round((corners[0][1] - east) / 360), 6), round(north, 6)]
        for north, east in corners
    ]
    return {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}
