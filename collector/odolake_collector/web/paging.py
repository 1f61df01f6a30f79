"""Pages of a table, in an order that compaction and new data leave alone.

Rows go by date, then by one key column, then by all others. A cursor holds the place in that
order, never a file or a version: files come and go, and an old version may hold erased rows.
"""

import base64
import datetime as dt
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Self

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from odolake_collector.lake.table import TableSpec
from odolake_collector.web.lakes import joined
from odolake_collector.web.refusals import bad_filter, too_large

MOST_ROWS = 1_000_000

Parts = Mapping[dt.date | None, Callable[[], Iterable[Any]]]  # each date's rows, read on demand
_Whole = Annotated[int, msgspec.Meta(ge=-(2**62), le=2**62)]


class Cursor(msgspec.Struct, frozen=True, array_like=True):
    date: dt.date | None
    key: _Whole | str
    sent: Annotated[int, msgspec.Meta(ge=0, le=10 * MOST_ROWS)]  # of the rows with that very key

    @classmethod
    def parse(cls, text: str, spec: TableSpec, key: str) -> Self:
        try:
            cursor = msgspec.json.decode(base64.urlsafe_b64decode(text + "=="), type=cls)
        except (ValueError, msgspec.DecodeError):
            cursor = None
        if (
            cursor is None
            or isinstance(cursor.key, str) != pa.types.is_string(spec.schema.field(key).type)
            or bool(cursor.date) != bool(spec.partitions)
        ):
            raise bad_filter("cursor", "give it as it came in this table's Link header")
        return cursor

    def __str__(self) -> str:
        return base64.urlsafe_b64encode(msgspec.json.encode(self)).decode().rstrip("=")


def page(
    spec: TableSpec, key: str, parts: Parts, limit: int | None, cursor: Cursor | None
) -> tuple[Any, Cursor | None]:
    """The rows, and the cursor of the next page. Without a limit: all rows, or a refusal."""
    found, room = [], limit or MOST_ROWS
    for date, read in parts.items():
        if cursor and cursor.date and date and date < cursor.date:
            continue
        resumed = cursor if cursor and cursor.date == date else None
        sent = resumed.sent if resumed else 0
        rows = joined(spec, ())
        for part in read():
            if resumed:
                part = part.filter(pc.greater_equal(_keys(part, key), resumed.key))
            rows = pa.concat_tables([rows, part])
            if limit is None and rows.num_rows - sent > room:
                raise too_large(
                    f"it holds over {MOST_ROWS:,} rows", "narrow it, or page it with `limit`"
                )
            rows = _least(rows, key, sent + room + 1)
        rows = _ordered(rows, key)
        keys = _keys(rows, key)
        start = min(sent, _count(keys, resumed.key)) if resumed else 0
        found.append(rows.slice(start, room))
        if rows.num_rows > start + room:
            following = keys[start + room].as_py()
            sent = _count(keys.slice(0, start + room), following)
            return joined(spec, found), Cursor(date, following, sent)
        room -= found[-1].num_rows
    return joined(spec, found), None


def _keys(rows: Any, key: str) -> Any:
    return rows[key].cast(pa.int64()) if pa.types.is_timestamp(rows[key].type) else rows[key]


def _count(keys: Any, key: int | str) -> int:
    return int(pc.sum(pc.equal(keys, key), min_count=0).as_py())


def _least(rows: Any, key: str, count: int) -> Any:
    """At least the `count` first rows, so that a page never holds a whole day in memory."""
    if rows.num_rows <= count:
        return rows
    keys = _keys(rows, key).combine_chunks()
    bound = keys[pc.partition_nth_indices(keys, pivot=count - 1)[count - 1].as_py()]
    return rows.filter(pc.less_equal(keys, bound))


def _ordered(rows: Any, key: str) -> Any:
    others = [f.name for f in rows.schema if f.name != key and not pa.types.is_nested(f.type)]
    return rows.combine_chunks().sort_by([(name, "ascending") for name in (key, *others)])
