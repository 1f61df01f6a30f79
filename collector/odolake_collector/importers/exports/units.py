"""Units as files spell them, and how each becomes the metric unit that is stored."""

# ruff: noqa: RUF001 (Russian spellings are meant to be Cyrillic)

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

MILE_KM = 1.609344
GALLON_L = 3.785411784


@dataclass(frozen=True)
class Unit:
    stored: str
    factor: float = 1.0
    zero: float = 0.0  # the reading that is stored as 0
    reciprocal: bool = False  # distance per fuel, stored as fuel per distance
    us_gallons: bool = False  # the spelling does not say which gallon

    def convert(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        if self.reciprocal:
            with np.errstate(divide="ignore"):
                return self.factor / values
        return (values - self.zero) * self.factor


NO_UNIT = Unit("")
METRES_A_SECOND = Unit("km/h", 3.6)
_IMPERIAL_GALLON_L = 4.54609

# Spellings are given as `_plain` leaves them.
_SPELLINGS = {
    "km/h kmh kph kmph km/hr km/u км/ч kilometers/hour": Unit("km/h"),
    "mph mi/h mi/hr miles/h miles/hour": Unit("km/h", MILE_KM),
    "m/s mps m/sec meters/second metres/second м/с": METRES_A_SECOND,
    "cm/s": Unit("km/h", 0.036),
    "ft/s": Unit("km/h", 1.09728),
    "kn kt kts knot knots": Unit("km/h", 1.852),
    "km kilometers kilometres км": Unit("km"),
    "mi mile miles": Unit("km", MILE_KM),
    "nmi": Unit("km", 1.852),
    "m meter meters metre metres м": Unit("m"),
    "ft foot feet": Unit("m", 0.3048),
    "yd yards": Unit("m", 0.9144),
    "mm": Unit("mm"),
    "°c degc c celsius °с": Unit("°C"),
    "°f degf f fahrenheit": Unit("°C", 5 / 9, 32),
    "k kelvin": Unit("°C", 1, 273.15),
    "° deg degree degrees": Unit("deg"),
    "rad radians": Unit("deg", 180 / np.pi),
    "°/s deg/s dps": Unit("deg/s"),
    "rad/s": Unit("rad/s"),
    "rpm 1/min /min r/min u/min tr/min об/мин": Unit("rpm"),
    "kpa кпа": Unit("kPa"),
    "pa": Unit("Pa"),
    "mpa": Unit("kPa", 1000),
    "bar": Unit("kPa", 100),
    "mb mbar hpa": Unit("kPa", 0.1),
    "psi psig psia": Unit("kPa", 6.894757293168),
    "inhg in/hg": Unit("kPa", 3.386389),
    "inh2o": Unit("Pa", 249.0889),
    "l liter liters litre litres л": Unit("L"),
    "gal gallon gallons": Unit("L", GALLON_L, us_gallons=True),
    "usgal galus": Unit("L", GALLON_L),
    "ukgal galuk impgal": Unit("L", _IMPERIAL_GALLON_L),
    "l/h l/hr lph л/ч": Unit("L/h"),
    "l/m l/min": Unit("L/h", 60),
    "cc/min ml/min": Unit("L/h", 0.06),
    "gal/h gal/hr gph": Unit("L/h", GALLON_L, us_gallons=True),
    "gal/min": Unit("L/h", 60 * GALLON_L, us_gallons=True),
    "l/100km л/100км": Unit("L/100km"),
    "km/l kpl": Unit("L/100km", 100, reciprocal=True),
    "mpg": Unit("L/100km", 100 * GALLON_L / MILE_KM, reciprocal=True, us_gallons=True),
    "mpgus usmpg": Unit("L/100km", 100 * GALLON_L / MILE_KM, reciprocal=True),
    "mpguk ukmpg": Unit("L/100km", 100 * _IMPERIAL_GALLON_L / MILE_KM, reciprocal=True),
    "g/s g/sec grams/sec г/с": Unit("g/s"),
    "kg/h kg/hr": Unit("g/s", 1 / 3.6),
    "lb/min lbs/min": Unit("g/s", 453.59237 / 60),
    "g/km": Unit("g/km"),
    "g/mi g/mile": Unit("g/km", 1 / MILE_KM),
    "kg": Unit("kg"),
    "lb lbs": Unit("kg", 0.45359237),
    "m/s2 m/s^2 mps2 m/sec2": Unit("m/s²"),
    "ft/s2 ft/s^2": Unit("m/s²", 0.3048),
    "g": Unit("m/s²", 9.80665),
    "nm n-m n·m": Unit("Nm"),
    "ft-lb ft-lbs lb-ft lbft ftlb lbf-ft": Unit("Nm", 1.3558179483314),
    "kw": Unit("kW"),
    "w watt watts": Unit("W"),
    "hp bhp": Unit("kW", 0.74569987158227),
    "kwh": Unit("kWh"),
    "wh": Unit("Wh"),
    "ah": Unit("Ah"),
    "% pct percent": Unit("%"),
    "v volt volts": Unit("V"),
    "mv": Unit("V", 0.001),
    "a amp amps": Unit("A"),
    "ma": Unit("A", 0.001),
    "hz": Unit("Hz"),
    "ns nanos nanoseconds": Unit("ns"),
    "us μs usec micros microseconds": Unit("us"),
    "ms msec millis milliseconds": Unit("ms"),
    "s sec secs second seconds": Unit("s"),
    "min minutes": Unit("min"),
    "h hr hours": Unit("h"),
    "days": Unit("d"),
    ":1 lambda cost -": NO_UNIT,
}
_UNITS = {word: unit for words, unit in _SPELLINGS.items() for word in words.split()}

# Spellings that are as often something else (`sensor_a`, `rpm_min`), and the names they fit.
_HEAT = "temp|coolant|oat|iat|ambient|oil|intake|egt"
_TIME = "time|stamp|unix|epoch|utc|dur|elapsed|uptime|^ts?$"
_ONLY_FOR = {
    "m": "alt|ele|dist|odo|acc|height|range|error|length",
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
_BRACKETED = re.compile(r"(.*?)\s*(?:\(([^()]*)\)|\[([^\[\]]*)\]|\{([^{}]*)\})")
_BARE_SPEEDS = {"mph", "kph", "kmh", "km/h", "mps", "m/s", "knots"}


def tidy(text: str) -> str:
    """One spelling for what looks the same: full-width forms, composed accents, odd spaces."""
    text = unicodedata.normalize("NFKC", text.replace("º", "°")).replace("\ufeff", "")
    return " ".join(text.split())


def _plain(spelling: str) -> str:
    # In a unit, a byte that is not UTF-8 is the degree sign of a Windows code page.
    text = tidy(spelling).lower().replace("\ufffd", "°").replace("â°", "°")
    text = re.sub(r"[_ ]per[_ ]|_", "/", text).replace("s°", "s2")
    return re.sub(r"[ .()]", "", text)


def known_unit(spelling: str, name: str) -> Unit | None:
    """What `spelling` means as the unit of a signal called `name`, if it is a known one."""
    word, name = _plain(spelling), name.lower()
    if word == "ms" and re.search("speed|vel", name) and not re.search(_TIME, name):
        return METRES_A_SECOND
    if word in ("c", "f", "k", "g", "mb", "kn") and not re.search(_ONLY_FOR[word], name):
        return None
    unit = _UNITS.get(word)
    for stored, pattern in _NAMED_FOR.items():
        if unit and unit == _UNITS[stored.lower()] and re.search(pattern, name):
            return Unit(stored)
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
        return "speed", _UNITS[header.lower()]
    if header.lower().endswith("rpm"):
        return header, _UNITS["rpm"]  # `engine` alone would say less than `engine_rpm`
    for cut in re.finditer(r"(?<=\S)[_ ]+|(?<=[a-z])(?=[A-Z])", header):
        name, suffix = header[: cut.start()], header[cut.end() :].replace(" ", "_")
        unit = known_unit(suffix, name) or known_unit(suffix.replace("_", ""), name)
        if unit and unit.stored and re.search(_ONLY_FOR.get(_plain(suffix), ""), name.lower()):
            return name, unit
    return header, NO_UNIT
