"""Names as words, and units as quantities, however their authors spelt them."""

import math
import re
from functools import lru_cache

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")

# By the unit that we work in: each spelling, and what a value is multiplied by.
_SPELLINGS = {
    "km/h": {
        "km/h kmh kph km/hr kmph kilometerperhour kilometersperhour": 1.0,
        "mph mi/h miles/h milesperhour": 1.609344,
        "m/s mps m/sec meter/sec meters/sec meterpersecond meterpersecon": 3.6,
        "kn kt kts knot knots": 1.852,
    },
    "deg": {
        "deg degree degrees ° grad degreofarc dd decimaldegrees wgs84": 1.0,
        "°n °e degn dege degrees_north degrees_east": 1.0,
        "rad radian radians": 180 / math.pi,
        "arcmin": 1 / 60,
        "arcsec": 1 / 3600,
        "mas": 1 / 3_600_000,
    },
    "km": {
        "km kilometer kilometers kilometre kilometres": 1.0,
        "m meter meters metre metres": 0.001,
        "cm": 0.00001,
        "mi mile miles": 1.609344,
        "ft feet": 0.0003048,
    },
    "rpm": {"rpm 1/min u/min r/min rev/min min-1 minutinver": 1.0},
    "L/h": {"l/h l/hr lph liter/h": 1.0, "l/m l/min": 60.0, "cc/min ml/min": 0.06},
    "g/s": {"g/s g/sec grams/sec": 1.0, "kg/h kg/hr": 1 / 3.6},
    "%": {"% percent pct": 1.0},
    "V": {"v volt volts": 1.0},
    "A": {"a amp amps ampere": 1.0},
}
_UNITS = {
    spelling: (unit, factor)
    for unit, factors in _SPELLINGS.items()
    for spellings, factor in factors.items()
    for spelling in spellings.split()
}
_NO_UNIT = {"", "-", "unitless", "none", "na", "n/a", "sed", "unit", "1", "raw"}


@lru_cache(maxsize=65536)
def words(name: str) -> tuple[str, ...]:
    """`GPSLatitude04F` is gps, latitude, 04, f."""
    return tuple(word.lower() for word in _WORD.findall(name.replace("SoC", "SOC")))


def vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


def factor_to(unit: str, written: str) -> float | None:
    """What brings a value in the written unit to `unit`; None if it is another quantity."""
    ours, factor = _UNITS.get(plain_unit(written), (None, None))
    return factor if ours == unit else None


def unitless(written: str) -> bool:
    return plain_unit(written) in _NO_UNIT


def plain_unit(written: str) -> str:
    return written.lower().replace(" ", "").removeprefix("unit_")
