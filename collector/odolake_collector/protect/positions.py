"""What is made of exact positions before they are let go: cell centres, and a speed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from odolake_collector import geo
from odolake_collector.vault.records import COARSE_RESOLUTION
from odolake_dbc.role import Role
from odolake_dbc.series import Origin, Series
from odolake_wire import names
from odolake_wire.frames import Rows

ByName = Mapping[tuple[str, str], Mapping[str, Series]]  # by message and signal, then by source

_MARGIN_US = 1_500_000  # a speed is taken over a step and this much either side, against noise
_LONGEST_STEP_US = 300_000_000
_FASTEST_KMH = 300  # anything faster is a jump of the fix


@dataclass(frozen=True)
class Fixes:
    """The valid positions of one source, in degrees, ordered by origin and time."""

    source: str
    origin: Origin
    time_us: NDArray[np.int64]
    latitude: geo.Floats
    longitude: geo.Floats

    def take(self, rows: Rows) -> Self:
        columns = self.origin[rows], self.time_us[rows], self.latitude[rows], self.longitude[rows]
        return type(self)(self.source, *columns)


def fixes_of(by_name: ByName, pair: tuple[Role, Role]) -> Iterator[Fixes]:
    north, east = pair
    for source, latitude in by_name.get((north.message, north.signal), {}).items():
        longitude = by_name.get((east.message, east.signal), {}).get(source)
        if longitude is None or not north.serves(source):
            continue
        fixes = Fixes(
            source,
            latitude.origin,
            latitude.time_us,
            latitude.value * north.factor,
            _beside(latitude, longitude, geo.PAIRED_WITHIN_US) * east.factor,
        )
        keep = geo.plausible(fixes.latitude, fixes.longitude)
        for role in pair:
            if flag := by_name.get((role.message, role.valid or ""), {}).get(source):
                keep &= _beside(latitude, flag, geo.PAIRED_WITHIN_US) != 0
        fixes = fixes.take(keep)
        yield fixes.take(_instants(fixes).argsort(kind="stable"))


def coarsened(fixes: Fixes, pair: tuple[Role, Role]) -> Iterator[Series]:
    """Under the signals' own names and units, and at one time for both."""
    cells = geo.cells_of(fixes.latitude, fixes.longitude, COARSE_RESOLUTION)
    for role, degrees in zip(pair, geo.centres_of(cells), strict=True):
        value = degrees / role.factor
        yield Series(fixes.source, role.message, role.signal, fixes.time_us, value, fixes.origin)


def derived_speed(fixes: Fixes) -> Series:
    """One speed in the middle of each step. A receiver that repeats its fix makes no step."""
    moved = np.ones(len(fixes.time_us), np.bool_)
    moved[1:] = (np.diff(fixes.origin) != 0) | (np.diff(fixes.latitude) != 0)
    moved[1:] |= np.diff(fixes.longitude) != 0
    fixes = fixes.take(moved)
    instants, time_us = _instants(fixes), fixes.time_us
    steps = np.abs(np.diff(instants))
    step = np.flatnonzero((steps > 0) & (steps <= _LONGEST_STEP_US))
    first = instants.searchsorted(instants[step] - 1j * _MARGIN_US)
    last = instants.searchsorted(instants[step + 1] + 1j * _MARGIN_US, side="right") - 1
    start, end = fixes.take(first), fixes.take(last)
    km = geo.distance_km(start.latitude, start.longitude, end.latitude, end.longitude)
    kmh = km / (end.time_us - start.time_us) * 3.6e9
    middle_us = (time_us[step] + time_us[step + 1]) // 2
    series = Series(
        fixes.source, names.DERIVED, names.SPEED, middle_us, kmh.round(2), fixes.origin[step]
    )
    return series.take(kmh <= _FASTEST_KMH)


def alike_in_each_fix(
    series: Sequence[Series], pairs: Iterable[tuple[Role, Role]]
) -> Iterator[NDArray[np.bool_]]:
    """For each series, which values no other part of their fix differs from."""
    by_name = {(each.source, each.message, each.signal): each for each in series}
    fixes = [{(r.message, s) for r in pair for s in (r.signal, r.valid) if s} for pair in pairs]
    for each in series:
        alike = np.ones(len(each), np.bool_)
        for fix in (fix for fix in fixes if (each.message, each.signal) in fix):
            for other in filter(None, (by_name.get((each.source, *name)) for name in fix)):
                theirs = _beside(each, other, geo.PAIRED_WITHIN_US)
                alike &= np.isnan(theirs) | (theirs == each.value)
        yield alike


def _beside(series: Series, other: Series, within_us: int) -> geo.Floats:
    """The other's value nearest in time to each of this one's, from the same origin; else NaN."""
    if other.time_us is series.time_us:
        return other.value
    theirs = _instants(other)
    order = theirs.argsort(kind="stable")
    index, near = geo.nearest(_instants(series), theirs[order], within_us)
    return np.where(near, other.value[order[index]], np.nan)


def _instants(of: Series | Fixes) -> NDArray[Any]:
    """Complex numbers sort by origin and then by time, and set any two origins far apart."""
    return np.asarray(of.origin * 1e18 + 1j * of.time_us)
