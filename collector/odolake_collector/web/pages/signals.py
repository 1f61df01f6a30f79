"""Finding a vehicle's signals, and plotting one."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from fastapi import APIRouter, Query, Response
from pydantic import Field

from odolake_collector.aggregate.reading.reader import Reader
from odolake_collector.aggregate.reading.streams import Stream, Streams
from odolake_collector.lake.catalog import CATALOG
from odolake_collector.lake.signals import SIGNALS
from odolake_collector.lake.table import DataFile, Table
from odolake_collector.web.access import Asking
from odolake_collector.web.lakes import each, row_groups
from odolake_collector.web.pages.latest import newest_day
from odolake_collector.web.period import Filters, Period, PeriodFilters
from odolake_collector.web.refusals import too_large
from odolake_collector.web.replies import reply
from odolake_collector.web.thinning import line, thinned

MOST_ROWS_A_VEHICLE = 2_000_000_000  # of all its signals, most of which are never read
_LARGEST_FILES = 200
_NAMES = ("vehicle", "message", "signal")

router = APIRouter()


class PlotFilters(PeriodFilters):
    message: str
    signal: str
    steps: int = Field(1500, ge=1, le=4000, description="Each keeps four samples at most.")


@router.get("/signals/{vehicle}")
def signals_page(caller: Asking, vehicle: str, _: Annotated[Filters, Query()]) -> Response:
    """Every signal that the tenant knows. `recent` marks those of the vehicle's newest day."""
    caller.require(SIGNALS)
    named, lake, table = caller.vehicle(vehicle), caller.lake, caller.lake.table(SIGNALS)
    day = newest_day(lake, vehicle)
    period = Period.of_days(day, day, caller.tenant.timezone)
    files = [file for files in lake.days(SIGNALS, period).values() for file in files]
    files = sorted(files, key=lambda file: file.rows)[-_LARGEST_FILES:]

    def names(file: DataFile) -> Any:
        return lake.cached(SIGNALS, [file], vehicle, lambda: _names(table, file, vehicle))

    recent = {(r["message"], r["signal"]) for rows in each(names, files) for r in rows.to_pylist()}
    catalog = lake.rows(
        CATALOG, columns=("message", "signal", "unit", "role", "description")
    ).to_pylist()
    known = {key: {"message": key[0], "signal": key[1]} for key in recent}
    known |= {(row["message"], row["signal"]): row for row in catalog}
    order = sorted(known, key=lambda key: (key not in recent, key))
    signals = [known[key] | {"recent": key in recent} for key in order]
    return reply({**named, **period.days, "signals": signals})


@router.get("/plot/{vehicle}")
def plot(caller: Asking, vehicle: str, filters: Annotated[PlotFilters, Query()]) -> Response:
    """A line for each source, thinned so that every step keeps its least and greatest value."""
    caller.require(SIGNALS)
    lake, zone = caller.lake, caller.tenant.timezone
    caller.vehicle(vehicle)
    period = Period.recent(filters, zone, newest_day(lake, vehicle), days=1, whole_days=False)
    days = list(lake.days(SIGNALS, period).values())
    rows = sum(file.rows for files in days for file in files)
    if rows > MOST_ROWS_A_VEHICLE * len(lake.home.vault.devices(caller.tenant.name)):
        raise too_large("it spans too many values", "shorten it with `from` and `to`")
    store, start_us, end_us = lake.table(SIGNALS).store, period.start_us, period.end_us

    def one_day(files: list[DataFile]) -> tuple[int, Streams]:
        wanted = {(filters.message, filters.signal)}
        streams = Reader.of(store, files).streams([vehicle], wanted, start_us, end_us)[vehicle]
        thin = {key: thinned(stream, filters.steps) for key, stream in streams.items()}
        return sum(map(len, streams.values())), thin

    samples, by_source = 0, defaultdict(list)
    for count, streams in each(one_day, days):
        samples += count
        for (source, *_), stream in streams.items():
            by_source[source].append(stream)
    lines = [
        {"source": source} | line(_joined(parts), filters.steps)
        for source, parts in sorted(by_source.items())
    ]
    return reply({**period.days, "samples": samples, "lines": lines})


def _joined(parts: Sequence[Stream]) -> Stream:
    times, values = zip(*((part.time_us, part.value) for part in parts), strict=True)
    return Stream(np.concatenate(times), np.concatenate(values))


def _names(table: Table, file: DataFile, vehicle: str) -> Any:
    found = set()
    with table.open(file, read_dictionary=_NAMES) as parquet:
        for index in row_groups(parquet, {"vehicle": [vehicle]}):
            for batch in parquet.read_row_group(index, _NAMES, use_threads=False).to_batches():
                # Only the rows at which a name changes are turned into text.
                changes = np.arange(batch.num_rows) == 0
                for codes in (column.indices.to_numpy() for column in batch.columns):
                    changes[1:] |= codes[1:] != codes[:-1]
                starts = batch.filter(pa.array(changes))
                texts = (column.dictionary_decode().to_pylist() for column in starts.columns)
                found |= {key[1:] for key in zip(*texts, strict=True) if key[0] == vehicle}
    return pa.Table.from_pylist([{"message": key[0], "signal": key[1]} for key in found])
