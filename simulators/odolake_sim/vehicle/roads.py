"""An invented town: a bent grid of streets, two avenues that cross, and a ring road."""

import heapq
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Junction = tuple[int, int]  # column and row, from the centre

CENTRE = (0, 0)
CENTRE_DEG = (52.09, 5.12)
REACH = 4  # junctions from the centre to the ring road
_BLOCK_M = 520
_M_PER_DEG = 111_195.08  # on the sphere of the Earth's mean radius


@dataclass(frozen=True, eq=False)
class Route:
    """Points a metre or less apart, along the road."""

    along_m: Floats
    east_m: Floats
    north_m: Floats
    limit_kmh: Floats
    junctions: NDArray[np.intp]  # the point at each junction on the way


def limit_kmh(one: Junction, other: Junction) -> float:
    """Of the road between two neighbours."""
    line = one[0] if one[0] == other[0] else one[1]
    return {0: 60.0, 2: 50.0, REACH: 80.0}.get(abs(line), 30.0)


def quickest(start: Junction, goal: Junction) -> list[Junction]:
    """Everyone prefers the same fast roads, and so shares them."""
    queue, seen = [(0.0, [start])], set()
    while True:
        cost, way = heapq.heappop(queue)
        column, row = here = way[-1]
        if here == goal:
            return way
        if here in seen:
            continue
        seen.add(here)
        for there in (column + 1, row), (column - 1, row), (column, row + 1), (column, row - 1):
            if max(map(abs, there)) <= REACH:
                metres = float(np.hypot(*(_place_m(there) - _place_m(here))))
                heapq.heappush(queue, (cost + metres / limit_kmh(here, there), [*way, there]))


def route(start: Junction, goal: Junction) -> Route:
    way = quickest(start, goal)
    corners = np.array([_place_m(junction) for junction in way])
    at_m = _along_m(corners[:, 0], corners[:, 1])
    steps_m = np.linspace(0, at_m[-1], int(at_m[-1]) + 2)
    east, north = (_rounded(np.interp(steps_m, at_m, corners[:, axis])) for axis in (0, 1))
    limits = np.array([limit_kmh(*road) for road in pairwise(way)])
    road = at_m[1:-1].searchsorted(steps_m)
    return Route(_along_m(east, north), east, north, limits[road], steps_m.searchsorted(at_m[1:-1]))


def degrees(east_m: Floats, north_m: Floats) -> tuple[Floats, Floats]:
    """Latitude and longitude."""
    latitude = CENTRE_DEG[0] + north_m / _M_PER_DEG
    return latitude, CENTRE_DEG[1] + east_m / (_M_PER_DEG * np.cos(np.radians(latitude)))


@cache
def _place_m(junction: Junction) -> Floats:
    column, row = junction
    random = np.random.default_rng([column + REACH, row + REACH])
    bend = np.array([90 * np.sin(row * 0.7), 110 * np.sin(column * 0.6)])
    return np.asarray(np.array(junction) * _BLOCK_M + bend + random.uniform(-45, 45, 2))


def _along_m(east_m: Floats, north_m: Floats) -> Floats:
    return np.concatenate([[0], np.hypot(np.diff(east_m), np.diff(north_m)).cumsum()])


def _rounded(coordinate: Floats, reach: int = 12) -> Floats:
    """A moving average turns corners into curves. The odd reflection keeps both ends in place."""
    padded = np.pad(coordinate, reach, "reflect", reflect_type="odd")
    return np.convolve(padded, np.full(2 * reach + 1, 1 / (2 * reach + 1)), "valid")
