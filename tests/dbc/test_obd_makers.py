import pytest

from odolake_dbc.decoder import Decoder
from odolake_dbc.obd.makers import requests
from odolake_wire.frames import EXTENDED, FD, Frame, Frames
from tests.dbc.decoding import by_signal, dbc, decode, reply, values


def maker_dbc(can_id=0x7EC, length=24, service=0x62, did=0x0101):
    return dbc(f"""
BO_ {can_id} Battery: {length} X
 SG_ Service M : 15|8@0+ (1,0) [0|0] "" X
 SG_ Did m{service}M : 23|16@0+ (1,0) [0|0] "" X
 SG_ Near m{did} : 39|8@0+ (1,0) [0|0] "" X
 SG_ Far m{did} : 111|16@0+ (1,0) [0|0] "" X
SG_MUL_VAL_ {can_id} Did Service {service}-{service};
SG_MUL_VAL_ {can_id} Near Did {did}-{did};
SG_MUL_VAL_ {can_id} Far Did {did}-{did};
""")


BATTERY = "62 0101 07 0000000000000000 0102"
SPEED_ONLY = """
BO_ 2024 Mine: 8 X
 SG_ Length : 7|8@0+ (1,0) [0|0] "" X
 SG_ Service M : 13|6@0+ (1,0) [0|0] "" X
 SG_ Pid m1M : 23|8@0+ (1,0) [0|0] "" X
 SG_ Speed m13 : 31|8@0+ (1,0) [0|0] "" X
SG_MUL_VAL_ 2024 Pid Service 1-1;
SG_MUL_VAL_ 2024 Speed Pid 13-13;
"""


@pytest.mark.parametrize("can_id", ["7EC", "7BB", "18DAF110", "17FE007B"])
def test_signals_count_one_length_byte_however_many_frames_carry_them(can_id):
    database = maker_dbc(int(can_id, 16) | EXTENDED * (len(can_id) == 8))
    found = values(decode(*reply(BATTERY, can_id), *reply("62 0101 09", can_id), dbcs=[database]))
    assert found[f"can0/{can_id} Battery.Near"] == [7, 9]
    assert found[f"can0/{can_id} Battery.Far"] == [258]


def test_the_same_ecu_still_gives_its_standard_values_and_codes():
    lines = [*reply(BATTERY, "7EC"), "7EC#03410D32", "7EC#0443010171", "7EC#037F2231"]
    decoded = decode(*lines, dbcs=[maker_dbc()])
    assert {"Far": [258], "VehicleSpeed": [50], "P0171": [1]}.items() <= by_signal(decoded).items()
    assert decoded.tally.skipped == {"refused": 1}


def test_a_dbc_of_service_01_wins_and_sees_each_pid_of_a_reply():
    lines = ["7E8#03410D32", *reply("41 0C1AF8 0580 0D33"), "7E8#04410D3400", "7E8#0341FE01"]
    assert values(decode(*lines, dbcs=[dbc(SPEED_ONLY)])) == {
        "can0/7E8 Mine.Length": [3, 4, 3, 3, 3],
        "can0/7E8 Mine.Service": [1] * 5,
        "can0/7E8 Mine.Pid": [0x0D, 0x0C, 0x05, 0x0D, 0xFE],
        "can0/7E8 Mine.Speed": [50, 51],
    }


def test_a_dbc_that_makes_a_plain_message_of_an_obd_id_wins():
    text = 'BO_ 2024 Mine: 8 X\n SG_ Fourth : 24|8@1+ (1,0) [0|0] "" X\n'
    assert values(decode("7E8#03410D32", dbcs=[dbc(text)])) == {"can0 Mine.Fourth": [50]}


@pytest.mark.parametrize(("service", "did"), [(0x49, 0x0201), (0x62, 0xF190)])
def test_no_dbc_brings_out_the_vin(service, did):
    database = maker_dbc(service=service, did=did)
    payload = bytes([service]) + did.to_bytes(2) + b"1ZZ0DLAKE0TEST120"
    assert values(decode(*reply(payload, "7EC"), dbcs=[database])) == {}
    assert requests(database.database) == []


def test_a_value_with_no_multiplexer_is_not_read_from_other_replies():
    text = """
BO_ 1979 Cabin: 54 X
 SG_ Service M : 15|8@0+ (1,0) [0|0] "" X
 SG_ Did m98 : 23|16@0+ (1,0) [0|0] "" X
 SG_ Inside m256 : 32|8@1+ (1,0) [0|0] "" X
 SG_ Outside : 40|8@1+ (1,0) [0|0] "" X
"""
    found = by_signal(decode("7BB#056201001507", "7BB#05620102FFFF", dbcs=[dbc(text)]))
    assert (found["Inside"], found["Outside"]) == ([21], [7])


@pytest.mark.parametrize(("length", "expected"), [(20, None), (64, None), (19, [0x62])])
def test_only_a_length_that_no_frame_has_shows_a_flat_message_to_be_a_transfer(length, expected):
    text = f"""
BO_ 1979 Long: {length} X
 SG_ Second : 8|8@1+ (1,0) [0|0] "" X
"""
    found = values(decode(*reply(BATTERY, "7BB"), dbcs=[dbc(text)]))
    assert found.get("can0/7BB Long.Second") == expected
    assert ("can0 Long.Second" in found) == (expected is None)


def test_a_reply_in_one_can_fd_frame():
    data = bytes([0, len(bytes.fromhex(BATTERY))]) + bytes.fromhex(BATTERY).ljust(62, b"\0")
    decoded = Decoder([maker_dbc(length=64)]).decode(Frames.of([Frame(0, "fd", 0x7EC, data, FD)]))
    assert values(decoded)["fd/7EC Battery.Far"] == [258]


def test_a_can_fd_frame_padded_past_its_message_is_no_transfer():
    padded = dbc('BO_ 1792 Odd: 13 X\n SG_ Last : 96|8@1+ (1,0) [0|0] "" X\n')
    decoded = Decoder([padded]).decode(Frames.of([Frame(0, "fd", 0x700, bytes(range(16)), FD)]))
    assert values(decoded) == {"fd Odd.Last": [12]}


def test_a_multiplexer_that_counts_past_the_services_is_no_service():
    cells = (f' SG_ Cell{n} m{n} : 16|8@1+ (1,0) [0|0] "" X\n' for n in range(1, 101))
    pack = dbc('BO_ 1792 Pack: 8 X\n SG_ N M : 8|8@1+ (1,0) [0|0] "" X\n' + "".join(cells))
    assert by_signal(decode("700#FF0207", dbcs=[pack])) == {"N": [2], "Cell2": [7]}


def test_requests_on_a_makers_id_are_not_unknown():
    decoded = decode("79B#022101", "79B#300000", "79B#0102", dbcs=[maker_dbc(0x7BB)])
    assert decoded.tally.unknown == {("can0", 0x79B): 1}


@pytest.mark.parametrize(
    ("reply_id", "expected"),
    [
        (0x7EC, [(0x7E4, 0x0101)]),
        (EXTENDED | 0x18DAF110, [(EXTENDED | 0x18DA10F1, 0x0101)]),
        (EXTENDED | 0x17FE007B, []),
        (0x123, []),
    ],
)
def test_requests_go_only_where_a_convention_says(reply_id, expected):
    assert requests(maker_dbc(reply_id).database) == expected
