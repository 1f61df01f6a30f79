"""JSON Lines as flat tables: `{"gps": {"lat": 1}}` has a column `gps.lat`."""

from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from odolake_collector.importers.exports.delimited import Skip
from odolake_collector.importers.exports.lines import joined, line_blocks

NOT_AN_OBJECT = "lines that are not a whole JSON object"
_MIN_ROWS, _MAX_ROWS, _MAX_CELLS = 256, 8192, 1 << 21
_BARE_VALUE = r'([^\\]"\s*:\s*)(-?\d[\d.eE+-]*|true|false|NaN|-?Infinity)(\s*[,}])'


def read_jsonl(stream: IO[str], skip: Skip) -> Iterator[Any]:
    rows = _MAX_ROWS // 4
    for lines, _ in line_blocks(stream):
        lines = pc.utf8_trim(lines, " \t,\ufeff\ufffd\x1e")
        lines = lines.filter(pc.invert(pc.match_substring_regex(lines, r"^([\[\]]?$|//|#|```)")))
        objects = lines.filter(pc.and_(pc.starts_with(lines, "{"), pc.ends_with(lines, "}")))
        skip(NOT_AN_OBJECT, len(lines) - len(objects))
        while len(objects):
            tables = _tables(objects[:rows], skip)
            objects = objects[rows:]
            # Lines with different keys make a table that is mostly empty, and far larger.
            width = max([table.num_columns for table in tables], default=0)
            rows = min(max(_MAX_CELLS // (width + 1), _MIN_ROWS), _MAX_ROWS)
            yield from tables


def _tables(lines: Any, skip: Skip) -> list[Any]:
    with suppress(pa.ArrowInvalid):
        return [_parse(lines)]
    # Arrow refuses a key that is a number on one line and text on another.
    lines = pc.replace_substring_regex(lines, r",\s*}$", "}")
    parts = list(_salvage(pc.replace_substring_regex(lines, _BARE_VALUE, r'\1"\2"\3'), skip))
    with suppress(pa.ArrowInvalid, pa.ArrowTypeError):
        return [pa.concat_tables(parts, promote_options="default")]
    return parts


def _salvage(lines: Any, skip: Skip) -> Iterator[Any]:
    """Halves the lines until the broken ones stand alone."""
    try:
        yield _parse(lines)
    except pa.ArrowInvalid:
        if len(lines) == 1:
            skip(NOT_AN_OBJECT, 1)
        else:
            yield from _salvage(lines[: len(lines) // 2], skip)
            yield from _salvage(lines[len(lines) // 2 :], skip)


def _parse(lines: Any) -> Any:
    reading = pyarrow.json.ReadOptions(use_threads=False, block_size=1 << 26)
    table = pyarrow.json.read_json(joined(lines), reading)
    # Arrow turns text that looks like a time into one, and forgets whether it named a zone.
    schema = pa.schema([_with_times_as_text(field) for field in table.schema])
    if schema != table.schema:
        parsing = pyarrow.json.ParseOptions(explicit_schema=schema)
        table = pyarrow.json.read_json(joined(lines), reading, parsing)
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table


def _with_times_as_text(field: Any) -> Any:
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct([_with_times_as_text(inner) for inner in field.type]))
    return field.with_type(pa.string()) if pa.types.is_timestamp(field.type) else field
