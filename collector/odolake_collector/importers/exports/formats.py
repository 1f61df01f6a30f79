"""The kinds of table, and what is particular to each."""

from collections.abc import Iterator
from pathlib import Path
from types import MappingProxyType
from typing import IO, Any

import pyarrow as pa

from odolake_collector.importers.exports import columns
from odolake_collector.importers.exports.app_clocks import CarScannerClock, TorqueClock, VedClock
from odolake_collector.importers.exports.clock import Clock, Surroundings
from odolake_collector.importers.exports.delimited import Skip, read_csv
from odolake_collector.importers.exports.export import ReadOptions
from odolake_collector.importers.exports.header import Header
from odolake_collector.importers.exports.jsonl import read_jsonl
from odolake_collector.importers.exports.table import TableExport


class JsonLines(TableExport):
    format, source, message = "JSON Lines", "jsonl", "JSONL"

    def _tables(self, stream: IO[str], skip: Skip) -> Iterator[Any]:
        for table in read_jsonl(stream, skip):
            lists = [field.name for field in table.schema if pa.types.is_list(field.type)]
            for name in lists:
                self.note(f"left out the list {name!r}")
            yield table.drop_columns(lists)


class Csv(TableExport):
    format, source, message = "CSV", "csv", "CSV"
    signature: tuple[str, ...] = ()  # the columns that tell a format
    clock: tuple[type[Clock], int] | None = None  # and how many of those columns it reads

    def __init__(self, path: Path, options: ReadOptions, header: Header) -> None:
        self._header, self.semicolons = header, header.separator == ";"
        super().__init__(path, options)

    def _tables(self, stream: IO[str], skip: Skip) -> Iterator[Any]:
        return read_csv(stream, self._header, skip)

    def _clock(self, table: Any, around: Surroundings) -> Clock:
        if self.clock is None:
            return super()._clock(table, around)
        kind, count = self.clock
        headers = [columns.find(table.column_names, name) or name for name in self.signature]
        return kind(headers[:count], around)


class Torque(Csv):
    format, source, message = "Torque CSV", "torque", "TORQUE"
    signature, clock = ("GPS Time", "Device Time"), (TorqueClock, 2)
    # The column named for dilution of precision holds Android's accuracy, in metres.
    implied_units = MappingProxyType(
        {"altitude": "m", "bearing": "deg", "horizontaldilutionofprecision": "m"}
    )


class CarScanner(Csv):
    format, source, message = "Car Scanner CSV", "carscanner", "CARSCANNER"
    signature, clock = ("SECONDS", "PID", "VALUE", "UNITS"), (CarScannerClock, 1)

    def _signals(self, table: Any, clock: Clock) -> Any:
        table = super()._signals(table, clock)
        spellings = {"latitude": "Latitude", "longitude": "Longitude", "longtitude": "Longitude"}
        return table.rename_columns([spellings.get(h.lower(), h) for h in table.column_names])


class Ved(Csv):
    format = "Vehicle Energy Dataset CSV"
    signature, clock = ("DayNum", "Timestamp(ms)"), (VedClock, 2)

    def _clock(self, table: Any, around: Surroundings) -> Clock:
        if not self.options.zone:
            self.note("took DayNum to count UTC days; --timezone says otherwise")
        return super()._clock(table, around)


def open_csv(path: Path, options: ReadOptions, header: Header) -> Csv:
    for kind in (Torque, CarScanner, Ved):
        if all(columns.find(header.cells, name) for name in kind.signature):
            return kind(path, options, header)
    return Csv(path, options, header)
