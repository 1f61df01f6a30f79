"""Fuel and energy: their rates, and their totals over a trip."""

from typing import Any

from odolake_collector.aggregate.reading.motion import Motion
from odolake_collector.aggregate.reading.streams import EMPTY, Stream, Times, Total, blend
from odolake_collector.geo import PAIRED_WITHIN_US, Floats, nearest

_PETROL_LH_PER_AIR_GS = 3600 / 14.7 / 745  # air to fuel by mass, and grams a litre
_COVERED = 0.9  # a rate heard for less of a trip would give too small a total


def fuel_rate_lh(motion: Motion) -> Stream:
    air = motion.signal("mass_air_flow")
    from_air = Stream(air.time_us, air.value * _PETROL_LH_PER_AIR_GS)
    return blend([motion.signal("fuel_rate"), from_air])


def power_kw(motion: Motion) -> Stream:
    if not (current := motion.signal("battery_current")):
        return EMPTY
    voltage = motion.signal("battery_voltage")
    row, paired = nearest(current.time_us, voltage.time_us, 10 * PAIRED_WITHIN_US)
    return Stream(current.time_us[paired], current.value[paired] * voltage.value[row[paired]] / 1e3)


def consumed(rate: Stream, starts_us: Times, ends_us: Times, observed_s: Floats) -> list[Any]:
    """Each trip's integral of a rate per hour; None unless it was heard for nearly all of it."""
    if not rate:
        return [None] * len(starts_us)
    known = Total.of_seconds(rate).between(starts_us, ends_us) > _COVERED * observed_s
    totals = Total.of_rate(rate).between(starts_us, ends_us).tolist()
    return [total if heard else None for total, heard in zip(totals, known, strict=True)]
