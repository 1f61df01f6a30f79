"""Positions as arrays: H3 cells, distances, and pairing a latitude with its longitude."""

from itertools import repeat
from typing import Any

import h3.api.basic_int as h3
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Cells = NDArray[np.uint64]

EARTH_RADIUS_KM = 6371.0088
PAIRED_WITHIN_US = 1_000_000  # a latitude and a longitude further apart are not one fix
_STRETCH = 32  # points; a cell's inner circle costs about as much as indexing these


def plausible(latitude: Floats, longitude: Floats) -> NDArray[np.bool_]:
    """On the globe, and not the (0, 0) that receivers report before they have a fix."""
    north, east = np.abs(latitude), np.abs(longitude)
    return (north < 90) & (east <= 180) & ((north > 1e-4) | (east > 1e-4))


def cells_of(latitude: Floats, longitude: Floats, resolution: int) -> Cells:
    """H3 takes a call for each point. So only points that moved are indexed, and where a track
    lingers in a cell, only those that are not well inside it."""
    moved = np.ones(len(latitude), np.bool_)
    moved[1:] = (latitude[1:] != latitude[:-1]) | (longitude[1:] != longitude[:-1])
    latitude, longitude = latitude[moved], longitude[moved]
    cells = _of_lingering(latitude, longitude, resolution)
    rest = cells == 0
    cells[rest] = _indexed(latitude[rest], longitude[rest], resolution)
    return cells.repeat(np.diff(np.flatnonzero(moved), append=len(moved)))


def _indexed(latitude: Floats, longitude: Floats, resolution: int) -> Cells:
    points = latitude.tolist(), longitude.tolist()
    return np.fromiter(map(h3.latlng_to_cell, *points, repeat(resolution)), np.uint64)


def _of_lingering(latitude: Floats, longitude: Floats, resolution: int) -> Cells:
    """The cell of each point in the inner circle of one that both ends of its stretch are in."""
    cells = np.zeros(len(latitude), np.uint64)
    if len(cells) < _STRETCH**2:
        return cells
    ends = _indexed(latitude[::_STRETCH], longitude[::_STRETCH], resolution)
    stretches = np.flatnonzero(ends[1:] == ends[:-1])
    distinct, which = np.unique(ends[stretches], return_inverse=True)
    circles = np.array(list(map(_inner_circle, distinct.tolist()))).reshape(-1, 3)
    *centre, radius_km = circles[which].T[:, :, None]
    rows = stretches[:, None] * _STRETCH + np.arange(_STRETCH)
    inside = distance_km(latitude[rows], longitude[rows], *centre) < radius_km
    cells[rows] = np.where(inside, ends[stretches, None], 0)
    return cells


def _inner_circle(cell: int) -> tuple[float, float, float]:
    """Its centre and radius in km. No side is nearer than if both its ends were as near as the
    nearest corner, and it were as long as the longest."""
    centre, corners = h3.cell_to_latlng(cell), h3.cell_to_boundary(cell)
    nearest_km = min(map(h3.great_circle_distance, corners, repeat(centre)))
    longest_km = max(map(h3.great_circle_distance, corners, corners[1:] + corners[:1]))
    return *centre, 0.99 * max(nearest_km**2 - longest_km**2 / 4, 0) ** 0.5


def centres_of(cells: Cells) -> tuple[Floats, Floats]:
    distinct, which = np.unique(cells, return_inverse=True)
    centres = np.array(list(map(h3.cell_to_latlng, distinct.tolist())), np.float64).reshape(-1, 2)
    return centres[which, 0], centres[which, 1]


def distance_km(from_lat: Any, from_lon: Any, to_lat: Any, to_lon: Any) -> Floats:
    """Along the great circle."""
    a, b = np.radians(from_lat), np.radians(to_lat)
    across = np.cos(a) * np.cos(b) * np.sin(np.radians(to_lon - from_lon) / 2) ** 2
    half_chord = np.sqrt(np.minimum(np.sin((b - a) / 2) ** 2 + across, 1))
    return np.asarray(2 * EARTH_RADIUS_KM * np.arcsin(half_chord))


def nearest(
    times: NDArray[np.int64], among: NDArray[np.int64], within: int
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """For each time, the nearest in the sorted `among`, and whether that is near enough."""
    if not len(among):
        return np.zeros(len(times), np.intp), np.zeros(len(times), np.bool_)
    after = np.minimum(among.searchsorted(times), len(among) - 1)
    before = np.maximum(after - 1, 0)
    index = np.where(np.abs(among[before] - times) < np.abs(among[after] - times), before, after)
    return index, np.abs(among[index] - times) <= within
