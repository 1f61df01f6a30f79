"""Rows in aligned columns, for people."""

import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from odolake_collector.query.formats import is_number, json_text, plain_values

_WIDEST = 60  # a longer value is shown whole, but does not widen its column


def table_chunks(reader: Any) -> Iterator[bytes]:
    """The first batch sets the widths, so that rows show as they come."""
    names = list(map(_printable, reader.schema.names))
    right = [is_number(kind) for kind in reader.schema.types]
    widths: list[int] = []
    count = 0
    for batch in reader:
        if not batch.num_rows:
            continue
        columns = list(map(_texts, batch.columns))
        if not count:
            widths = _widths(names, columns)
            yield _header(names, widths, right).encode()
        yield _lines(columns, widths, right).encode()
        count += batch.num_rows
    if not count:
        yield _header(names, list(map(_width, names)), right).encode()
    yield f"({count:,} {'row' if count == 1 else 'rows'})\n".encode()


def aligned(names: Sequence[str], rows: Sequence[Sequence[str]], right: Sequence[bool]) -> str:
    """The same layout, for rows that are text already."""
    columns = [[row[index] for row in rows] for index in range(len(names))]
    widths = _widths(names, columns)
    return _header(names, widths, right) + _lines(columns, widths, right)


def _widths(names: Sequence[str], columns: list[list[str]]) -> list[int]:
    return [
        max(_width(name), min(max(map(_width, set(column)), default=0), _WIDEST))
        for name, column in zip(names, columns, strict=True)
    ]


def _header(names: Sequence[str], widths: list[int], right: Sequence[bool]) -> str:
    ruled = [[name, "-" * width] for name, width in zip(names, widths, strict=True)]
    return _lines(ruled, widths, right)


def _lines(columns: list[list[str]], widths: list[int], right: Sequence[bool]) -> str:
    padded = []
    for column, width, to_right in zip(columns, widths, right, strict=True):
        pad = str.rjust if to_right else str.ljust
        padded.append([pad(text, width + len(text) - _width(text)) for text in column])
    return "".join("  ".join(row).rstrip(" ") + "\n" for row in zip(*padded, strict=True))


def _texts(column: Any) -> list[str]:
    values = plain_values(column)
    show: Any = _any_text
    if pa.types.is_floating(column.type):
        show = _float_text
    elif pa.types.is_timestamp(column.type):
        whole = all(value is None or value.endswith((".000000", ".000000Z")) for value in values)
        end = -7 if whole else None
        return ["NULL" if v is None else v.rstrip("Z").replace("T", " ")[:end] for v in values]
    return ["NULL" if value is None else show(value) for value in values]


def _any_text(value: Any) -> str:
    return _printable(value if isinstance(value, str) else json_text(value))


def _float_text(value: float) -> str:
    """Ten digits hold a position to the centimetre, and hide binary fractions' noise."""
    return f"{value:.0f}" if 1e9 <= abs(value) < 1e16 else f"{value:.10g}"


def _printable(text: str) -> str:
    """Control characters would move the cursor or recolour the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    spacing = (c for c in text if not unicodedata.combining(c))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in spacing)
