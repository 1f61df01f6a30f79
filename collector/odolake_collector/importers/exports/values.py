"""The value columns of a table as named samples in metric units."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from odolake_collector.importers.exports import columns
from odolake_collector.importers.exports.clock import column_of
from odolake_collector.importers.exports.export import Export
from odolake_collector.importers.exports.numbers import NumberReader, flags, texts
from odolake_collector.importers.exports.units import known_unit, split_unit, stated_unit
from odolake_dbc.series import groups
from odolake_dbc.units import Unit, tidy
from odolake_wire.samples import Name, Samples

NOT_A_NUMBER = "cells that are not a number"
_COORDINATE = re.compile(r"(?i)(.*[\W_]|gps)?(lat|latitude|lon|lng|long|longt?itude)( n/s| e/w)?")
_HEMISPHERE = re.compile(r"(lat|lon)[a-z]*(dir|direction|hem|hemisphere|ns|ew)|ns|ew")
_WITH_UNIT = re.compile(r"[-+\u2212]?[\d.,\s]*\d\s*(\D.{0,15})")
_JOINT = "\x1f"


def from_columns(time_us: NDArray[np.int64], values: Mapping[Name, NDArray[np.float64]]) -> Samples:
    """A sample for each finite value, signal by signal."""
    finite = {name: np.isfinite(column) for name, column in values.items()}
    rows = {name: slice(None) if f.all() else f for name, f in finite.items() if f.any()}
    if not rows:
        return Samples.of()
    times_us = [time_us[found] for found in rows.values()]
    return Samples(
        names=tuple(rows),
        time_us=np.concatenate(times_us),
        name=np.concatenate([np.full(len(t), n, np.int32) for n, t in enumerate(times_us)]),
        value=np.concatenate([values[name][found] for name, found in rows.items()]),
    )


class ValueReader:
    """Reads one file's tables in order, and reports units and omissions to its export."""

    def __init__(
        self, export: Export, numbers: NumberReader, place: Name, implied: Mapping[str, str]
    ) -> None:
        self._export, self._numbers, self._place, self._implied = export, numbers, place, implied
        self._names = columns.SignalNames()
        self._suffixes: dict[str, str] = {}
        self._previous_us: NDArray[np.int64] = np.empty(0, np.int64)

    def samples(self, table: Any, time_us: NDArray[np.int64]) -> Samples:
        layout = columns.long_layout(table.column_names)
        return self._long(table, time_us, *layout) if layout else self._wide(table, time_us)

    def _wide(self, table: Any, time_us: NDArray[np.int64]) -> Samples:
        # In the order of their names, so that moving a column does not rename it.
        pairs = sorted(zip(table.column_names, table.columns, strict=True), key=lambda p: p[0])
        described = [self._describe(header, column) for header, column in pairs]
        values = {}
        for (header, column), (name, unit), signal in zip(
            pairs, described, self._names.of_columns(described), strict=True
        ):
            if column.null_count == len(column):
                continue
            suffix, compass = self._suffixes.get(header, ""), bool(_COORDINATE.fullmatch(name))
            read, other = self._numbers.read(column, header, suffix, compass)
            if other.any() and _is_text(column, read, other):
                self._export.note(f"left out the text column {header!r}")
                continue
            self._export.skip(NOT_A_NUMBER, other.sum())
            if compass:
                read = np.where(_south_or_west(table, name), -np.abs(read), read)
            values[self._name(signal, unit)] = unit.convert(read)
        return from_columns(time_us, values)

    def _describe(self, header: str, column: Any) -> tuple[str, Unit]:
        name, unit = split_unit(header)
        coordinate = _COORDINATE.fullmatch(name)
        if header not in self._suffixes and column.null_count < len(column) and not coordinate:
            match = _WITH_UNIT.fullmatch(tidy(str(column.drop_null()[0].as_py())))
            unit_in_cell = known_unit(match[1], name) if match else None
            self._suffixes[header] = (
                match[1] if match and unit_in_cell and unit_in_cell.stored else ""
            )
        if suffix := self._suffixes.get(header):
            return name, stated_unit(suffix, name)
        if not unit.stored:
            unit = Unit("deg" if coordinate else self._implied.get(columns.key(name), ""))
        return name, unit

    def _long(self, table: Any, time_us: NDArray[np.int64], label: str, value: str) -> Samples:
        headers = table.column_names
        units = columns.find(headers, "unit", "units")
        # The same signal may come from two buses or two messages.
        scopes = [h for word in ("source", "bus", "message") if (h := columns.find(headers, word))]
        parts = [column_of(table, header or "") for header in (units, *scopes, label)]
        kinds = pc.dictionary_encode(pc.binary_join_element_wise(*parts, _JOINT))
        read, other = self._numbers.read(table.column(headers.index(value)), value)
        self._export.skip(NOT_A_NUMBER, other.sum())
        kind = np.asarray(kinds.indices)
        order, runs = groups(kind)
        found = []
        for text, run in zip(kinds.dictionary.to_pylist(), runs, strict=True):
            rows = order[run]
            spelling, *scope, signal = map(tidy, text.split(_JOINT))
            if not signal or columns.vehicle_columns([signal]):
                continue
            signal, unit = (
                (signal, stated_unit(spelling, signal)) if spelling else split_unit(signal)
            )
            unit = unit if unit.stored else split_unit(value)[1]
            name = self._name(self._names.of(".".join(filter(None, [*scope, signal])), unit), unit)
            found.append(from_columns(time_us[rows], {name: unit.convert(read[rows])}))
        rest = [i for i, h in enumerate(headers) if h not in (label, value, units, *scopes)]
        return Samples.concat([*found, self._beside(table.select(rest), time_us)])

    def _beside(self, table: Any, time_us: NDArray[np.int64]) -> Samples:
        """Columns that are repeated beside each value, as Car Scanner's position is."""
        times_us, firsts, instant = np.unique(time_us, return_index=True, return_inverse=True)
        kept = []
        for index, header in enumerate(table.column_names):
            text = texts(table.column(index))
            if _COORDINATE.fullmatch(header) or text.equals(text.take(firsts[instant])):
                kept.append(index)
            else:
                self._export.note(f"left out the column {header!r}, which differs for each value")
        new = ~np.isin(times_us, self._previous_us)
        self._previous_us = times_us
        return self._wide(table.select(kept).take(firsts[new]), times_us[new])

    def _name(self, signal: str, unit: Unit) -> Name:
        name = self._place._replace(signal=signal)
        self._export.units[name] = unit.stored
        if unit.us_gallons:
            self._export.note("took gallons to be US gallons")
        return name


def _south_or_west(table: Any, coordinate: str) -> NDArray[np.bool_]:
    """Loggers that copy NMEA's fields keep the hemisphere in a column of its own."""
    letter = "S" if "lat" in coordinate.lower() else "W"
    negative = np.zeros(len(table), np.bool_)
    for header in table.column_names:
        if _HEMISPHERE.fullmatch(columns.key(header)):
            negative |= flags(pc.equal(pc.utf8_upper(column_of(table, header)), letter))
    return negative


def _is_text(column: Any, read: NDArray[np.float64], other: NDArray[np.bool_]) -> bool:
    """Words that now and then look like a number, as hexadecimal ids and addresses do.

    A gear column that mostly says `P` is still one of numbers, by its distinct values.
    """
    numeric = np.isfinite(read)
    words = len(pc.unique(texts(column).filter(pa.array(other))))
    return bool(other.sum() > numeric.sum() and words > len(np.unique(read[numeric])))
