"""Where a vehicle was: latitudes paired with longitudes, without the fixes that cannot be true."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from odolake_collector import geo
from odolake_collector.aggregate.days import HOUR_US, MINUTE_US, SECOND_US
from odolake_collector.aggregate.reading.streams import (
    Streams,
    Times,
    blend_rows,
    firsts,
    rows_between,
    serving,
)
from odolake_collector.vault.records import COARSE_RESOLUTION
from odolake_dbc.role import Role

_FASTEST_KMH = 400
_SLACK_KM = 0.4  # loggers repeat a stale fix, then catch up in one step
_CELL_SLACK_KM = 1.3  # from one coarse cell's centre to the next
_SETTLED_US = 2 * MINUTE_US  # a receiver that stays this long after a jump is believed
_UNRELATED_US = 5 * MINUTE_US


@dataclass(frozen=True, eq=False)
class Fixes:
    time_us: Times
    latitude: geo.Floats
    longitude: geo.Floats

    def __len__(self) -> int:
        return len(self.time_us)

    def take(self, rows: Any) -> "Fixes":
        return Fixes(self.time_us[rows], self.latitude[rows], self.longitude[rows])

    def between(self, start_us: int, end_us: int) -> "Fixes":
        return self.take(rows_between(self.time_us, start_us, end_us))

    def km(self, from_rows: Any, to_rows: Any) -> geo.Floats:
        a, b = self.take(from_rows), self.take(to_rows)
        return geo.distance_km(a.latitude, a.longitude, b.latitude, b.longitude)

    def cells(self, resolution: int = COARSE_RESOLUTION) -> geo.Cells:
        return geo.cells_of(self.latitude, self.longitude, resolution)

    def coarsened(self) -> "Fixes":
        return Fixes(self.time_us, *geo.centres_of(self.cells()))


NO_FIXES = Fixes(np.empty(0, np.int64), np.empty(0), np.empty(0))


def find_fixes(streams: Streams, roles: Sequence[Role], location: str) -> tuple[Fixes, Times]:
    """At most one fix a second and no finer than the policy; and the times of the jumps."""
    ranked, jumps = [], [NO_FIXES.time_us]
    for fixes in _paired(streams, roles) if location != "none" else ():
        jumped = _jumped(fixes)
        ranked.append(fixes.take(~jumped))
        jumps.append(fixes.time_us[jumped])
    if not ranked:
        return NO_FIXES, jumps[0]
    times, rows = blend_rows([fixes.time_us for fixes in ranked])
    latitude = np.concatenate([fixes.latitude for fixes in ranked])[rows]
    fixes = Fixes(times, latitude, np.concatenate([fixes.longitude for fixes in ranked])[rows])
    # Rows stored before the policy was tightened may still be exact.
    return fixes if location == "exact" else fixes.coarsened(), np.sort(np.concatenate(jumps))


def _paired(streams: Streams, roles: Sequence[Role]) -> Iterator[Fixes]:
    norths, easts = ([r for r in roles if r.role == name] for name in ("latitude", "longitude"))
    for north, east in zip(norths, easts, strict=False):
        if not (longitudes := dict(serving(streams, east))):
            continue
        for source, latitude in serving(streams, north):
            longitude = longitudes.get(source) or next(iter(longitudes.values()))
            if not longitude:
                continue
            row, paired = geo.nearest(latitude.time_us, longitude.time_us, geo.PAIRED_WITHIN_US)
            fixes = Fixes(latitude.time_us, latitude.value, longitude.value[row])
            if fixes := fixes.take(paired & geo.plausible(fixes.latitude, fixes.longitude)):
                yield fixes.take(firsts(fixes.time_us // SECOND_US))


def _jumped(fixes: Fixes) -> NDArray[np.bool_]:
    """Impossible steps cut the fixes into pieces. Of two such neighbours the briefer is false."""
    steps_us = np.diff(fixes.time_us)
    excess_km = fixes.km(slice(-1), slice(1, None)) - _FASTEST_KMH * steps_us / HOUR_US
    impossible = (excess_km > _SLACK_KM) & (steps_us <= _UNRELATED_US)
    if not impossible.any():
        return np.zeros(len(fixes), np.bool_)
    doubtful = np.flatnonzero(impossible & (excess_km < _CELL_SLACK_KM))
    here = fixes.take(doubtful)
    impossible[doubtful[np.abs(here.coarsened().latitude - here.latitude) < 1e-7]] = False
    cuts = np.flatnonzero(impossible | (steps_us > _UNRELATED_US))
    starts, ends = np.r_[0, cuts + 1], np.r_[cuts, len(fixes) - 1]
    lasted_us = np.minimum(fixes.time_us[ends] - fixes.time_us[starts], _SETTLED_US)
    false = np.zeros(len(starts), np.bool_)
    false[:-1] |= impossible[cuts] & (lasted_us[:-1] <= lasted_us[1:])
    false[1:] |= impossible[cuts] & (lasted_us[1:] <= lasted_us[:-1])
    return np.repeat(false & (lasted_us < _SETTLED_US), ends - starts + 1)
