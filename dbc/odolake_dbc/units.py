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

# Spellings are given as `plain_unit` leaves them.
_SPELLINGS = {
    "km/h kmh kph kmph km/hr km/u км/ч kilometers/hour": Unit("km/h"),
    "kilometer/hour kilometerperhour kilometersperhour": Unit("km/h"),
    "mph mi/h mi/hr miles/h miles/hour milesperhour": Unit("km/h", MILE_KM),
    "m/s mps m/sec meters/second metres/second м/с": METRES_A_SECOND,
    "meter/sec meters/sec meter/second meterpersecond meterpersecon": METRES_A_SECOND,
    "cm/s": Unit("km/h", 0.036),
    "ft/s": Unit("km/h", 1.09728),
    "kn kt kts knot knots": Unit("km/h", 1.852),
    "km kilometer kilometers kilometre kilometres км": Unit("km"),
    "mi mile miles": Unit("km", MILE_KM),
    "nmi": Unit("km", 1.852),
    "m meter meters metre metres м": Unit("m"),
    "ft foot feet": Unit("m", 0.3048),
    "yd yards": Unit("m", 0.9144),
    "cm": Unit("m", 0.01),
    "mm": Unit("mm"),
    "°c degc c celsius °с": Unit("°C"),
    "°f degf f fahrenheit": Unit("°C", 5 / 9, 32),
    "k kelvin": Unit("°C", 1, 273.15),
    "° deg degree degrees grad degreofarc dd decimaldegrees wgs84": Unit("deg"),
    "°n °e degn dege degrees/north degrees/east": Unit("deg"),
    "arcmin": Unit("deg", 1 / 60),
    "arcsec": Unit("deg", 1 / 3600),
    "mas": Unit("deg", 1 / 3_600_000),
    "rad radian radians": Unit("deg", 180 / np.pi),
    "°/s deg/s dps": Unit("deg/s"),
    "rad/s": Unit("rad/s"),
    "rpm 1/min /min r/min u/min tr/min rev/min min-1 minutinver об/мин": Unit("rpm"),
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
    "l/h l/hr lph liter/h л/ч": Unit("L/h"),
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
    "a amp amps ampere": Unit("A"),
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
UNITS = {word: unit for words, unit in _SPELLINGS.items() for word in words.split()}
_UNITLESS = {"", "-", "unitless", "none", "na", "n/a", "sed", "unit", "1", "raw"}


def tidy(text: str) -> str:
    """One spelling for what looks the same: full-width forms, composed accents, odd spaces."""
    text = unicodedata.normalize("NFKC", text.replace("º", "°")).replace("\ufeff", "")
    return " ".join(text.split())


@lru_cache(4096)
def plain_unit(spelling: str) -> str:
    # In a unit, a byte that is not UTF-8 is the degree sign of a Windows code page.
    text = tidy(spelling).lower().replace("\ufffd", "°").replace("â°", "°")
    text = text.removeprefix("unit_")  # as Volkswagen's DBCs have it
    text = re.sub(r"[_ ]per[_ ]|_", "/", text).replace("s°", "s2")
    return re.sub(r"[ .()]", "", text)


def unitless(spelling: str) -> bool:
    return plain_unit(spelling) in _UNITLESS


def factor_to(unit: str, spelling: str) -> float | None:
    """What brings a value in the unit so spelt to `unit`; None if that is not sure to be one."""
    known = UNITS.get(plain_unit(spelling), NO_UNIT)
    if (known.stored, unit) == ("m", "km"):
        return known.factor / 1000
    return known.factor if known.stored == unit and not known.us_gallons else None
