"""What all position tracks have, and NMEA captures."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from odolake_collector.importers.exports.export import Export, ReadOptions
from odolake_collector.importers.exports.values import from_columns
from odolake_dbc.logs.files import open_bytes, share_read
from odolake_dbc.nmea import Fix, NmeaReader
from odolake_wire import names
from odolake_wire.errors import OdolakeError
from odolake_wire.samples import Name, Samples

_BLOCK_BYTES, _GLANCE_BYTES = 1 << 18, 1 << 12
NAMES = {signal: Name(names.GNSS_SOURCE, names.GNSS, signal) for signal in names.GNSS_UNITS}


class Track(Export):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        self.units = {name: names.GNSS_UNITS[signal] for signal, name in NAMES.items()}


class Nmea(Track):
    format = "NMEA"

    def _read(self) -> Iterator[Samples]:
        reader = NmeaReader(near_us=self._first_date_us())  # only some sentences carry the date
        for fixes in self._fixes(reader, _BLOCK_BYTES):
            values = {
                name: np.array([fix.values.get(signal, math.nan) for fix in fixes])
                for signal, name in NAMES.items()
            }
            yield from_columns(np.array([fix.utc_us or 0 for fix in fixes], np.int64), values)
        self.skip("sentences with a wrong checksum", reader.bad_checksums)

    def _first_date_us(self) -> int:
        undated = False
        for fixes in self._fixes(NmeaReader(), _GLANCE_BYTES):
            for fix in fixes:
                if fix.utc_us is not None:
                    return fix.utc_us
                undated = True
        if not undated:
            raise OdolakeError("it is NMEA but holds no timed data (no valid fix)")
        if self.options.start_us is None:
            raise OdolakeError(
                "it is NMEA with times of day but no date, which only RMC and ZDA sentences give; "
                "say roughly when it begins with --start, such as --start 2024-05-01T08:30:00Z"
            )
        return self.options.start_us

    def _fixes(self, reader: NmeaReader, block_bytes: int) -> Iterator[list[Fix]]:
        with open_bytes(self.path) as stream:
            while data := stream.read(block_bytes):
                self._progress = share_read(stream)
                yield reader.feed(data)
        yield reader.finish()
