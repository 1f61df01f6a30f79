import pytest

from odolake_dbc.shipped import fms_database
from tests.dbc.decoding import J1939, by_signal, dbc, decode, transfer, values

ENGINE = "0CF00400#F07D85A00FFFFF85"
TWO_FAULTS = bytes.fromhex("04FF 64000101 00F0E305")
PAYLOAD = bytes(range(1, 21))


def message(can_id, name="Mine", layout="24|16@1+ (0.125,0)", length=8):
    return f'BO_ {can_id | 1 << 31} {name}: {length} X\n SG_ Value : {layout} [0|0] "" X\n'


def long_dbc(can_id):
    return [dbc(message(can_id, layout="152|8@1+ (1,0)", length=20) + J1939)]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (message(0x0CF004FE) + J1939, "Mine"),
        (message(0x18F00417) + J1939, "Mine"),
        (message(0x0CF004FE), "Mine"),
        (message(0x0CF00417, "EEC1"), "EEC1"),
    ],
)
def test_a_message_is_matched_by_pgn_and_the_users_dbc_wins(text, name):
    assert values(decode(ENGINE, dbcs=[dbc(text)])) == {f"can0/00 {name}.Value": [500]}


def test_senders_stay_apart_and_priorities_do_not():
    lines = [ENGINE, "0CF00401#FFFFFF0010FFFFFF", "18F00400#FFFFFF0020FFFFFF", ENGINE]
    found = values(decode(*lines))
    assert found["can0/00 EEC1.EngineSpeed"] == [500, 1024, 500]
    assert found["can0/01 EEC1.EngineSpeed"] == [512]


@pytest.mark.parametrize("raw", ["FFFF", "00FE", "00FB"])
def test_not_available_and_error_give_no_sample(raw):
    decoded = decode(f"0CF00400#F07D85{raw}FFFF85", dbcs=[dbc(message(0x0CF004FE))])
    assert (values(decoded), decoded.tally.skipped) == ({}, {"not_available": 1})


@pytest.mark.parametrize(
    ("layout", "names", "expected"),
    [
        ("0|1@1+", "", [0, 1, 0, 1]),
        ("0|2@1+", "", [0, 1]),
        ("0|2@1+", '2 "Error" 3 "Not available"', [0, 1]),
        ("0|2@1+", '2 "High beam" 3 "Don\'t care"', [0, 1, 2]),
        ("0|4@1+", "", [12, 13]),
        ("0|8@1+", '252 "Park"', [252]),
        ("0|8@1-", "", [-4, -3, -2, -1]),
    ],
)
def test_the_top_values_are_no_state_unless_they_are_named(layout, names, expected):
    text = message(0x18FF00FE, layout=f"{layout} (1,0)")
    text += f"VAL_ {0x98FF00FE} Value {names} ;\n" if names else ""
    lines = [f"18FF0021#{raw}" for raw in ("FC", "FD", "FE", "FF")]
    assert by_signal(decode(*lines, dbcs=[dbc(text)])) == {"Value": expected}


def test_a_dbc_that_tells_senders_or_receivers_apart_is_followed():
    named = {
        0x18FF0001: "FromOne",
        0x18FF0002: "FromTwo",
        0x0C0000FE: "ToEngine",
        0x0C000FFE: "ToF",
    }
    text = "".join(message(can_id, name, "0|8@1+ (1,0)") for can_id, name in named.items())
    lines = ["18FF0001#01", "0CFF0002#02", "18FF0003#03", "0C000003#04", "0C000F03#05"]
    assert values(decode(*lines, dbcs=[dbc(text + J1939)])) == {
        "can0/01 FromOne.Value": [1],
        "can0/02 FromTwo.Value": [2],
        "can0/03 ToEngine.Value": [4],
        "can0/03 ToF.Value": [5],
    }


def test_fms_invents_nothing_where_29_bit_ids_are_not_j1939():
    lines = [ENGINE, "18FECA00#04FF64000101FFFF", *transfer(0xFECA, TWO_FAULTS)]
    decoded = decode(*lines, dbcs=[dbc(message(0x10242040))])
    assert (values(decoded), decoded.tally.unknown.total()) == ({}, 5)
    assert values(decode(*lines, dbcs=[dbc(message(0x10242040), bus="can1")]))


@pytest.mark.parametrize("line", ["0CF00400#F07D85A00F", "0DF00400#" + "00" * 8, ENGINE + "00" * 4])
def test_fms_takes_only_frames_of_its_own_size_and_page(line):
    decoded = decode(line)
    assert (values(decoded), decoded.tally.unknown.total()) == ({}, 1)


def test_the_frames_of_an_nmea_2000_fast_packet_are_not_read_as_its_message():
    decoded = decode(
        "0DF80500#402B010203040506", dbcs=[dbc(message(0x0DF805FE, length=43) + J1939)]
    )
    assert (values(decoded), decoded.tally.unknown.total()) == ({}, 1)


def test_fms_names_neither_vehicle_nor_driver():
    pgns = {each.can_id >> 8 & 0xFFFF for each in fms_database().messages}
    assert not pgns & {0xFEEC, 0xFE6B}
    decoded = decode(*transfer(0xFEEC, b"1ZZ0DLAKE0TEST120*"))
    assert (values(decoded), decoded.tally.unknown) == ({}, {})
    assert decoded.tally.skipped == {"unknown_pgn": 1}


def test_dm1_in_frames_and_in_transfers_is_one_history():
    one, none = "18FECA00#04FF64000101FFFF", "18FECA00#00FF00000000FFFF"
    old_none, silent = "18FECA00#00FFFFFFFFFFFFFF", "18FECA00#" + "FF" * 8
    decoded = decode(one, *transfer(0xFECA, TWO_FAULTS), none, old_none, silent)
    faults = {name: found for name, found in values(decoded).items() if "J1939_DM1" in name}
    assert faults == {
        "can0/00 J1939_DM1.Count": [1, 2, 0, 0],
        "can0/00 J1939_DM1.SPN100_FMI1": [1, 1],
        "can0/00 J1939_DM1.SPN520192_FMI3": [1],
    }
    assert by_signal(decoded)["AmberWarningLamp"] == [1, 1, 0, 0]


def test_transfers_of_two_senders_and_to_two_receivers_interleave():
    routes = [(1, 0xFF), (2, 0xFF), (1, 0x21)]
    streams = [
        transfer(0xFF10, PAYLOAD[:-1] + bytes([n]), *route) for n, route in enumerate(routes)
    ]
    lines = [line for turn in zip(*streams, strict=True) for line in turn]
    found = values(decode(*lines, dbcs=long_dbc(0x18FF10FE)))
    assert found == {"can0/01 Mine.Value": [0, 2], "can0/02 Mine.Value": [1]}


def test_a_transfer_with_clear_to_send_and_packets_asked_for_again():
    opening, one, two, three = transfer(0xEF00, PAYLOAD, sender=1, receiver=0x21)
    clear, again, done = (f"1CEC0121#{x}00EF00" for x in ("110201FFFF", "110301FFFF", "13140003FF"))
    lines = [opening, clear, one, two, again, one, two, three, done]
    decoded = decode(*lines, dbcs=long_dbc(0x18EFFEFE))
    assert values(decoded) == {"can0/01 Mine.Value": [20]}
    assert (decoded.tally.unknown, decoded.tally.skipped) == ({}, {})


def test_a_broken_transfer_gives_no_value_and_spares_the_next():
    opening, one, two, three = whole = transfer(0xFF10, PAYLOAD)
    other = transfer(0xFF10, bytes(20))
    unsound = opening.replace("#20140003", "#20140004")
    for broken in (
        [opening, one, three],
        [opening, two, one, three],
        [opening, one, two],
        [one, two, three],
        [opening, one, two, three[:-4]],
        [opening, one, two, *other[1:]],
        [opening, one, unsound, two, three],
    ):
        assert by_signal(decode(*broken, *whole, dbcs=long_dbc(0x18FF10FE))) == {"Value": [20]}
    assert not decode(*whole, dbcs=long_dbc(0x18FF10FE), step_us=1_300_000).series
