"""Finds roles in any DBC or export. A wrong role gives wrong trips, so doubt gives no role."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from odolake_dbc.layout import BusDatabase, Message, Signal
from odolake_dbc.role import ROLE_UNITS, Role
from odolake_dbc.roles.words import vocabulary, words
from odolake_dbc.units import factor_to, unitless

_MOST_CANDIDATES = 4
_COARSEST_DEGREES = 1e-4  # anything coarser is one part of a coordinate
VALID = vocabulary("valid validity")
LATITUDE = vocabulary("latitude lat latt latitud lattitude gpslat latdeg breitengrad")
LONGITUDE = vocabulary(
    "longitude lon long lng longitud longtitude gpslon gpslng gpslong londeg laengengrad"
)

# A wish, a bound, a summary or a thing outside the vehicle; not what the vehicle does now.
_NOT_ACTUAL = vocabulary(
    "set setpoint target tar tgt trgt req request requested rq cmd command commanded desired soll"
    " limit lim max mx min mn avg average mean peak accuracy error diff difference delta offset"
    " expected threshold cruise acc rel relative obj object lead cutin trip trp idle idl point"
    " dest destination home sav saved waypoint poi lateral vertical last start end group warning"
    " maximum minimum top lmt fleet termination rough radar curve tx"
)


@dataclass(frozen=True)
class _Rule:
    role: str
    named: frozenset[str]  # one of these words says what it is
    ranks: tuple[frozenset[str] | None, ...]  # one of these says whose, best first; None: no more
    never: frozenset[str] = frozenset()
    also: frozenset[str] = frozenset()  # if any, one of these must be there too


_PACK = vocabulary("hv pack traction trac hybrid")
_BATTERY = vocabulary("pack battery batt bat")
_NOT_PACK = vocabulary("cell aux lv cont coil heater")
_RULES = (
    _Rule(
        "speed",
        vocabulary("speed spd velocity vel v geschwindigkeit radgeschw"),
        (
            vocabulary("vehicle veh car obd fzg fahrzeug"),
            None,
            vocabulary("gps gnss ground psng"),
            vocabulary("wheel whl radgeschw xmission"),
            vocabulary("ui display dsply speedometer clu cluster"),
        ),
        vocabulary("wind fan air lat north east down x y z cc lm"),
    ),
    _Rule("odometer", vocabulary("odometer odo odomtr kilometerstand mileage"), (), frozenset()),
    _Rule("odometer", vocabulary("distance"), (vocabulary("vehicle"),), vocabulary("service")),
    _Rule(
        "engine_speed",
        vocabulary("rpm speed spd motordrehzahl"),
        (vocabulary("engine eng"), None),
        vocabulary("fan pump turbo blower"),
    ),
    _Rule("fuel_rate", vocabulary("fuel"), ()),
    _Rule("mass_air_flow", vocabulary("maf air"), (vocabulary("maf mass"),)),
    _Rule(
        "state_of_charge",
        vocabulary("soc charge"),
        (_PACK | vocabulary("bms"), vocabulary("state ui disp display"), None),
        vocabulary("aux lv lo 12 24 change blk"),
        vocabulary("soc state battery"),
    ),
    _Rule("battery_voltage", vocabulary("voltage volt"), (_PACK,), _NOT_PACK, _BATTERY),
    _Rule("battery_current", vocabulary("current"), (_PACK,), _NOT_PACK, _BATTERY),
)


def find_roles(databases: Sequence[BusDatabase]) -> list[Role]:
    """Best first within each role."""
    ranked: dict[str, list[tuple[int, Role]]] = {}
    for bus, message, signal in _signals(databases):
        for rule in _RULES:
            rank = _rank(rule, message, signal)
            named_rpm = unitless(signal.unit) and signal.floating and "rpm" in words(signal.name)
            factor = factor_to(ROLE_UNITS[rule.role], "rpm" if named_rpm else signal.unit)
            if rank is not None and factor and _wide_enough(rule.role, signal, factor):
                role = role_of(rule.role, bus, message, signal, factor)
                ranked.setdefault(rule.role, []).append((rank, role))
    found = [
        role
        for candidates in ranked.values()
        for _, role in sorted(candidates, key=lambda each: each[0])[:_MOST_CANDIDATES]
    ]
    return found + list(_position_pairs(databases))


def role_of(role: str, bus: str | None, message: Message, signal: Signal, factor: float) -> Role:
    return Role(role, message.name, signal.name, bus, factor, _validity_flag(role, message, signal))


def _signals(databases: Sequence[BusDatabase]) -> Iterator[tuple[str | None, Message, Signal]]:
    for each in databases:
        for message in each.database.messages:
            for signal in message.signals:
                yield each.bus, message, signal


def _rank(rule: _Rule, message: Message, signal: Signal) -> int | None:
    said = set(words(signal.name))
    if not said & rule.named or said & (_NOT_ACTUAL | rule.never):
        return None
    if rule.also and not said & rule.also:
        return None
    # A bare `Speed` is whatever its message is about.
    bare = all(word in rule.named or word.isdigit() for word in said)
    bare &= not _NOT_ACTUAL.intersection(words(message.name))
    fits = (bare if whose is None else bool(said & whose) for whose in rule.ranks)
    return next((rank for rank, fit in enumerate(fits) if fit), None if rule.ranks else 0)


def _wide_enough(role: str, signal: Signal, factor: float) -> bool:
    """Some makers call a small counter that rolls over an odometer."""
    reach = 2.0**signal.length * abs(signal.scale) * factor
    return signal.length >= 7 and (role != "odometer" or reach >= 100_000)


def _position_pairs(databases: Sequence[BusDatabase]) -> Iterator[Role]:
    """A latitude and a longitude are a pair if their names differ in nothing else."""
    latitudes = list(_coordinates(databases, "latitude", LATITUDE))
    longitudes = list(_coordinates(databases, "longitude", LONGITUDE))
    for rest, latitude in latitudes:
        partners = [role for other, role in longitudes if (other, role.bus) == (rest, latitude.bus)]
        beside = [role for role in partners if role.message == latitude.message] or [
            role for role in partners if _unnumbered(role.message) == _unnumbered(latitude.message)
        ]
        if beside or len(partners) == 1:
            yield from (latitude, (beside or partners)[0])


def _unnumbered(name: str) -> list[str]:
    return [word for word in words(name) if not word.isdigit()]


def _coordinates(
    databases: Sequence[BusDatabase], role: str, named: frozenset[str]
) -> Iterator[tuple[set[str], Role]]:
    for bus, message, signal in _signals(databases):
        said = set(words(signal.name))
        factor = 1.0 if unitless(signal.unit) else factor_to("deg", signal.unit)
        if not said & named or said & _NOT_ACTUAL or factor is None:
            continue
        step = abs(signal.scale) * factor
        if signal.floating or (step <= _COARSEST_DEGREES and 2.0**signal.length * step >= 90):
            yield said - named - {"n", "e"}, role_of(role, bus, message, signal, factor)


def _validity_flag(role: str, message: Message, signal: Signal) -> str | None:
    about = set(words(signal.name))
    if role in ("latitude", "longitude"):
        about |= {"position", "pos", "fix", "gps", "gnss"}
    for other in message.signals:
        said = set(words(other.name))
        void_at_zero = other.choices.get(0, "invalid").lower() != "valid"
        if said & VALID and said - VALID <= about and void_at_zero:
            return other.name
    return None
