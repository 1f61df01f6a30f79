"""Episodes of any length from work that sees one day.

A trouble code, a rule and a place are each on or off at the readings of some *scope*. A day's
work notes its *spells*, the runs of readings at which a name was on, and the time of the scope's
first reading. Joining the days' notes then gives whole episodes without reading a signal.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import msgspec
import numpy as np
from numpy.typing import NDArray

from odolake_collector.aggregate.reading.streams import Times


class Spell(msgspec.Struct):
    """A row of `spells`, less its vehicle. Without a name, it is the note of a first reading."""

    kind: str
    scope: str
    name: str | None
    first_time: int
    last_time: int
    ended_at: int | None = None  # the first reading at which it was off
    peak: float | None = None
    odometer_km: float | None = None
    detail: str | None = None


def spells_of(
    kind: str, scope: str, readings_us: Times, on: Mapping[str, NDArray[np.intp]]
) -> Iterator[Spell]:
    """`on` holds, for each name, the rising indexes of the readings at which it was on."""
    if not len(readings_us):
        return
    yield Spell(kind, scope, None, int(readings_us[0]), int(readings_us[0]))
    for name in sorted(on):
        if not len(rows := on[name]):
            continue
        breaks = np.flatnonzero(np.diff(rows) > 1)
        starts, ends = [rows[0], *rows[breaks + 1]], [*rows[breaks], rows[-1]]
        for first, last in zip(starts, ends, strict=True):
            first_us, last_us = int(readings_us[first]), int(readings_us[last])
            ended_us = int(readings_us[last + 1]) if last + 1 < len(readings_us) else None
            yield Spell(kind, scope, name, first_us, last_us, ended_us)


def episodes(spells: Iterable[Spell]) -> Iterator[list[Spell]]:
    """One vehicle's spells of one kind, in groups that follow on or overlap, with `ended_at`
    filled in from later days."""
    first_readings, named = defaultdict(list), defaultdict(list)
    for spell in sorted(spells, key=lambda spell: (spell.first_time, spell.scope)):
        if spell.name is None:
            first_readings[spell.scope].append(spell.first_time)
        else:
            named[spell.name].append(spell)
    for name in sorted(named):
        group: list[Spell] = []
        until_us = float("-inf")
        for spell in named[name]:
            later = first_readings[spell.scope]
            index = bisect_right(later, spell.last_time)
            if spell.ended_at is None and index < len(later):
                spell.ended_at = later[index]
            if group and spell.first_time > until_us:
                yield group
                group = []
            group.append(spell)
            until_us = max(until_us, float("inf") if spell.ended_at is None else spell.ended_at)
        yield group


def span_of(episode: list[Spell]) -> tuple[int, int, int | None]:
    """When it was first seen, last seen, and seen to be over."""
    ends = [spell.ended_at for spell in episode if spell.ended_at is not None]
    ended_us = max(ends) if len(ends) == len(episode) else None
    return episode[0].first_time, max(spell.last_time for spell in episode), ended_us
