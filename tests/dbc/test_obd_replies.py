import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from odolake_dbc.decoder import Decoder
from odolake_dbc.obd.codes import codes_of, describe
from odolake_dbc.obd.replies import split_reply
from odolake_dbc.obd.table import pids
from odolake_wire.frames import FD, Frame, Frames
from tests.dbc.decoding import by_signal, decode, frames_of, reply, values

SPEED = "can0/7E8 OBD_0D.VehicleSpeed"
VIN = b"1ZZ0DLAKE0TEST120"


@pytest.mark.parametrize(
    ("lines", "expected", "skipped"),
    [
        (["7E8#03 7F 01 12"], {}, {"refused": 1}),
        (["7E8#03 7F 01 78", "7E8#03 41 0D 32"], {SPEED: [50]}, {}),
        (["7DF#02 01 0D", "7E8#04 41 0C 1A F8"], {"can0/7E8 OBD_0C.EngineSpeed": [1726]}, {}),
        (["7E8#03 41 05"], {}, {"bad_reply": 1}),
        (["7E8#02 41 05 00 00 00 00 00"], {}, {"bad_reply": 1}),
        (["7E8#04 41 0D 32 00"], {}, {"bad_reply": 1}),
        (["7E8#05 41 0D 32 0C 1A"], {}, {"bad_reply": 1}),
        (["7E8#03 41 FE 32"], {}, {"bad_reply": 1}),
        (["7E8#", "7E8#00", "7E8#F3 41 0D 32"], {}, {"bad_reply": 3}),
        (["7E8#03 61 0D 32"], {}, {"other_service": 1}),
        (["7E8#05 41 0D 28 0D 28"], {SPEED: [40]}, {}),
        (
            ["7E8#03 41 0D 7F", "7E9#03 41 0D 80"],
            {SPEED: [127], "can0/7E9 OBD_0D.VehicleSpeed": [128]},
            {},
        ),
        (["7E8#05 42 0C 00 1A F8"], {"can0/7E8 OBD_FREEZE_FRAME.EngineSpeed": [1726]}, {}),
        (["7E8#04 42 0C 1A F8"], {}, {"bad_reply": 1}),
        (["7E8#05 42 0C 01 1A F8", "7E8#05 42 02 00 00 00"], {}, {}),
        (["7E8#05 42 02 00 01 71"], {"can0/7E8 OBD_FREEZE_FRAME.P0171": [1]}, {}),
        (["7E8#04 41 54 FC 25"], {"can0/7E8 OBD_54.EvapPressureWideRange": [-987]}, {}),
        (["7E8#03 7F 03 22"], {}, {"refused": 1}),
        (["7E8#04 43 02 01 71", "7E8#01 43"], {}, {"bad_reply": 2}),
        (reply(b"\x49\x02\x01" + VIN), {}, {"other_service": 1}),
    ],
)
def test_a_reply_is_a_value_only_if_all_of_it_fits(lines, expected, skipped):
    decoded = decode(*lines)
    assert values(decoded) == expected
    assert (decoded.tally.skipped, decoded.tally.unknown) == (skipped, {})


def test_a_reply_from_an_id_that_is_no_ecus_is_no_value():
    decoded = decode("7F0#03 41 0D 32", "18DAF211#03 41 0D 32", "000007E8#03 41 0D 32")
    assert (values(decoded), len(decoded.tally.unknown)) == ({}, 3)


def test_single_frames_on_can_fd():
    forms = ["03410D32", "0003410D33".ljust(24, "C"), "03410D34".ljust(24, "C")]
    frames = Frames.of(Frame(0, "can0", 0x7E8, bytes.fromhex(form), FD) for form in forms)
    decoded = Decoder([]).decode(frames)
    assert (values(decoded), decoded.tally.skipped) == ({SPEED: [50, 51]}, {"bad_reply": 1})


def test_requests_and_flow_control_are_not_unknown_ids():
    asking = ["7DF#02010D", "7E0#300000", "18DB33F1#02010D", "18DA10F1#300000"]
    decoded = decode(*asking, "7E1#FF")
    assert (values(decoded), decoded.tally.unknown) == ({}, {("can0", 0x7E1): 1})


@pytest.mark.parametrize("payload", ["41 0D 28", "41 0C 1A F8 0D 28 05 80 11 40"])
@pytest.mark.parametrize(("step_us", "samples"), [(0, 1), (500, 1), (10_000, 2)])
def test_a_repeated_reply_is_one_sample_and_a_steady_value_is_many(payload, step_us, samples):
    decoded = decode(*reply(payload) * 2, step_us=step_us)
    assert values(decoded)[SPEED] == [40] * samples
    assert decoded.tally.skipped["repeated_reply"] == 2 - samples


def test_two_vehicles_that_say_the_same_at_once_both_keep_it():
    frames = frames_of("7E8#03410D28", "7E8#03410D28", step_us=0)
    (series,) = Decoder([]).decode(frames, np.array([0, 1], np.int32)).series
    assert series.origin.tolist() == [0, 1]


def test_six_pids_in_one_reply_take_the_time_of_its_last_frame():
    decoded = decode(*reply("41 0C1AF8 0D32 5E0064 1004D2 5BFF A6000E1B44", "18DAF110"))
    expected = {
        "EngineSpeed": 1726,
        "VehicleSpeed": 50,
        "EngineFuelRate": 5,
        "MassAirFlow": 12.34,
        "HybridBatteryCharge": 100,
        "Odometer": 92448.4,
    }
    assert by_signal(decoded) == {name: [pytest.approx(x)] for name, x in expected.items()}
    assert {(s.source, *s.time_us) for s in decoded.series} == {("can0/18DAF110", 20_000)}


def test_an_unsupported_sensor_gives_no_sample_and_no_complaint():
    decoded = decode("7E8#05 41 67 01 82 00", "7E8#04 41 15 99 FF", "7E8#03 41 06 80")
    assert by_signal(decoded) == {
        "CoolantTemperature1Supported": [1],
        "CoolantTemperature1": [90],
        "CoolantTemperature2Supported": [0],
        "OxygenSensor2Voltage": [0.765],
        "ShortTermFuelTrimBank1": [0],
    }
    assert not decoded.tally.skipped


def test_a_four_bank_engine_sends_two_trims():
    found = by_signal(decode("7E8#04 41 06 80 C0"))
    assert found == {"ShortTermFuelTrimBank1": [0], "ShortTermFuelTrimBank3": [50]}


def test_readiness_follows_the_kind_of_engine():
    petrol, diesel = (by_signal(decode(f"7E8#06 41 01 82 {b} 41 01")) for b in ("07", "0F"))
    assert (petrol["MilOn"], petrol["StoredCodeCount"]) == ([1], [2])
    assert petrol["CatalystMonitorIncomplete"] == diesel["NmhcCatalystMonitorIncomplete"] == [1]
    assert diesel["ParticulateFilterMonitorIncomplete"] == [0]
    assert "CatalystMonitorSupported" not in diesel
    assert "EvaporativeMonitorIncomplete" not in petrol


def test_codes_of_several_29_bit_ecus_among_stray_frames():
    lines = ["18DAF111#03410D00", "18DAF128#024700", "18DAF111#06470201710420"]
    assert values(decode(*lines)) == {
        "can0/18DAF111 OBD_0D.VehicleSpeed": [0],
        "can0/18DAF111 OBD_DTC_PENDING.Count": [2],
        "can0/18DAF111 OBD_DTC_PENDING.P0171": [1],
        "can0/18DAF111 OBD_DTC_PENDING.P0420": [1],
        "can0/18DAF128 OBD_DTC_PENDING.Count": [0],
    }


@pytest.mark.parametrize(("service", "message"), [("43", "STORED"), ("4A", "PERMANENT")])
def test_each_read_gives_a_count_and_its_codes_at_one_time(service, message):
    decoded = decode(*reply(f"{service} 05 0133 4123 9ABC C100 0133"), *reply(f"{service} 00"))
    assert {series.message for series in decoded.series} == {f"OBD_DTC_{message}"}
    assert by_signal(decoded)["Count"] == [4, 0]
    times = {series.signal: series.time_us.tolist() for series in decoded.series}
    codes = dict.fromkeys(["P0133", "C0123", "B1ABC", "U0100"], times["Count"][:1])
    assert times == {"Count": [10_000, 20_000], **codes}


def test_codes_of_one_reply():
    assert codes_of(bytes.fromhex("47 02 0171 0420")) == ["P0171", "P0420"]
    assert codes_of(bytes.fromhex("43 00")) == []
    for wrong in ("", "43", "7F 03 11", "43 02 0171", "41 00", "47 0133 0000 0000"):
        assert codes_of(bytes.fromhex(wrong)) is None


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("P0171", "Too Lean"),
        ("P1171", "Maker's own powertrain code"),
        ("B0FFF", "Standard body code"),
        ("SPN100_FMI1", "Engine oil pressure: below its normal range"),
        ("SPN520200_FMI25", "Maker's own parameter 520200: failure mode 25"),
    ],
)
def test_codes_are_described(code, words):
    assert words in describe(code)


@given(st.lists(st.sampled_from(sorted(pids())), min_size=1, max_size=6, unique=True), st.data())
def test_any_pids_come_apart_as_they_were_joined(numbers, data):
    sizes = [pids()[number].length for number in numbers]
    pieces = [data.draw(st.binary(min_size=size, max_size=size)) for size in sizes]
    payload = b"\x41" + b"".join(bytes([n]) + x for n, x in zip(numbers, pieces, strict=True))
    assert split_reply(payload) == list(zip(numbers, pieces, strict=True))
    apart = [reply(bytes([0x41, n]) + x) for n, x in zip(numbers, pieces, strict=True)]
    assert values(decode(*reply(payload))) == values(decode(*(x for each in apart for x in each)))


@given(st.sampled_from(b"\x41\x42\x43\x47\x7f"), st.binary(max_size=30))
def test_any_bytes_are_read_the_same_alone_and_in_a_recording(service, rest):
    payload = bytes([service]) + rest
    messages = {series.message for series in decode(*reply(payload)).series}
    if service == 0x41:
        assert messages == {f"OBD_{pid:02X}" for pid, _ in split_reply(payload) or ()}
    elif service != 0x42:
        assert split_reply(payload) is None
        assert bool(messages) == (codes_of(payload) is not None)


def test_ten_thousand_vehicles_in_one_call_each_keep_their_own_values():
    vehicle = np.arange(10_000, dtype=np.int32)
    frames = frames_of(*reply("41 0D00 0C1AF8 0580 1140")).take(np.tile([0, 1], len(vehicle)))
    frames.data[::2, 4] = vehicle % 251
    found = {each.signal: each for each in Decoder([]).decode(frames, vehicle.repeat(2)).series}
    assert len(found) == 4
    assert np.array_equal(found["VehicleSpeed"].origin, vehicle)
    assert np.array_equal(found["VehicleSpeed"].value, vehicle % 251)
