"""Signals that may tell who or where. This fails closed: doubt makes a suspect."""

import re
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from odolake_dbc.j1939.ids import pgn_of
from odolake_dbc.layout import Message, Signal
from odolake_dbc.obd.ids import is_reply
from odolake_dbc.obd.makers import VIN_IDS
from odolake_dbc.role import IDENTITY, POSITION
from odolake_dbc.roles.find import LATITUDE, LONGITUDE, VALID
from odolake_dbc.roles.words import vocabulary, words
from odolake_dbc.units import factor_to, plain_unit, unitless
from odolake_wire.frames import EXTENDED

_IDENTITY = re.compile(
    r"\b(vin[a-z]?|serial\w*|imei|imsi|iccid|msisdn|fahrgestell\w*|seriennummer|mac addr\w*"
    r"|(veh|vehicle|device|driver|chassis|user|card|asset|unit) (id|ident\w*|no|num|number)"
    r"|(phone|plate|registration) (no|num|number)|licen[cs]e plate)\b"
)
_IDENTITY_COMMENT = re.compile(r"\bVIN\b|(?i:vehicle identification|fahrgestellnummer)")
_POSITION = re.compile(
    r"latt?itud(?!inal)|longt?itud(?!inal)|(breiten|laengen)grad|altitud|elevat|heading|bearing"
    r"|\b(hding|hdg|elvtn|elev|ele|compass|cmps|solar azimuth|(geo)?fence|geohash|geoid\w*"
    r"|easting|northing|north|east|utm|ecef|wgs|coord\w*|lat ?lo?ng?|cog|(pos|position|gps) [xy])\b"
)
_POSITION_COMMENT = re.compile(r"\b(latitude|longitude)\b", re.IGNORECASE)
_GEOGRAPHIC = vocabulary("gps gnss geo geographical loc location nav navi navigation psng hsph")
_MOTION = vocabulary(
    "accel acceleration acc ac torque jerk dist ctl control term counter cnt cs checksum vel"
)
_QUALITY = VALID | vocabulary("accuracy hdop vdop pdop")
_SEXAGESIMAL = vocabulary("min minute minutes s sec second seconds")

# J1939: vehicle, driver and component identification, and the address claim's serial number.
_IDENTITY_PGNS = (65260, 65131, 65259, 60928)
# J1939's vehicle position, and NMEA 2000's two.
POSITION_PGNS = (65267, 129025, 129029)


def suspects_in(message: Message, declared: Mapping[str, str]) -> dict[str, str]:
    """IDENTITY or POSITION by signal name, with any signal that shares bits with such a one.

    `declared` has what is known for sure of some signals: those two, or anything else to clear it.
    """
    found = {s.name: declared.get(s.name) or suspicion(message, s) for s in message.signals}
    suspects = {name: kind for name, kind in found.items() if kind in (IDENTITY, POSITION)}
    by_name = {signal.name: signal for signal in message.signals}
    for name, kind in list(suspects.items()):
        bits = by_name[name].bits
        for other in message.signals:
            open_to_doubt = other.name not in declared and suspects.get(other.name) != IDENTITY
            if open_to_doubt and bits & other.bits and _together(by_name[name], other, by_name):
                suspects[other.name] = kind
    return suspects


def suspicion(message: Message, signal: Signal) -> str | None:
    if _tells_who(message, signal):
        return IDENTITY
    return POSITION if _tells_where(message, signal) else None


def like_degrees(unit: str, values: NDArray[np.float64]) -> bool:
    """Whether a column reads like a coordinate, whatever it is called: finely resolved, within the
    globe's range, and creeping. Its values may take turns with those of others."""
    if not (unitless(unit) or factor_to("deg", unit)):
        return False
    size = np.abs(values)
    fine = values[(size >= 2) & (size <= 180) & (np.abs(size * 1e4 - np.rint(size * 1e4)) > 0.05)]
    if len(fine) < max(len(values) / 20, 1):
        return False
    steps = (np.abs(fine[lag:] - fine[:-lag]) for lag in range(1, min(len(fine), 9)))
    return len(fine) < 3 or any(np.median(step) < 0.005 for step in steps)


def _pgn(message: Message) -> int | None:
    return pgn_of(message.can_id) if message.can_id & EXTENDED else None


def _tells_who(message: Message, signal: Signal) -> bool:
    if _pgn(message) in _IDENTITY_PGNS or _IDENTITY.search(" ".join(words(message.name))):
        return True
    if signal.multiplexer and set(signal.multiplexer_values) & set(VIN_IDS):
        return True
    shortest = 4 if "vin" in words(signal.name) else 8
    if signal.length < shortest or not (unitless(signal.unit) or "ascii" in signal.unit.lower()):
        return False
    return bool(
        _IDENTITY.search(" ".join(words(signal.name)))
        or _IDENTITY_COMMENT.search(signal.comment)
        or words(signal.name) in (("driver",), ("user",), ("unit",), ("asset",))
        or "ascii" in signal.unit.lower()
        or _raw_diagnostic_bytes(message, signal)
    )


def _raw_diagnostic_bytes(message: Message, signal: Signal) -> bool:
    """The bytes of a diagnostic reply spell the VIN whenever a tester asks for it."""
    said = set(words(message.name))
    named = said & {"diag", "uds", "obd"} and said & {"resp", "response", "reply", "res"}
    if not (named or is_reply(message.can_id)) or signal.multiplexer or signal.bytes_needed < 3:
        return False
    return not any(other.multiplexer == signal.name for other in message.signals)


def _tells_where(message: Message, signal: Signal) -> bool:
    said = set(words(signal.name))
    if _pgn(message) in POSITION_PGNS:
        return True
    if said & _QUALITY:
        return False
    if _POSITION.search(" ".join(words(signal.name))) or signal.name.lower() in ("x", "y"):
        return True
    in_degrees = factor_to("deg", signal.unit)
    if "alt" in said or "height" in said:
        above_sea = said <= {"alt", "height", "msl"} or bool(said & _GEOGRAPHIC)
        return above_sea or ("alt" in said and bool(factor_to("km", signal.unit)))
    named = bool(said & (LATITUDE | LONGITUDE))
    if named and said & _GEOGRAPHIC and not said & _MOTION:
        return True
    if not (in_degrees or unitless(signal.unit)):
        bare = said <= LATITUDE | LONGITUDE and signal.length >= 24
        return named and (bare or plain_unit(signal.unit) in _SEXAGESIMAL)
    if said & _MOTION or signal.length < 8:
        return False
    context = said | set(words(message.name))
    if named:
        return bool(in_degrees or context & (_GEOGRAPHIC | {"pos"}) or signal.length >= 16)
    if said & {"course", "track", "yaw", "direction"} and (in_degrees or len(said) == 1):
        return "rate" not in said
    if _POSITION_COMMENT.search(signal.comment) or (
        context & LATITUDE and context & LONGITUDE and not context & _MOTION
    ):
        return True
    fine_angle = signal.length >= 24 and abs(signal.scale) * (in_degrees or 1) <= 1e-5
    located = bool(context & _GEOGRAPHIC) and not said & {"satellites", "sat", "time", "epoch"}
    return fine_angle or (located and signal.length >= 16)


def _together(one: Signal, other: Signal, by_name: Mapping[str, Signal]) -> bool:
    """False if no frame can hold both, since a multiplexer keeps them apart."""
    ours, theirs = _conditions(one, by_name), _conditions(other, by_name)
    return all(ours[name] & theirs[name] for name in ours.keys() & theirs.keys())


def _conditions(signal: Signal, by_name: Mapping[str, Signal]) -> dict[str, set[int]]:
    conditions: dict[str, set[int]] = {}
    while signal.multiplexer in by_name and signal.multiplexer not in conditions:
        assert signal.multiplexer is not None
        conditions[signal.multiplexer] = set(signal.multiplexer_values)
        signal = by_name[signal.multiplexer]
    return conditions
