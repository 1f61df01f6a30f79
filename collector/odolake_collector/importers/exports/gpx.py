"""GPX files. expat and ElementTree's builder call each other in C, with no Python between."""

import math
from collections.abc import Iterator
from itertools import chain, islice, repeat
from operator import attrgetter
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odolake_collector.importers.exports.export import CUT_LINE, open_text
from odolake_collector.importers.exports.numbers import NumberReader, flags, texts
from odolake_collector.importers.exports.stamps import read_stamps
from odolake_collector.importers.exports.tracks import NAMES, Track
from odolake_collector.importers.exports.values import from_columns
from odolake_collector.importers.exports.zones import Localizer
from odolake_wire import names
from odolake_wire.errors import OdolakeError
from odolake_wire.samples import Samples

_BLOCK_CHARACTERS = 1 << 20
_LONGEST_POINT = 16 << 20  # characters; also of any text between two tags
_NESTED = "it is GPX, but a point lies inside another; remove the point that was cut short"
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


class Gpx(Track):
    format = "GPX"

    def _read(self) -> Iterator[Samples]:
        # Waypoints are marked at other times than a track is driven, and would add jumps to it.
        for tag in ("trkpt", "rtept", "wpt"):
            found = False
            for points in filter(None, self._points(tag)):
                samples = self._samples(_columns(points), len(points))
                found = found or bool(len(samples))
                yield samples
            if found:
                return

    def _samples(self, columns: dict[str, Any], count: int) -> Samples:
        blank, numbers = pa.repeat("", count), NumberReader(list, semicolons=False)
        stamps = read_stamps(columns.get("time", blank), _refuse_date)
        values = {name: np.full(count, math.nan) for name in NAMES.values()}
        for tag, (signal, factor) in _GPX_SIGNALS.items():
            if tag in columns:
                read, other = numbers.read(pc.replace_substring(columns[tag], ",", "."), tag)
                self.skip("values that are not a number", np.count_nonzero(other & stamps.valid))
                np.copyto(values[NAMES[signal]], read * factor, where=~np.isnan(read))
        north, east = (np.abs(values[NAMES[s]]) for s in (names.LATITUDE, names.LONGITUDE))
        placed = (north <= 90) & (east <= 180) & ((north > 0) | (east > 0))
        placed &= flags(pc.not_equal(pc.utf8_lower(columns.get("fix", blank)), "none"))
        self.skip("points without a time", np.count_nonzero(~stamps.valid))
        self.skip("points without a valid position", np.count_nonzero(stamps.valid & ~placed))
        time_us = Localizer("UTC").utc_us(stamps)  # which GPX prescribes where no zone is written
        valid = stamps.valid & placed
        return from_columns(time_us[valid], {name: each[valid] for name, each in values.items()})

    def _points(self, wanted: str) -> Iterator[list[Element]]:
        tree = _Tree(wanted)
        with open_text(self.path) as stream:
            text = stream.read(_BLOCK_CHARACTERS).lstrip()
            while text:
                self._advance(stream)
                yield tree.feed(text.replace("\0", ""))
                text = stream.read(_BLOCK_CHARACTERS)
        last, cut = tree.finish()
        self.skip(CUT_LINE, cut)
        yield last


def _refuse_date(example: str) -> bool:
    raise OdolakeError(f"it is GPX, but {example!r} is not a time as 2024-05-01T08:30:00Z is")


def _plain(tag: str) -> str:
    return tag.rpartition(":")[2].lower()


def _columns(points: list[Element]) -> dict[str, Any]:
    """Of each name that is read: a point's attribute, or else its first such element's text."""
    inside = list(islice(chain.from_iterable(map(Element.iter, points)), _LONGEST_POINT // 2))
    tags = pa.array(list(map(attrgetter("tag"), inside))).dictionary_encode()
    text = pa.array(list(map(attrgetter("text"), inside)), pa.string())
    plain, tag = np.array(list(map(_plain, tags.dictionary.to_pylist()))), np.asarray(tags.indices)
    point = (plain == _plain(points[0].tag))[tag].cumsum() - 1
    if point[-1] != len(points) - 1:
        raise OdolakeError(_NESTED)
    columns = {}
    for name in {"time", "fix", *_GPX_SIGNALS}.intersection(plain):
        rows, first = np.flatnonzero((plain == name)[tag])[::-1], np.full(len(points), -1)
        first[point[rows]] = rows
        columns[name] = text.take(pa.array(first, mask=first < 0))
    for key in set().union(*map(attrgetter("attrib"), points)):
        given = pa.array(list(map(Element.get, points, repeat(key))), pa.string())
        columns[key.lower()] = pc.coalesce(given, columns.get(key.lower(), given))
    return {name: texts(column) for name, column in columns.items()}


class _Tree:
    """Keeps no more of a document than its last point and the elements that are still open."""

    def __init__(self, wanted: str) -> None:
        self._wanted, self._builder = wanted, TreeBuilder()
        self._root = self._builder.start("", {})
        self._last: Element | None = None
        self._waited = 0
        # Without namespaces, since many files use a prefix that they never declare.
        self._parser = expat.ParserCreate()
        self._parser.buffer_text = True
        self._parser.StartElementHandler = self._builder.start
        self._parser.EndElementHandler = self._builder.end
        self._parser.CharacterDataHandler = self._builder.data
        self._parser.EntityDeclHandler = self._refuse

    def feed(self, text: str) -> list[Element]:
        """The points that are whole by now, but for one that nothing follows yet."""
        try:
            self._parser.Parse(text)
        except expat.ExpatError as error:
            raise OdolakeError(f"it is GPX, but its XML is broken: {error}") from error
        spellings = [tag for tag in self._parser.intern if _plain(tag) == self._wanted]
        points = list(chain.from_iterable(map(self._root.iter, spellings)))
        last = self._root
        while len(last) and last.tag not in spellings:
            del last[:-1]
            last = last[0]
        if any(inner is not last for tag in spellings for inner in last.iter(tag)):
            raise OdolakeError(_NESTED)
        self._waited = self._waited + len(text) if last is self._last else 0
        if self._waited > _LONGEST_POINT:
            raise OdolakeError(f"it has an element of more than {_LONGEST_POINT:,} characters")
        self._last = last
        return [point for point in points if point is not last]

    def finish(self) -> tuple[list[Element], bool]:
        """The point that was held back if it is whole, and whether the file ends inside it."""
        if self._last is None or _plain(self._last.tag) != self._wanted:
            return [], False
        cut = self._builder.start("", {}) in self._last.iter()
        return [] if cut else [self._last], cut

    def _refuse(self, *declaration: object) -> None:
        raise OdolakeError("it declares XML entities, which GPX has no use for; remove its DOCTYPE")
