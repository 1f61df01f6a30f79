"""Faults across the fleet."""

from typing import Annotated, Literal

import pyarrow as pa
import pyarrow.compute as pc
from fastapi import APIRouter, Query, Response
from pydantic import Field

from odolake_collector.aggregate.tables import FAULTS
from odolake_collector.web.access import Asking
from odolake_collector.web.period import Filters
from odolake_collector.web.replies import reply

_MOST_SHOWN = 2000
_MOST_CODES = 10

router = APIRouter()


class FaultFilters(Filters):
    state: Literal["all", "open", "cleared"] = "all"
    q: str = Field("", max_length=200, description="Part of a code, description or vehicle.")


@router.get("/faults")
def faults_page(caller: Asking, filters: Annotated[FaultFilters, Query()]) -> Response:
    """The open ones first, then the newest. `total` counts those that are not shown too."""
    rows = caller.named(caller.lake.rows(FAULTS, where=caller.where(FAULTS)))
    rows = rows.append_column("open", pc.is_null(rows["cleared_at"]))
    if filters.state != "all":
        rows = rows.filter(pc.equal(rows["open"], filters.state == "open"))
    if filters.q:
        names = {"code", "description", "vehicle", "device"} & set(rows.column_names)
        text = pc.binary_join_element_wise(*rows.select(list(names)), "\n", null_handling="skip")
        rows = rows.filter(pc.match_substring(pc.utf8_lower(text), filters.q.lower()))
    codes = rows.group_by("code").aggregate([("vehicle", "count_distinct"), ("description", "max")])
    codes = pa.table(
        {
            "code": codes["code"],
            "description": codes["description_max"],
            "vehicles": codes["vehicle_count_distinct"],
        }
    ).sort_by([("vehicles", "descending"), ("code", "ascending")])
    order = pc.sort_indices(rows, [("open", "descending"), ("first_seen", "descending")])
    return reply(
        {
            "total": rows.num_rows,
            "open": pc.sum(rows["open"], min_count=0).as_py(),
            "vehicles": pc.count_distinct(rows["vehicle"]).as_py(),
            "codes": codes.slice(0, _MOST_CODES),
            "faults": rows.take(order[:_MOST_SHOWN]),
        }
    )
