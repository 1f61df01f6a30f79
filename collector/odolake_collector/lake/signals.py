"""`signals`, the one table that is the truth, and its rows as Arrow."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from odolake_collector.lake.table import DAY_US, TIME, TableSpec
from odolake_dbc.series import Series

TEXT_COLUMNS = ["vehicle", "source", "message", "signal", "stream"]
# For files that must be written quickly: Parquet's writer is most of the cost of ingest.
PARQUET = {
    "use_dictionary": TEXT_COLUMNS,
    "write_statistics": ["vehicle", "signal"],
    "write_batch_size": 1 << 20,
    # The signals of a message repeat its times, and within one large page zstd finds that.
    "data_page_size": 4 << 20,
    "max_rows_per_page": 1 << 20,
    "compression": "zstd",
    "compression_level": {"time": 1, "value": -5},
    "store_schema": False,  # so that readers see plain strings, not our dictionaries
}
_TIME_STEPS = {"column_encoding": {"time": "DELTA_BINARY_PACKED"}}
_DENSE_VALUES = 6  # for each time
# For files that stay.
COMPACT_PARQUET = {
    "write_statistics": ["vehicle", "message", "signal"],
    **_TIME_STEPS,
    "compression": "zstd",
    "compression_level": 3,
}

_COLUMNS = [(name, pa.string()) for name in ("vehicle", "source", "message", "signal")]
_COLUMNS += [("time", TIME), ("value", pa.float64()), ("stream", pa.string())]
SIGNALS = TableSpec(
    "signals",
    pa.schema([*(pa.field(*column, nullable=False) for column in _COLUMNS), ("date", pa.date32())]),
    time_column="time",
    parquet=PARQUET,
)


def quickest_encoding(series: Sequence[Series]) -> dict[str, Any]:
    """Options on top of PARQUET. zstd is quick over repeats of a time, and slow over the first."""
    times = {id(each.time_us): len(each) for each in series}
    return _TIME_STEPS if sum(map(len, series)) < _DENSE_VALUES * sum(times.values()) else {}


def to_arrow(series: Sequence[Series], labels: Mapping[str, Sequence[str]] | None = None) -> Any:
    """One row a value. Each of `labels` is a further column, with its text for each origin."""
    counts = [len(each) for each in series]
    columns = {
        "time": pa.array(_joined([each.time_us for each in series], np.int64), TIME),
        "value": pa.array(_joined([each.value for each in series], np.float64)),
    }
    for name in ("source", "message", "signal"):
        codes, texts = _coded([getattr(each, name) for each in series])
        columns[name] = _dictionary(_runs(codes, counts), texts)
    for name, by_origin in (labels or {}).items():
        codes, texts = _coded(by_origin)
        if len(texts) == 1:
            columns[name] = _dictionary(np.zeros(sum(counts), codes.dtype), texts)
            continue
        # The signals of a message share one array of origins, so each is looked up once.
        origins = {id(each.origin): each.origin for each in series}
        looked_up = {key: codes.take(origin) for key, origin in origins.items()}
        parts = [looked_up[id(each.origin)] for each in series]
        columns[name] = _dictionary(_joined(parts, codes.dtype), texts)
    names = [name for name in SIGNALS.schema.names if name in columns]
    schema = pa.schema(pa.field(name, columns[name].type, nullable=False) for name in names)
    return pa.Table.from_arrays([columns[name] for name in names], schema=schema)


def by_day(series: Sequence[Series]) -> Iterator[tuple[int, list[Series]]]:
    """The values of each UTC day, with that day's first microsecond."""
    times = {id(each.time_us): each.time_us for each in series if len(each)}
    spans = {key: (int(t.min()) // DAY_US, int(t.max()) // DAY_US) for key, t in times.items()}
    days: dict[int, list[Series]] = {}
    for each in filter(len, series):
        first, last = spans[id(each.time_us)]
        if first == last:
            days.setdefault(first, []).append(each)
            continue
        day_of = each.time_us // DAY_US
        for day in np.unique(day_of).tolist():
            days.setdefault(day, []).append(each.take(day_of == day))
    for day in sorted(days):
        yield day * DAY_US, days[day]


def _joined(parts: list[NDArray[Any]], dtype: Any) -> NDArray[Any]:
    return np.concatenate(parts) if parts else np.empty(0, dtype)


def _runs(codes: NDArray[Any], counts: list[int]) -> NDArray[Any]:
    """As `codes.repeat(counts)`, which holds the GIL and copies one number at a time."""
    rows, start = np.empty(sum(counts), codes.dtype), 0
    for code, run in groupby(zip(codes.tolist(), counts, strict=True), itemgetter(0)):
        rows[start : (start := start + sum(count for _, count in run))] = code
    return rows


def _coded(texts: Sequence[str]) -> tuple[NDArray[Any], list[str]]:
    code_of = {text: code for code, text in enumerate(dict.fromkeys(texts))}
    return np.array([code_of[text] for text in texts], np.int32), list(code_of)


def _dictionary(codes: NDArray[Any], texts: list[str]) -> Any:
    return pa.DictionaryArray.from_arrays(codes, pa.array(texts, pa.string()), safe=False)
