"""Position tracks: GPX files and NMEA captures."""

import math
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from xml.parsers import expat

from odolake_collector.importers.exports.export import CUT_LINE, Export, ReadOptions, open_text
from odolake_dbc.logs.files import open_bytes, share_read
from odolake_dbc.logs.times import microseconds
from odolake_dbc.nmea import Fix, NmeaReader
from odolake_wire import names
from odolake_wire.errors import OdolakeError
from odolake_wire.samples import Name, Sample, Samples

_BLOCK_BYTES = 1 << 18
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


def _fix(time_us: int, values: Mapping[str, float]) -> list[Sample]:
    return [Sample(time_us, _NAMES[signal], value) for signal, value in values.items()]


class Nmea(Track):
    format = "NMEA"

    def _read(self) -> Iterator[Samples]:
        reader = NmeaReader(near_us=self._first_date_us())  # only some sentences carry the date
        for fixes in self._fixes(reader):
            yield Samples.of(s for fix in fixes for s in _fix(fix.utc_us or 0, fix.values))
        self.skip("sentences with a wrong checksum", reader.bad_checksums)

    def _first_date_us(self) -> int:
        undated = False
        for fixes in self._fixes(NmeaReader()):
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

    def _fixes(self, reader: NmeaReader) -> Iterator[list[Fix]]:
        with open_bytes(self.path) as stream:
            while data := stream.read(_BLOCK_BYTES):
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
                samples = Samples.of(sample for point in points for sample in self._samples(point))
                found = found or bool(len(samples))
                yield samples
            if found:
                return

    def _samples(self, point: dict[str, str]) -> list[Sample]:
        try:
            moment = datetime.fromisoformat(point.get("time", "").strip().upper())
        except ValueError:
            self.skip("points without a time")
            return []
        values = {}
        for tag in (tag for tag in _GPX_SIGNALS if point.get(tag, "").strip()):
            signal, factor = _GPX_SIGNALS[tag]
            try:
                values[signal] = float(point[tag].replace(",", ".")) * factor
            except ValueError:
                self.skip("values that are not a number")
        values = {signal: value for signal, value in values.items() if math.isfinite(value)}
        latitude, longitude = values.get(names.LATITUDE, 999), values.get(names.LONGITUDE, 999)
        void = point.get("fix", "").strip().lower() == "none" or latitude == longitude == 0
        if void or abs(latitude) > 90 or abs(longitude) > 180:
            self.skip("points without a valid position")
            return []
        return _fix(microseconds(moment), values)  # GPX prescribes UTC where no zone is written

    def _points(self, wanted: str) -> Iterator[list[dict[str, str]]]:
        collector = _PointCollector(wanted)
        with open_text(self.path) as stream:
            text = stream.read(_BLOCK_BYTES).lstrip()
            while text:
                try:
                    collector.parser.Parse(text.replace("\0", ""))
                except expat.ExpatError as error:
                    raise OdolakeError(f"it is GPX, but its XML is broken: {error}") from error
                self._advance(stream)
                yield collector.points
                collector.points.clear()
                text = stream.read(_BLOCK_BYTES)
        if collector.point is not None:
            self.skip(CUT_LINE)


class _PointCollector:
    """Gathers the attributes and the leaves' text of each whole point, and keeps nothing else."""

    def __init__(self, wanted: str) -> None:
        self.points: list[dict[str, str]] = []
        self.point: dict[str, str] | None = None
        self._wanted, self._text = wanted, ""
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self.parser.CharacterDataHandler = self._characters
        self.parser.EntityDeclHandler = self._refuse

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._text = ""
        if tag.rpartition(":")[2].lower() == self._wanted:
            self.point = {name.lower(): value for name, value in attributes.items()}

    def _characters(self, text: str) -> None:
        self._text = (self._text + text)[:1000]

    def _end(self, tag: str) -> None:
        tag = tag.rpartition(":")[2].lower()
        if self.point is not None and tag == self._wanted:
            self.points.append(self.point)
            self.point = None
        elif self.point is not None:
            self.point.setdefault(tag, self._text)

    def _refuse(self, *declaration: object) -> None:
        raise OdolakeError("it declares XML entities, which GPX has no use for; remove its DOCTYPE")
