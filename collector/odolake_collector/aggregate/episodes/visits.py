"""Which places hold which points: H3 finds the few candidates, and geometry decides."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise, repeat

import h3.api.basic_int as h3
import numpy as np
from numpy.typing import NDArray

from odolake_collector import geo
from odolake_collector.aggregate.days import Day
from odolake_collector.aggregate.driving.cells import parents
from odolake_collector.aggregate.episodes.places import Place, Ring
from odolake_collector.aggregate.episodes.spells import Spell, spells_of
from odolake_collector.aggregate.reading.fixes import Fixes
from odolake_collector.aggregate.reading.streams import firsts
from odolake_dbc.series import groups

Rows = NDArray[np.intp]

VISIT = "visit"
_EDGES_KM = np.array([h3.average_hexagon_edge_length(resolution) for resolution in range(10)])
# Two rings of cells around a place's own cover a radius of this many mean edges, even where
# cells are smallest and a point's cell strays from its ancestors.
_COVERED_EDGES = 1.2


class PlaceIndex:
    def __init__(self, places: Sequence[Place]) -> None:
        self.places = places
        circles = np.array([(p.latitude, p.longitude, p.radius_km) for p in places]).reshape(-1, 3)
        self._latitude, self._longitude, self._radius_km = circles.T.copy()
        self._is_polygon = np.array([bool(place.rings) for place in places], np.bool_)
        fitting = (self._radius_km[:, None] <= _EDGES_KM * _COVERED_EDGES).sum(1) - 1
        resolutions = np.maximum(fitting, 0).tolist()
        self._resolutions = sorted(set(resolutions))
        centres = map(h3.latlng_to_cell, *circles.T[:2].tolist(), resolutions)
        disks = list(map(h3.grid_disk, centres, repeat(2)))
        cells = np.fromiter(chain.from_iterable(disks), np.uint64)
        order = cells.argsort()
        self._owners = np.repeat(np.arange(len(places)), list(map(len, disks)))[order]
        starts = firsts(cells[order])
        self._cells, self._starts = cells[order][starts], np.r_[starts, len(cells)]

    def join(self, latitude: geo.Floats, longitude: geo.Floats) -> tuple[Rows, Rows]:
        """Every pair of a point and a place that holds it, as an index into each."""
        found = [(np.empty(0, np.intp), np.empty(0, np.intp))]
        if self._resolutions:
            finest = geo.cells_of(latitude, longitude, self._resolutions[-1])
        for resolution in self._resolutions:
            point, place = self._candidates(parents(finest, resolution))
            centres = self._latitude[place], self._longitude[place]
            away_km = geo.distance_km(latitude[point], longitude[point], *centres)
            near = away_km <= self._radius_km[place]
            found.append((point[near], place[near]))
        point, place = map(np.concatenate, zip(*found, strict=True))
        held, doubtful = ~self._is_polygon[place], np.flatnonzero(self._is_polygon[place])
        order, parts = groups(place[doubtful])
        for pairs in (doubtful[order[part]] for part in parts):
            rings, rows = self.places[place[pairs[0]]].rings, point[pairs]
            held[pairs] = _inside(rings, latitude[rows], longitude[rows])
        return point[held], place[held]

    def _candidates(self, cells: geo.Cells) -> tuple[Rows, Rows]:
        slot = np.minimum(self._cells.searchsorted(cells), len(self._cells) - 1)
        points = np.flatnonzero(self._cells[slot] == cells)
        starts = self._starts[slot[points]]
        counts = self._starts[slot[points] + 1] - starts
        entries = np.repeat(starts - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
        return points.repeat(counts), self._owners[entries]


def visit_spells(index: PlaceIndex, fixes: Fixes, day: Day) -> Iterator[Spell]:
    fixes = fixes.between(day.start_us, day.end_us)
    point, place = index.join(fixes.latitude, fixes.longitude)
    on: dict[str, Rows] = {}
    order, parts = groups(place)
    for pairs in (order[part] for part in parts):
        name = index.places[place[pairs[0]]].name
        on[name] = np.union1d(on.get(name, point[:0]), point[pairs])
    return spells_of(VISIT, "", fixes.time_us, on)


def _inside(rings: Sequence[Ring], y: geo.Floats, x: geo.Floats) -> NDArray[np.bool_]:
    """By the even-odd rule, which makes holes of inner rings. With the points in order of
    latitude, each edge looks only at those beside it."""
    order = y.argsort()
    y, x, inside = y[order], x[order], np.zeros(len(y), np.bool_)
    for ring in rings:
        places = y.searchsorted([corner[1] for corner in ring]).tolist()
        for ((x0, y0), (x1, y1)), ends in zip(pairwise(ring), pairwise(places), strict=True):
            if ends[0] != ends[1]:
                beside = slice(*sorted(ends))
                inside[order[beside]] ^= x[beside] < x0 + (y[beside] - y0) * (x1 - x0) / (y1 - y0)
    return inside
