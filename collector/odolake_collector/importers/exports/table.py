"""Files that are a table with a time column: CSV, JSON Lines and the phone apps' exports."""

import copy
import tempfile
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from types import MappingProxyType
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odolake_collector.importers.exports import columns
from odolake_collector.importers.exports.clock import Clock, Surroundings, column_of, examples
from odolake_collector.importers.exports.delimited import Skip
from odolake_collector.importers.exports.export import (
    IMPOSSIBLE_TIME,
    NO_TIME,
    Export,
    ReadOptions,
    open_text,
)
from odolake_collector.importers.exports.numbers import NumberReader, labels
from odolake_collector.importers.exports.time_column import choose_clock
from odolake_collector.importers.exports.values import ValueReader
from odolake_collector.importers.shelf import Shelf
from odolake_dbc.series import groups
from odolake_wire.errors import OdolakeError
from odolake_wire.samples import Name, Samples

MAX_VEHICLES = 10_000


class TableExport(Export):
    source: str
    message: str
    implied_units: Mapping[str, str] = MappingProxyType({})  # by `columns.key`
    semicolons = False

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        self._time_example = ""
        self._first = list(islice(self._unreported(), 1))
        self._numbers = NumberReader(self._survey, self.semicolons)
        file_name = Path(options.name or path).name
        self._around = Surroundings(options, file_name, self._numbers, self._survey)
        self._shelf: Shelf | None = None  # holds the rows, if they are one vehicle's of several
        self._vehicles_known = False
        self._find_vehicles(whole=False)

    @abstractmethod
    def _tables(self, stream: IO[str], skip: Skip) -> Iterator[Any]: ...

    def _clock(self, table: Any, around: Surroundings) -> Clock:
        return choose_clock(table, around)

    def by_vehicle(self) -> Iterator[tuple[str, Export]]:
        """The file is parsed once, however many vehicles it has."""
        column = self.vehicle_column
        if column is None or len(self.vehicles) < 2:
            yield from super().by_vehicle()
            return
        with tempfile.TemporaryFile() as file:
            shelf = Shelf(file)
            for table in self._rows():
                named = pc.dictionary_encode(labels(column_of(table, column)))
                order, parts = groups(np.asarray(named.indices))
                for rows in (order[part] for part in parts):
                    if vehicle := named[rows[0]].as_py():
                        shelf.put(vehicle, table.take(rows))
                    else:
                        self.skip(f"rows with no {column}", len(rows))
            if self.skipped:
                self.note(f"left out of the whole file{self._reasons()}")
            for done, vehicle in enumerate(self.vehicles):
                one = copy.copy(self)
                one.options = replace(self.options, where=(*self.options.where, (column, vehicle)))
                one.vehicles, one.skipped, one.notes = [vehicle], Counter(), list(self.notes)
                one._shelf, one._progress = shelf, done / len(self.vehicles)
                yield vehicle, one

    def _rows(self) -> Iterator[Any]:
        if self._shelf:
            yield from self._shelf.tables(self.vehicles[0])
            return
        with open_text(self.path) as stream:
            for table in self._chosen_rows(self._tables(stream, self.skip)):
                self._advance(stream)
                yield table

    def _read(self) -> Iterator[Samples]:
        place = Name(self.source, self.message, "")
        values = ValueReader(self, self._numbers, place, self.implied_units)
        clock = None
        for table in self._rows():
            if not self._vehicles_known and columns.vehicle_columns(table.column_names):
                self._find_vehicles(whole=True)
                self._expect_one_vehicle()
            clock = clock or self._clock(table, self._around)
            time_us, valid = clock.times(table)
            if not valid.all():
                self.skip(NO_TIME, len(table) - np.count_nonzero(valid))
                cells = examples(table.filter(~valid), clock.headers[0])
                self._time_example = cells[0] if cells else ""
                table, time_us = table.filter(valid), time_us[valid]
            if len(table):
                yield values.samples(self._signals(table, clock), time_us)

    def _signals(self, table: Any, clock: Clock) -> Any:
        headers = table.column_names
        others = {columns.find(headers, header) for header in clock.headers}
        others.update(columns.vehicle_columns(headers))
        return table.select([index for index, h in enumerate(headers) if h not in others])

    def _survey(self) -> Iterator[Any]:
        """Most who look ahead need only the first table, which is parsed once for them all."""
        yield from self._first
        yield from islice(self._unreported(), 1, None)

    def _unreported(self) -> Iterator[Any]:
        with open_text(self.path) as stream:
            yield from self._tables(stream, lambda reason, count: None)

    def _chosen_rows(self, tables: Iterator[Any]) -> Iterator[Any]:
        headers: dict[str, None] = {}
        for table in tables:
            headers.update(dict.fromkeys(table.column_names))
            for header, value in self.options.where:
                table = table.filter(
                    pc.equal(labels(column_of(table, header)), labels(pa.array([value]))[0])
                )
            if len(table):
                yield table
        for header, _ in self.options.where:
            if headers and not columns.find(headers, header):
                listed = columns.listed(list(headers))
                raise OdolakeError(f"it has no column {header!r} for --where, only {listed}")

    def _find_vehicles(self, whole: bool) -> None:
        """Reads past the first rows only if they have such a column, or if told to."""
        seen: dict[str, dict[str, None]] = {}
        for table in self._chosen_rows(self._survey()):
            for header in columns.vehicle_columns(table.column_names):
                values = seen.setdefault(header, {})
                values.update(
                    dict.fromkeys(pc.unique(labels(column_of(table, header))).to_pylist())
                )
                if len(values) > MAX_VEHICLES:
                    raise OdolakeError(
                        f"column {header!r} names more than {MAX_VEHICLES:,} vehicles; "
                        f"choose one with --where {header}=VALUE"
                    )
            if not seen and not whole:
                return
        self._vehicles_known = True
        named = {h: [value for value in seen[h] if value] for h in columns.vehicle_columns(seen)}
        named = {header: values for header, values in named.items() if values}
        # A vehicle that has had two loggers is still one vehicle.
        own = {h: values for h, values in named.items() if columns.names_vehicle(h)} or named
        if own:
            self.vehicle_column = max(own, key=lambda header: len(own[header]) > 1)
            self.vehicles = own[self.vehicle_column]

    def _why_empty(self) -> str:
        why = self._reasons()
        if self.skipped[IMPOSSIBLE_TIME]:
            return f"{why}; if its clock was never set, give the first row's time with --start"
        if self._time_example:
            return (
                f"{why}: {self._time_example[:40]!r} is not a date with a time of day; "
                "if another column is, name it with --time-column"
            )
        if self.options.where and not why:
            return " in the rows that --where keeps"
        return why or "".join(f"; {note}" for note in self.notes[:3])
