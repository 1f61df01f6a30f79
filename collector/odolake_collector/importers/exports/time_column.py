"""Which column of a plain table holds the time."""

import re
from collections.abc import Callable
from typing import Any

from odolake_collector.importers.exports import columns, stamps
from odolake_collector.importers.exports.clock import Clock, Surroundings, examples
from odolake_collector.importers.exports.units import split_unit
from odolake_wire.errors import OdolakeError

_IMPLIED_UNITS = {"seconds": "s", "secs": "s", "sec": "s", "millis": "ms"}


def choose_clock(table: Any, around: Surroundings) -> Clock:
    headers = table.column_names
    places = {header: index for index, header in reversed(list(enumerate(headers)))}

    def holds(header: str, kind: Callable[[str], bool]) -> bool:
        return any(map(kind, examples(table.select([places[header]]).slice(0, 1000), header)))

    if asked := around.options.time_column:
        found = columns.find(headers, asked)
        if found is None:
            raise OdolakeError(
                f"it has no column {asked!r} for --time-column, only {columns.listed(headers)}"
            )
        candidates = [found]
    else:
        candidates = columns.time_columns(headers)
        dated = [h for h in headers if not candidates and holds(h, stamps.is_stamp)]
        if not candidates and len(dated) != 1:
            raise OdolakeError(
                f"it is a table with {'several' if dated else 'no'} time columns that can be "
                f"recognised among {columns.listed(dated or headers)}; name one with --time-column"
            )
        candidates = candidates or dated
    # A time that dates itself is better than one that needs an option.
    header = next((h for h in candidates if holds(h, _is_absolute)), candidates[0])
    if not holds(header, _is_absolute):
        date = next((h for h in headers if holds(h, _is_date)), None)
        of_day = [h for h in candidates + headers if holds(h, _is_clock)]
        if date and of_day and (not asked or header in (date, of_day[0])):
            return Clock([date, of_day[0]], around)
    unit = split_unit(asked or "")[1].stored or split_unit(header)[1].stored
    return Clock([header], around, unit or _IMPLIED_UNITS.get(columns.key(header), ""))


def _is_absolute(cell: str) -> bool:
    return stamps.is_stamp(cell) or bool(re.fullmatch(r"[1-3]\d{9}(\d{3})*([.,]\d*)?", cell))


def _is_date(cell: str) -> bool:
    return stamps.is_stamp(f"{cell} 00:00:00")


def _is_clock(cell: str) -> bool:
    return ":" in cell and stamps.is_stamp(f"2000-01-01 {cell}")
