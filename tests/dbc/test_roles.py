from functools import cache

import pytest

from odolake_dbc.layout import BusDatabase, Database, Message, Signal
from odolake_dbc.load import load_dbc
from odolake_dbc.role import ROLE_UNITS
from odolake_dbc.roles.find import find_roles
from odolake_dbc.roles.known import KNOWN
from odolake_dbc.roles.suspects import suspects_in
from odolake_dbc.shipped import shipped_databases

loaded = cache(load_dbc)


def message(*signals, name="Data", can_id=0x100):
    return Message(name, can_id, 8, signals)


def roles(*messages):
    found = find_roles([BusDatabase(None, Database(messages))])
    return [(role.role, role.signal, round(role.factor, 4), role.valid) for role in found]


@pytest.mark.parametrize(
    ("name", "unit", "expected"),
    [
        ("VEHICLE_SPEED", "mph", ("speed", 1.6093)),
        ("Speed (OBD)", "km/h", ("speed", 1)),
        ("gpsSpeed", "m/s", ("speed", 3.6)),
        ("EngSpd", "1/min", ("engine_speed", 1)),
        ("Odometer", "mi", ("odometer", 1.6093)),
        ("SoC", "%", ("state_of_charge", 1)),
        ("HV Battery Current", "A", ("battery_current", 1)),
        ("VehicleSpeed", "", None),
        ("SET_SPEED", "km/h", None),
        ("LEAD_REL_SPEED", "m/s", None),
        ("Average speed", "km/h", None),
        ("FanSpeed", "rpm", None),
        ("TripOdometer", "km", None),
        ("ChargeTerminationPct", "%", None),
        ("HeaterCurrentHV", "A", None),
    ],
)
def test_a_role_needs_both_its_name_and_its_unit(name, unit, expected):
    found = roles(message(Signal(name, 0, 24, unit=unit)))
    assert [(role, factor) for role, _, factor, _ in found] == ([expected] if expected else [])


def test_a_position_is_a_pair_with_its_validity_flag():
    def coordinate(name, start):
        return Signal(name, start, 30, scale=1e-6, unit="deg")

    flag = Signal("PositionValid", 63, 1)
    assert roles(message(coordinate("Lat", 0), coordinate("Lon", 30), flag)) == [
        ("latitude", "Lat", 1, "PositionValid"),
        ("longitude", "Lon", 1, "PositionValid"),
    ]
    assert roles(message(coordinate("Lat", 0))) == []
    assert roles(message(coordinate("DestLat", 0), coordinate("DestLon", 30))) == []


@pytest.mark.parametrize(
    ("signal", "expected"),
    [
        (Signal("vin", 0, 8), "identity"),
        (Signal("SerialNo", 0, 32), "identity"),
        (Signal("Text", 0, 64, unit="ASCII"), "identity"),
        (Signal("Part2", 0, 64, comment="Vehicle identification number, part 2"), "identity"),
        (Signal("DRIVING_MODE", 0, 8), None),
        (Signal("LAT", 0, 32), "position"),
        (Signal("DestLatitude", 0, 32, unit="deg"), "position"),
        (Signal("Unknown7", 0, 32, scale=1e-7, unit="deg"), "position"),
        (Signal("Course", 0, 12, unit="deg"), "position"),
        (Signal("alt", 0, 16, unit="m"), "position"),
        (Signal("LAT_ACCEL", 0, 16, unit="m/s^2"), None),
        (Signal("LateralAcceleration", 0, 16), None),
        (Signal("LongitudinalAccel", 0, 16), None),
        (Signal("Long Term Fuel Trim", 0, 64, unit="%"), None),
        (Signal("SteeringAngle", 0, 16, scale=0.1, unit="deg"), None),
        (Signal("YawRate", 0, 16, unit="deg/s"), None),
        (Signal("AltLoad", 0, 8, unit="%"), None),
    ],
)
def test_suspects(signal, expected):
    assert suspects_in(message(signal), {}).get(signal.name) == expected


def test_a_signal_that_shares_bits_with_a_suspect_is_one_unless_never_beside_it():
    selector, shadow = Signal("Page", 0, 8), Signal("Raw", 15, 16, big_endian=True)
    vin = Signal("VIN", 8, 32, multiplexer="Page", multiplexer_values=(1,))
    apart = Signal("Load", 8, 8, multiplexer="Page", multiplexer_values=(2,))
    together = message(selector, vin, shadow, apart)
    assert suspects_in(together, {}) == {"VIN": "identity", "Raw": "identity"}
    assert suspects_in(together, {"Raw": "plain"}) == {"VIN": "identity"}


def test_the_raw_bytes_of_a_diagnostic_reply_are_suspect():
    assert suspects_in(message(Signal("Bytes", 0, 64), can_id=0x7E8), {}) == {"Bytes": "identity"}


def test_the_built_in_roles_name_shipped_signals_in_the_roles_units():
    units = {
        (m.name, s.name): s.unit for d in shipped_databases() for m in d.messages for s in m.signals
    }
    for role in KNOWN:
        assert role.message == "GNSS" or units[role.message, role.signal] == ROLE_UNITS[role.role]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (
            "model3dbc/Model3CAN.dbc",
            {"VINA405": "identity", "GPSLatitude04F": "position", "Elevation3D8": "position"}
            | {"RCM_lateralAccel": None, "RCM_longitudinalAccel": None},
        ),
        (
            "opendbc/ford_lincoln_base_pt.dbc",
            {f"GPS_Latitude_{part}": "position" for part in ("Degrees", "Minutes", "Min_dec")}
            | {"ScLocLattDeg_An_RqCld": "position", "VehLat2_A_Actl": None},
        ),
        (
            "opendbc/gm_global_a_lowspeed_1818125.dbc",
            {"PsngSysLat": "position", "PsngSysLatGroup": "position", "PsngSysHding": "position"}
            | {"VehIdNmDig2_9": "identity", "VSELatAcc": None, "VSELatAccGroup": None},
        ),
    ],
)
def test_makers_awkward_signals(recordings, path, expected):
    messages = loaded(recordings / "dbc" / path).messages
    found = {name: kind for m in messages for name, kind in suspects_in(m, {}).items()}
    assert set(expected) <= {signal.name for m in messages for signal in m.signals}
    assert {name: found.get(name) for name in expected} == expected
