"""Position tracks: GPX files and NMEA captures."""

import math
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from xml.parsers import expat

import numpy as np

from odolake_collector.importers.exports.export import CUT_LINE, Export, ReadOptions, open_text
from odolake_collector.importers.exports.values import from_columns
from odolake_dbc.logs.files import open_bytes, share_read
from odolake_dbc.logs.times import microseconds
from odolake_dbc.nmea import Fix, NmeaReader
from odolake_wire import names
from odolake_wire.errors import OdolakeError
from odolake_wire.samples import Name, Samples

_BLOCK_BYTES, _GLANCE_BYTES = 1 << 18, 1 << 12
_LONGEST_TEXT = 1000
_NAMES = {signal: Name(names.GNSS_SOURCE, names.GNSS, signal) for signal in names.GNSS_UNITS}
# GPX 1.0 has speed and course in the point, and 1.1 in extensions. Speeds are metres a second.
_GPX_SIGNALS = {
    "lat": (names.LATITUDE, 1.0),
    "lon": (names.LONGITUDE, 1.0),
    "ele": (names.ALTITUDE, 1.0),
    "speed": (names.SPEED, 3.6),
    "course": (names.HEADING, 1.0),
    "bearing": (names.HEADING, 1.0),
    "sat": (names.SATELLITES, 1.0),
    "hdop": (names.HDOP, 1.0),
}


class Track(Export):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        self.units = {name: names.GNSS_UNITS[signal] for signal, name in _NAMES.items()}


class Nmea(Track):
    format = "NMEA"

    def _read(self) -> Iterator[Samples]:
        reader = NmeaReader(near_us=self._first_date_us())  # only some sentences carry the date
        for fixes in self._fixes(reader, _BLOCK_BYTES):
            values = {
                name: np.array([fix.values.get(signal, math.nan) for fix in fixes])
                for signal, name in _NAMES.items()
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


class Gpx(Track):
    format = "GPX"

    def _read(self) -> Iterator[Samples]:
        # Waypoints are marked at other times than a track is driven, and would add jumps to it.
        for tag in ("trkpt", "rtept", "wpt"):
            found = False
            for points in self._points(tag):
                samples = self._samples(points)
                found = found or bool(len(samples))
                yield samples
            if found:
                return

    def _samples(self, points: list[dict[str, str]]) -> Samples:
        timed, times_us = [], []
        for point in points:
            try:
                moment = datetime.fromisoformat(point.get("time", "").strip().upper())
            except ValueError:
                self.skip("points without a time")
            else:
                timed.append(point)
                times_us.append(microseconds(moment))  # GPX prescribes UTC where no zone is written
        tags = set().union(*timed)
        values = {name: np.full(len(timed), math.nan) for name in _NAMES.values()}
        for tag, (signal, factor) in _GPX_SIGNALS.items():
            if tag in tags:
                read = np.array([self._number(point.get(tag, "")) for point in timed]) * factor
                np.copyto(values[_NAMES[signal]], read, where=~np.isnan(read))
        north, east = (np.abs(values[_NAMES[s]]) for s in (names.LATITUDE, names.LONGITUDE))
        valid = (north <= 90) & (east <= 180) & ((north > 0) | (east > 0))
        if "fix" in tags:
            valid &= [point.get("fix", "").strip().lower() != "none" for point in timed]
        self.skip("points without a valid position", np.count_nonzero(~valid))
        values = {name: column[valid] for name, column in values.items()}
        return from_columns(np.array(times_us, np.int64)[valid], values)

    def _number(self, text: str) -> float:
        try:
            return float(text.replace(",", ".") or "nan")
        except ValueError:
            self.skip("values that are not a number", bool(text.strip()))
            return math.nan

    def _points(self, wanted: str) -> Iterator[list[dict[str, str]]]:
        collector = _PointCollector(wanted)
        with open_text(self.path) as stream:
            text = stream.read(_BLOCK_BYTES).lstrip()
            while text:
                try:
                    collector.feed(text.replace("\0", ""))
                except expat.ExpatError as error:
                    raise OdolakeError(f"it is GPX, but its XML is broken: {error}") from error
                self._advance(stream)
                yield collector.points
                collector.points.clear()
                text = stream.read(_BLOCK_BYTES)
        if collector.point is not None:
            self.skip(CUT_LINE)


@lru_cache
def _plain(tag: str) -> str:
    return tag.rpartition(":")[2].lower()


class _PointCollector:
    """Gathers the attributes and the leaves' text of each whole point, and keeps nothing else."""

    def __init__(self, wanted: str) -> None:
        self.points: list[dict[str, str]] = []
        self.point: dict[str, str] | None = None
        self._wanted = wanted
        self._texts: list[str] = []  # since the last opening tag
        self._parser = expat.ParserCreate()
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.CharacterDataHandler = self._texts.append
        self._parser.EntityDeclHandler = self._refuse

    def feed(self, text: str) -> None:
        self._parser.Parse(text)
        self._texts[:] = ["".join(self._texts)[:_LONGEST_TEXT]]

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._texts.clear()
        if _plain(tag) == self._wanted:
            self.point = {name.lower(): value for name, value in attributes.items()}

    def _end(self, tag: str) -> None:
        if self.point is None:
            return
        if (tag := _plain(tag)) == self._wanted:
            self.points.append(self.point)
            self.point = None
        elif tag not in self.point:
            self.point[tag] = "".join(self._texts)[:_LONGEST_TEXT]

    def _refuse(self, *declaration: object) -> None:
        raise OdolakeError("it declares XML entities, which GPX has no use for; remove its DOCTYPE")
