"""The unit that a column's name states."""

import re
from dataclasses import replace
from functools import lru_cache

from odolake_dbc.units import METRES_A_SECOND, NO_UNIT, UNITS, Unit, plain_unit, tidy

# Spellings that are as often something else (`sensor_a`, `rpm_min`), and the names they fit.
_HEAT = "temp|coolant|oat|iat|ambient|oil|intake|egt"
_TIME = "time|stamp|unix|epoch|utc|dur|elapsed|uptime|^ts?$"
_LENGTH = "alt|ele|dist|odo|acc|height|range|error|length|trip|mileage|depth|width|radius|clearance"
_ANGLE = "ang|head|yaw|pitch|roll|lat|lon|lng|bearing|course|steer|azimuth|slope|incl"
_ONLY_FOR = {
    **dict.fromkeys(["m", "cm", "ft", "mi"], _LENGTH),
    **dict.fromkeys(["rad", "grad", "mas", "dd"], _ANGLE),
    "bar": "press|boost|map|baro|rail|oil|fuel|t[iy]re|brake|vac|^p$",
    "hp": "power|pwr|engine|motor|output",
    "c": _HEAT,
    "f": _HEAT,
    "k": _HEAT,
    "g": "acc|grav|force",
    "a": "curr|amp|batt",
    "v": "volt|batt",
    "l": "fuel|tank|vol",
    "w": "power",
    "ma": "curr",
    "mb": "press|baro",
    "kn": "speed|sog|vel",
    "us": _TIME,
    "s": _TIME,
    "h": _TIME,
    "hr": _TIME,
    "min": "dur|elapsed|^time$",
}
# A name that spells out its unit would mislead if its values were converted.
_NAMED_FOR = {
    "mpg": "mpg|miles per gallon",
    "km/L": "kpl|km/l|per litre|per liter",
    "hp": "horsepower",
}
_DIFFERENCE = re.compile(r"delta|difference|(?<![a-z])(rise|spread|offset)|δ")
_BRACKETED = re.compile(r"(.*?)\s*(?:\(([^()]*)\)|\[([^\[\]]*)\]|\{([^{}]*)\})")
_BARE_SPEEDS = {"mph", "kph", "kmh", "km/h", "mps", "m/s", "knots"}


def known_unit(spelling: str, name: str) -> Unit | None:
    """What `spelling` means as the unit of a signal called `name`, if it is a known one."""
    word, name = plain_unit(spelling), name.lower()
    if word == "ms" and re.search("speed|vel", name) and not re.search(_TIME, name):
        return METRES_A_SECOND
    if word in ("c", "f", "k", "g", "mb", "kn") and not re.search(_ONLY_FOR[word], name):
        return None
    unit = UNITS.get(word)
    for stored, pattern in _NAMED_FOR.items():
        if unit and unit == UNITS[stored.lower()] and re.search(pattern, name):
            return Unit(stored)
    if unit and unit.zero and _DIFFERENCE.search(name):
        return replace(unit, zero=0)  # 9 °F warmer is 5 °C warmer
    return unit


def stated_unit(spelling: str, name: str) -> Unit:
    """For text that is certainly a unit: an unknown one is kept as written."""
    return known_unit(spelling, name) or Unit(tidy(spelling))


@lru_cache(4096)
def split_unit(header: str) -> tuple[str, Unit]:
    """The name and unit of `Speed(mph)`, `Speed [mph]`, `speed_mph` or `speedMph`."""
    header = tidy(header)
    if (match := _BRACKETED.fullmatch(header)) and match[1]:
        name = match[1]
        if match[3] is not None and not match[3].isdigit():
            return name, stated_unit(match[3], name)
        unit = known_unit(match[2] or match[4] or "", name)
        return (name, unit) if unit else (header, NO_UNIT)
    if header.lower() in _BARE_SPEEDS:
        return "speed", UNITS[header.lower()]
    if header.lower().endswith("rpm"):
        return header, UNITS["rpm"]  # `engine` alone would say less than `engine_rpm`
    for cut in re.finditer(r"(?<=\S)[_ ]+|(?<=[a-z])(?=[A-Z])", header):
        name, suffix = header[: cut.start()], header[cut.end() :].replace(" ", "_")
        unit = known_unit(suffix, name) or known_unit(suffix.replace("_", ""), name)
        if unit and unit.stored and re.search(_ONLY_FOR.get(plain_unit(suffix), ""), name.lower()):
            return name, unit
    return header, NO_UNIT
