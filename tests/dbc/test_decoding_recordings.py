"""Real recordings: their known answers, and cantools' value for every frame."""

import re

import cantools
import pytest

from odolake_dbc.decoder import Decoder
from odolake_dbc.layout import BusDatabase
from odolake_dbc.load import load_dbc
from odolake_dbc.logs import open_log
from odolake_dbc.obd.makers import requests
from odolake_wire.frames import EXTENDED, ID_MASK, Frames
from tests.dbc.decoding import HEADER, by_signal, values

START_US = 1_670_000_000_000_000


@pytest.fixture
def read(recordings):
    def read(log, bus=None, **options):
        (path,) = (recordings / "can").glob(f"*/{log}")
        frames = Frames.concat(list(open_log(path, **options).chunks()))
        return frames.take(frames.bus == frames.buses.index(bus)) if bus else frames

    return read


@pytest.fixture
def dbc_path(recordings):
    return lambda name: next((recordings / "dbc").glob(f"*/{name}"))


def decoded_with(frames, *paths):
    return Decoder([BusDatabase(None, load_dbc(path)) for path in paths]).decode(frames)


def test_obd_needs_no_dbc_and_agrees_with_another_makers_table(read, dbc_path):
    frames = read("car_obd2_gnss_164_04.MF4", "1")
    ours = values(decoded_with(frames))
    assert max(ours["1/7E8 OBD_0D.VehicleSpeed"]) == 86
    assert sum(map(len, ours.values())) == (frames.can_id == 0x7E8).sum()

    theirs = values(decoded_with(frames, dbc_path("OBD-v4.4.dbc")))
    assert not any("OBD_0D" in name for name in theirs)
    for name, found in ours.items():
        pid = name.partition("OBD_")[2][:2]
        (same,) = (each for other, each in theirs.items() if f".S01PID{pid}_" in other)
        assert found == pytest.approx(same, rel=1e-4)


def test_a_truck_gives_the_same_speeds_with_a_dbc_and_without(read, dbc_path):
    frames = read("j1939_gnss.MF4", "1")
    path = dbc_path("CSS-Electronics-SAE-J1939-DEMO.dbc")
    shipped, given = values(decoded_with(frames)), values(decoded_with(frames, path))
    oracle = cantools.database.load_file(path)
    for message, count in zip(oracle.messages, (12_719, 1_272), strict=True):
        (signal,) = message.signals
        own = frames.take(frames.can_id >> 8 & 0xFFFF == message.frame_id >> 8 & 0xFFFF)
        expected = [message.decode(row.data)[signal.name] for row in own.rows()]
        name = f"1/00 {message.name}.{signal.name}"
        assert len(expected) == count
        assert shipped[name] == given[name] == expected
    assert shipped["1/00 J1939_DM1.Count"] == [4] * 127
    assert shipped["1/00 J1939_DM1.SPN3216_FMI20"] == [1] * 127


def test_a_trucks_long_message_is_reassembled(read, dbc_path):
    decoded = decoded_with(read("j1939_gnss.MF4", "1"), dbc_path("tp_j1939.dbc"))
    assert by_signal(decoded)["EngineSpeedAtPoint5"] == [0x3458 / 8] * 25


def test_state_of_charge_of_two_electric_cars(read, dbc_path):
    kona = by_signal(decoded_with(read("kona_uds.MF4"), dbc_path("tp_uds.dbc")))
    assert set(kona["M_SID_0x220101_StateOfChargeBMS"]) == {50}
    assert requests(load_dbc(dbc_path("tp_uds.dbc"))) == [(0x7B3, 0x0100), (0x7E4, 0x0101)]
    leaf = decoded_with(read("leaf_uds_gnss.MF4", "1"), dbc_path("tp_uds_nissan.dbc"))
    assert by_signal(leaf)["SoC"][0] == pytest.approx(89.2286)
    assert not leaf.tally.unknown


def test_a_scan_gives_standard_values_and_nothing_of_the_vin(read):
    decoded = decoded_with(read("221210-*.csv", start_us=START_US))
    messages = {series.message for series in decoded.series}
    assert "OBD_00" in messages
    assert all(message.startswith("OBD_") for message in messages)
    assert not {can_id for _, can_id in decoded.tally.unknown} & {0x7DF, 0x7E4, 0x7EC}


@pytest.mark.parametrize(
    ("log", "bus", "dbc"),
    [
        ("rav4.log", "can0", "toyota_rav4_2017_pt_generated.dbc"),
        ("car_obd2_gnss_164_05.MF4", "2", "canmod-gps.dbc"),
        ("230112-*.csv", "0", "pcan.dbc"),
        ("230112-*.csv", "1", "hyundai_kia_generic.dbc"),
    ],
)
def test_each_value_equals_cantools(read, dbc_path, log, bus, dbc):
    frames = read(log, bus, start_us=START_US if log.endswith(".csv") else None)
    # cantools refuses some of these files for their comments, so it gets the layouts alone.
    text = dbc_path(dbc).read_text(errors="replace")
    layouts = re.findall(r"(?m)^ *(?:BO_|SG_|SG_MUL_VAL_|SIG_VALTYPE_) +\w.*\n", text)
    oracle = cantools.database.load_string(HEADER + "".join(layouts), "dbc", strict=False)
    messages = {each.frame_id: each for each in oracle.messages}
    expected = {}
    for row in frames.rows():
        message = messages.get(row.can_id & ID_MASK)
        if message and message.is_extended_frame == bool(row.can_id & EXTENDED):
            for name, value in message.decode(row.data, False, allow_truncated=True).items():
                expected.setdefault(f"{bus} {message.name}.{name}", []).append(value)
    assert len(expected) > 20
    assert values(decoded_with(frames, dbc_path(dbc))) == expected
