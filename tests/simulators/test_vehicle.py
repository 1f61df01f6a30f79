import json
from collections import Counter, defaultdict

import can
import cantools
import h3
import numpy as np
import pytest
from click.testing import CliRunner

from odolake_collector.geo import distance_km
from odolake_sim.cli import main
from odolake_sim.vehicle import DBC_PATH, can_frames, gnss_samples, simulate, write_candump
from odolake_sim.vehicle.bus import RECEIVER_MESSAGES
from odolake_wire.frames import BITRATE_SWITCH, EXTENDED, FD, REMOTE, Frame, Frames

START_US = 1_709_251_200_000_000


@pytest.fixture(scope="module")
def car():
    return simulate(3, START_US)


@pytest.fixture(scope="module")
def decoded(car, tmp_path_factory):
    """Times and values by message and signal, as python-can and cantools read the log."""
    path = tmp_path_factory.mktemp("car") / "car.log"
    write_candump(can_frames(car).frames, path)
    database, found = cantools.database.load_file(DBC_PATH, strict=True), defaultdict(list)
    with can.CanutilsLogReader(path) as reader:
        for frame in reader:
            message = database.get_message_by_frame_id(frame.arbitration_id, frame.is_extended_id)
            assert len(frame.data) == message.length
            for signal, value in message.decode(frame.data, decode_choices=False).items():
                found[message.name, signal].append((frame.timestamp * 1e6, value))
    return {name: np.array(rows).T for name, rows in found.items()}


def test_cantools_finds_as_many_values_as_the_vehicle_counted(car, decoded):
    emitted = can_frames(car)
    assert emitted.values == {name: len(times) for name, (times, _) in decoded.items()}
    in_dbc = cantools.database.load_file(DBC_PATH).messages
    assert emitted.values.keys() == {(m.name, s.name) for m in in_dbc for s in m.signals}
    assert emitted.void_fixes == (decoded["GNSS_POSITION", "PositionValid"][1] == 0).sum() == 8
    assert (emitted.frames.can_id >= EXTENDED).any()
    assert (np.diff(emitted.frames.time_us) > 0).all()


@pytest.mark.parametrize(
    ("message", "signal", "state", "step"),
    [
        ("MOTION", "VehicleSpeed", "speed_kmh", 0.01),
        ("MOTION", "Acceleration", "acceleration_ms2", 0.01),
        ("MOTION", "YawRate", "yaw_rate_dps", 0.1),
        ("ENGINE", "EngineSpeed", "engine_rpm", 0.25),
        ("ENGINE", "FuelRate", "fuel_rate_lph", 0.01),
        ("ENGINE", "Gear", "gear", 1),
        ("STATUS", "Odometer", "odometer_km", 0.001),
        ("STATUS", "CoolantTemperature", "coolant_c", 1),
    ],
)
def test_cantools_decodes_the_truth(car, decoded, message, signal, state, step):
    time_us, value = decoded[message, signal]
    truth = getattr(car.states, state)[car.states.time_us.searchsorted(time_us + 1, "right") - 1]
    assert np.ptp(truth) > step
    assert np.abs(value - truth).max() <= step * 0.5001


def test_the_vin_is_spelt_in_three_parts(car, decoded):
    parts = [int(decoded["VIN", name][1][0]) for name in ("VinStart", "VinMiddle", "VinEnd")]
    assert b"".join(part.to_bytes(6).lstrip(b"\0") for part in parts).decode() == car.vin
    assert len(car.vin) == 17


def test_fixes_are_noisy_void_at_first_and_drift_while_parked(car, decoded):
    (time_us, latitude), (_, longitude), (_, valid) = (
        decoded["GNSS_POSITION", name] for name in ("Latitude", "Longitude", "PositionValid")
    )
    truth = car.states.take(car.states.time_us.searchsorted(time_us, "right") - 1)
    error_m = 1000 * distance_km(latitude, longitude, truth.latitude, truth.longitude)
    assert np.abs([latitude[valid == 0], longitude[valid == 0]]).max() < 1e-9
    assert 0.5 < error_m[(valid == 1) & truth.running].mean() < 4
    assert 4 < error_m[~truth.running].mean() < 15
    samples = [row for row in gnss_samples(car).rows() if row.name.signal == "Latitude"]
    assert [row.value for row in samples] == pytest.approx(latitude[valid == 1], abs=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_the_truth_of_a_trip_agrees_with_its_motion(seed):
    vehicle = simulate(seed, START_US, days=2, trips_a_day=1 + seed % 4)
    assert len(vehicle.trips) == 2 * (1 + seed % 4)
    every = vehicle.states
    assert (np.diff(every.time_us) > 0).all()
    steps_km = distance_km(
        every.latitude[1:], every.longitude[1:], every.latitude[:-1], every.longitude[:-1]
    )
    total_km = sum(trip.distance_km for trip in vehicle.trips)
    assert steps_km.max() < 0.003  # it starts where it was parked
    assert steps_km.sum() == pytest.approx(total_km, rel=0.002)
    assert np.ptp(every.odometer_km) == pytest.approx(total_km)
    for trip in vehicle.trips:
        states = every.take((every.time_us >= trip.start_us) & (every.time_us <= trip.end_us))
        assert states.running.all() and states.speed_kmh[[0, -1]].max() < 1
        assert states.speed_kmh.sum() / 36_000 == pytest.approx(trip.distance_km, rel=1e-4)
        assert 25 < states.speed_kmh.max() == trip.top_speed_kmh < 100
        assert states.acceleration_ms2.min() > -6.01 and states.acceleration_ms2.max() < 2
        harsh = states.acceleration_ms2 < -3
        assert (harsh[1:] & ~harsh[:-1]).sum() == trip.harsh_brakings
        cornering_ms2 = np.radians(states.yaw_rate_dps) * states.speed_kmh / 3.6
        assert np.abs(cornering_ms2).max() < 3


def test_a_fleet_shares_roads_stops_and_sometimes_brakes_hard():
    fleet = [simulate(seed, START_US) for seed in range(10)]
    visits = Counter()
    for states in (vehicle.states for vehicle in fleet):
        points = zip(states.latitude[::20], states.longitude[::20], strict=True)
        visits.update({h3.latlng_to_cell(*point, 10) for point in points})
    assert max(visits.values()) == 10
    assert len(visits) / 4 < sum(count > 1 for count in visits.values()) < len(visits)
    trips = [(vehicle.states, trip) for vehicle in fleet for trip in vehicle.trips]
    assert 0 < sum(trip.harsh_brakings for _, trip in trips) < len(trips)
    assert any(
        (s.speed_kmh[(s.time_us > t.start_us) & (s.time_us < t.end_us)] == 0).sum() > 50
        for s, t in trips
    )


def test_a_seed_decides_everything(car):
    again, other = simulate(3, START_US), simulate(4, START_US)
    assert again.trips == car.trips != other.trips
    assert can_frames(again).frames.rows() == can_frames(car).frames.rows()


def test_what_each_policy_may_store(car):
    emitted = can_frames(car, messages=(*RECEIVER_MESSAGES, "VIN"))
    fixes = emitted.values["GNSS_POSITION", "Latitude"]
    totals = [emitted.storable(location).total() for location in ("exact", "coarse", "none")]
    assert totals == [7 * fixes, 5 * fixes - 2 * emitted.void_fixes, 3 * fixes]


def test_candump_of_each_kind_of_frame(tmp_path):
    frames = [
        Frame(1_000_001, "can0", 0x123, b"\x0a\xff"),
        Frame(2_000_000, "obd", EXTENDED | 0x123, b""),
        Frame(3_000_000, "can0", 0x7, b"", REMOTE),
        Frame(4_000_000, "can0", 0x123, b"\x01" * 12, FD | BITRATE_SWITCH),
    ]
    write_candump(Frames.of(frames), tmp_path / "a.log")
    assert (tmp_path / "a.log").read_text().splitlines() == [
        "(0000000001.000001) can0 123#0AFF",
        "(0000000002.000000) obd 00000123#",
        "(0000000003.000000) can0 007#R",
        "(0000000004.000000) can0 123##1" + "01" * 12,
    ]


def test_the_command_writes_a_log_and_overwrites_none(car, tmp_path):
    arguments = ["drive", str(tmp_path / "car.log"), "--seed", "3", "--start", "2024-03-01"]
    truth = json.loads(CliRunner().invoke(main, arguments).stdout)
    assert truth["trips"] == [vars(trip) for trip in car.trips]
    again = CliRunner().invoke(main, [*arguments, "--days", "2"])
    assert again.exit_code == 1 and "name a new file" in again.output
    assert len((tmp_path / "car.log").read_text().splitlines()) == truth["frames"]


def test_the_command_overwrites_no_other_dbc(tmp_path):
    (mine := tmp_path / "car.dbc").write_text("my own")
    result = CliRunner().invoke(main, ["drive", str(tmp_path / "car.log"), "--dbc", str(mine)])
    assert result.exit_code == 1 and "car.dbc exists" in result.output
    assert mine.read_text() == "my own" and not (tmp_path / "car.log").exists()
