"""Finds the header of a CSV file, below whatever title or notes, and the separator with it."""

import csv
import re
from dataclasses import dataclass

from odolake_collector.importers.exports import columns
from odolake_collector.importers.exports.stamps import is_stamp, is_time_of_day
from odolake_collector.importers.exports.units import known_unit, split_unit
from odolake_dbc.units import tidy

MAX_TITLE_LINES = 200
_ROWS_CHECKED = 20
_VALUE = re.compile(r"[-+\u2212]?[.,]?\d[\d\s.,:/+\-eEtTzZ]*")


@dataclass(frozen=True)
class Header:
    separator: str
    line: int  # counted from 0
    cells: list[str]


def cells_of(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # a cell too long to be a name or a value
        return []
    return [tidy(cell) for cell in cells]


def is_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell)) or is_stamp(cell) or is_time_of_day(cell)


def is_header(cells: list[str]) -> bool:
    """A few names may be numbers, as where battery cells are counted."""
    named = [cell for cell in cells if cell]
    values = [cell for cell in named if is_value(cell)]
    return len(named) - len(values) > 1 and all(v.isdigit() and len(v) < 4 for v in values)


def find_header(lines: list[str], time_column: str | None) -> Header | None:
    """The row of names that has rows of its own width under it, for choice one naming a time."""
    best: tuple[tuple[bool, bool, int, int], Header] | None = None
    for separator in ",;\t|":
        lines_read = enumerate(lines[: MAX_TITLE_LINES + _ROWS_CHECKED])
        rows = [(n, cells_of(line, separator)) for n, line in lines_read if separator in line]
        rows = [(number, cells) for number, cells in rows if any(cells)]
        times_seen: list[str] = []
        for index, (number, cells) in enumerate(rows):
            if not is_header(cells):
                continue
            cells[0] = cells[0].lstrip("#% ")
            below = [row for _, row in rows[index + 1 : index + 1 + _ROWS_CHECKED]]
            width = len([cell for cell in cells if cell])
            fitting = [r for r in below if len(r) >= width and not any(r[len(cells) + 1 :])]
            filled = any(is_value(cell) for row in fitting for cell in row)
            named = columns.find(cells, time_column) if time_column else None
            times = [named] if named else columns.time_columns(cells)[:1]
            if times and times[0] in times_seen:
                continue  # a repeat, which may be wider than the first and must not outrank it
            times_seen += times if filled else []
            timed = bool(times)
            rank = (timed and (filled or not below), filled, width if timed else 0, -number)
            if (timed or filled) and (best is None or rank > best[0]):
                best = (rank, Header(separator, number, cells))
    return best[1] if best else None


def with_units(names: list[str], row: list[str]) -> list[str] | None:
    """The names with their units, if the row under them is a row of units."""
    units = [re.sub(r"^[(\[](.*)[)\]]$", r"\1", cell) for cell in row]
    pairs = list(zip(names, units + [""] * len(names), strict=False))
    if any(map(is_value, units)) or not any(known_unit(unit, name) for name, unit in pairs):
        return None
    return [
        f"{name} [{unit}]" if unit.strip("-") and not split_unit(name)[1].stored else name
        for name, unit in pairs
    ]
