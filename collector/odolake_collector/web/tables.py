"""/api/v1/TENANT/TABLE: a route for each table, with a filter for each of its label columns."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydantic import Field, create_model

from odolake_collector.aggregate import tables
from odolake_collector.aggregate.driving.geojson import feature_collection
from odolake_collector.lake.catalog import CATALOG
from odolake_collector.lake.specs import TABLES
from odolake_collector.lake.table import DataFile, TableSpec
from odolake_collector.web import paging
from odolake_collector.web.access import Asking, Caller
from odolake_collector.web.cells import cell_days
from odolake_collector.web.lakes import Where, matching, scan
from odolake_collector.web.period import Filters, Period, PeriodFilters
from odolake_collector.web.refusals import bad_filter, forbidden, too_large
from odolake_collector.web.replies import GEOJSON, reply, routes, streamed

MOST_SCANNED_ROWS = 200_000_000
MOST_SCANNED_ROWS_A_DAY = 50_000_000  # every page of a day reads all of that day again
_MOST_FEATURE_ROWS = 100_000
_BEGINNINGS = {"faults": "first_seen", "events": "start_time", "visits": "arrived_at"}
_Whole = Annotated[int, Field(ge=-(2**62), le=2**62)]

router = APIRouter(tags=["tables"])


def _time_column(spec: TableSpec) -> str | None:
    return spec.time_column or _BEGINNINGS.get(spec.name)


def _label_columns(spec: TableSpec) -> dict[str, Any]:
    texts = {field.name: str for field in spec.schema if pa.types.is_string(field.type)}
    if spec is CATALOG:
        del texts["description"]  # it lies beyond a nested column
    return texts | ({"resolution": _Whole} if "resolution" in spec.schema.names else {})


def _filters_of(spec: TableSpec) -> Any:
    fields: dict[str, Any] = {
        name: (list[kind], Field([], description="Only rows with one of these values."))  # type: ignore[valid-type]
        for name, kind in _label_columns(spec).items()
    }
    if tables.vehicle_column(spec):
        fields["device"] = list[str], Field([], description="Device names; for an admin.")
    if spec is tables.FAULTS:
        fields["open"] = bool | None, Field(None, description="Whether it is not yet cleared.")
    formats: Any = Literal["json", "csv"]
    if spec in (tables.CELLS, tables.TRACK):
        formats = Literal["json", "csv", "geojson"]
    fields["format"] = formats | None, Field(None, description="Or by `Accept`; else json.")
    limit = Field(None, ge=1, le=paging.MOST_ROWS, description="Page; `Link` names the next one.")
    fields["limit"], fields["cursor"] = (int | None, limit), (str | None, None)
    base = Filters if spec is CATALOG else PeriodFilters
    return create_model(f"{spec.name.title()}Filters", __base__=base, **fields)


def _answer(spec: TableSpec, caller: Caller, filters: Any, request: Request) -> Response:
    where, zone = _where(spec, caller, filters), caller.tenant.timezone
    period = Period.always(zone)
    if spec is not CATALOG:
        period = Period.asked(filters, zone, whole_days=not _time_column(spec))
    key = _time_column(spec) or spec.schema.names[0]
    cursor = paging.Cursor.parse(filters.cursor, spec, key) if filters.cursor else None
    parts: paging.Parts
    if spec is tables.CELLS:
        days = cell_days(caller, period).items()
        parts = {date: partial(_cells, read, where) for date, read in days}
    else:
        parts = _parts(spec, caller, period, where, getattr(filters, "open", None))
    rows, following = paging.page(spec, key, parts, filters.limit, cursor)
    response = _formatted(spec, caller, rows, filters.format or _accepted(request))
    if following:
        url = request.url.include_query_params(cursor=str(following))
        response.headers["Link"] = f'<{url.path}?{url.query}>; rel="next"'
    return response


def _where(spec: TableSpec, caller: Caller, filters: Any) -> Where:
    caller.require(spec)
    asked = {
        name: set(values) for name in _label_columns(spec) if (values := getattr(filters, name))
    }
    if (column := tables.vehicle_column(spec)) and filters.device:
        if not caller.is_admin:
            raise forbidden(f"`device` is for an admin's token; filter by `{column}`")
        if unknown := set(filters.device) - set(caller.names.values()):
            raise bad_filter("device", f"there is no device {min(unknown)!r}")
        named = {vehicle for vehicle, name in caller.names.items() if name in filters.device}
        asked[column] = named & asked.get(column, named)
    return caller.where(spec, asked)


def _cells(read: Callable[[], Any], where: Where) -> Iterator[Any]:
    yield matching(read(), where)


def _parts(
    spec: TableSpec, caller: Caller, period: Period, where: Where, is_open: bool | None
) -> paging.Parts:
    table, column = caller.lake.table(spec), _time_column(spec)
    days = {
        date: [file for file in files if _overlaps(file, period)]
        for date, files in caller.lake.days(spec, period).items()
    }

    def too_many(counts: list[int]) -> bool:
        return sum(counts) > MOST_SCANNED_ROWS or max(counts, default=0) > MOST_SCANNED_ROWS_A_DAY

    # The log's counts are free, and the files' own statistics are asked only if those fail.
    if too_many([sum(file.rows for file in files) for files in days.values()]):
        counts: list[int] = []
        for files in days.values():
            counts.append(sum(caller.lake.candidates(spec, files, where)))
            if too_many(counts):
                remedy = "name a vehicle or a signal, or shorten it with `from` and `to`"
                raise too_large(f"it would read over {sum(counts):,} rows", remedy)

    def read(files: list[DataFile]) -> Iterator[Any]:
        for rows in (part for f in files for part in scan(table, f, where, spec.schema.names)):
            if column:
                time_us = rows[column].cast(pa.int64()).to_numpy()
                rows = rows.filter(
                    pa.array((time_us >= period.start_us) & (time_us < period.end_us))
                )
            if is_open is not None:
                rows = rows.filter(pc.equal(pc.is_null(rows["cleared_at"]), is_open))
            yield rows

    return {date: partial(read, files) for date, files in days.items()}


def _overlaps(file: DataFile, period: Period) -> bool:
    if file.first_us is None or file.last_us is None:
        return True
    return file.first_us < period.end_us and file.last_us >= period.start_us


def _accepted(request: Request) -> str:
    return "csv" if "text/csv" in request.headers.get("accept", "") else "json"


def _formatted(spec: TableSpec, caller: Caller, rows: Any, format_name: str) -> Response:
    if format_name != "geojson":
        named = caller.named(rows, tables.vehicle_column(spec))
        return streamed(named, spec.name, format_name == "csv")
    if rows.num_rows > _MOST_FEATURE_ROWS:
        what = f"GeoJSON is made of {_MOST_FEATURE_ROWS:,} rows at most"
        raise too_large(what, "narrow it, or page it with `limit`")
    features = routes(rows) if spec is tables.TRACK else feature_collection(rows.to_pylist())
    return reply(features, GEOJSON)


def _add_route(spec: TableSpec) -> None:
    def read_table(caller: Asking, request: Request, filters: Any) -> Response:
        return _answer(spec, caller, filters, request)

    read_table.__annotations__["filters"] = Annotated[_filters_of(spec), Query()]
    kinds = {"application/json": {"schema": {"type": "array", "items": {"type": "object"}}}}
    others = ["text/csv", *([GEOJSON] if spec in (tables.CELLS, tables.TRACK) else [])]
    router.add_api_route(
        f"/{spec.name}",
        read_table,
        name=f"read_{spec.name}",
        description=f"Columns: {', '.join(spec.schema.names)}.",
        responses={200: {"content": kinds | {kind: {} for kind in others}}},
    )


for _spec in TABLES:
    _add_route(_spec)


@router.get("/{table}", include_in_schema=False)
def unknown_table(caller: Asking, table: str) -> Response:
    names = ", ".join(spec.name for spec in TABLES if caller.may_read(spec))
    raise HTTPException(404, f"no such table; this token reads {names}")
