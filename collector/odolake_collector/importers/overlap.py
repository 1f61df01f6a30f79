"""Values that another file has brought already, as a file that joins two logs has theirs."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from odolake_collector.lake.retry import raced
from odolake_collector.lake.rewrite import StaleError, overlapping
from odolake_collector.lake.row_group import RowGroup
from odolake_collector.lake.signals import TEXT_COLUMNS
from odolake_collector.lake.table import DataFile, Table
from odolake_dbc.series import Series

Points = NDArray[np.complex128]  # time and value, which sort and compare as one
Name = tuple[str, ...]  # source, message and signal

# Two drives that were given one start agree by chance here and there, and both must stay whole.
# A copy agrees everywhere, but for a speed that was derived across the seam.
_COPY_AGREES = 0.99


def without_copies(
    series: list[Series], table: Table, files: Iterable[DataFile], streams: Collection[str]
) -> list[Series]:
    """Leaves out the values that one of `streams` has in `files`. Raises StaleError."""
    if not series:
        return series
    first_us = min(int(each.time_us.min()) for each in series)
    last_us = max(int(each.time_us.max()) for each in series)
    stored: dict[str, dict[Name, list[Points]]] = defaultdict(lambda: defaultdict(list))
    try:
        for file in overlapping(files, first_us, last_us):
            for (stream, *name), points in _runs(table, file, streams, set(map(_name, series))):
                inside = (points.real >= first_us) & (points.real <= last_us)
                stored[stream][tuple(name)].append(points[inside])
    except OSError as error:
        raise StaleError if raced(error) else error from None
    for theirs in stored.values():
        series = _without(series, theirs)
    return series


def _name(series: Series) -> Name:
    return series.source, series.message, series.signal


def _runs(
    table: Table, file: DataFile, streams: Collection[str], names: set[Name]
) -> Iterable[tuple[Name, Points]]:
    with table.open(file, read_dictionary=TEXT_COLUMNS) as parquet:
        for group in (RowGroup(parquet, index) for index in range(parquet.num_row_groups)):
            if any(stream in streams for stream in group.labels("stream")[1]):
                labels = "stream", "source", "message", "signal"
                for key, time_us, value in group.pieces(
                    labels, lambda key: key[0] in streams and key[1:] in names
                ):
                    yield key, time_us + 1j * value


def _without(series: list[Series], theirs: dict[Name, list[Points]]) -> list[Series]:
    kept, same_time, same = [], 0, 0
    for each in series:
        known = np.sort(np.concatenate(theirs.get(_name(each), [[]])))
        copied = _among(each.time_us + 1j * each.value, known)
        same_time += int(_among(each.time_us, known.real).sum())
        same += int(copied.sum())
        kept.append(each.take(~copied))
    return list(filter(len, kept)) if same >= _COPY_AGREES * same_time else series


def _among(values: NDArray[Any], ordered: NDArray[Any]) -> NDArray[np.bool_]:
    return ordered.searchsorted(values, "right") > ordered.searchsorted(values)
