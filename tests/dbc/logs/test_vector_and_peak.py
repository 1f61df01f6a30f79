import gzip
import random
import struct

import can
import pytest

from odolake_dbc.logs import open_log
from odolake_wire.errors import OdolakeError
from odolake_wire.frames import BITRATE_SWITCH, ERROR_PASSIVE, EXTENDED, FD, REMOTE, Frame
from tests.dbc.logs.reading import HOUR_US, START_US, read, saved, traffic, written_by_python_can

ASC = "date Fri May 17 10:00:00.000 am 2024\nbase hex  timestamps absolute\n"
TRC = ";$FILEVERSION=2.1\n;$STARTTIME=45429.375\n;$COLUMNS=N,O,T,B,I,d,R,L,D\n"


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("writer", [can.ASCWriter, can.BLFWriter, can.TRCWriter])
def test_what_python_can_writes(tmp_path, writer, seed):
    full = writer is not can.TRCWriter
    rows = traffic(buses=("1", "2", "12"), fd=full, remote=full, seed=seed)
    written_by_python_can(writer(tmp_path / "log"), rows)
    packed = saved(tmp_path, gzip.compress((tmp_path / "log").read_bytes()), "packed")
    with pytest.raises(OdolakeError, match="--timezone"):
        open_log(packed)
    assert read(tmp_path / "log", start_us=START_US) == (rows, {})
    assert read(packed, 999, start_us=START_US) == (rows, {})


def test_blf_start_is_local_and_a_cut_file_gives_what_is_whole(tmp_path):
    rows = traffic()
    written_by_python_can(can.BLFWriter(tmp_path / "log", max_container_size=2000), rows)
    assert read(tmp_path / "log", zone="Europe/Berlin")[0][0].time_us == START_US - 2 * HOUR_US
    found, skipped = read(saved(tmp_path, (tmp_path / "log").read_bytes()[:-700]), zone="UTC")
    assert 200 < len(found) < len(rows)
    assert (found, skipped) == (rows[: len(found)], {"cut_record": 1})


@pytest.mark.parametrize(
    ("date", "offset_us"),
    [
        ("Fre Mai 17 10:00:00.250 2024", 250_000),
        ("Fri May 17 10:00:00 pm 2024", 12 * HOUR_US),
        ("Fri May 17 12:00:00.000 AM 2024", -10 * HOUR_US),
        ("Fri May 17 22:00:00 pm 2024", 12 * HOUR_US),
        ("Son Mär 17 09:00:00 2024", -61 * 24 * HOUR_US),
    ],
)
def test_asc_dates(tmp_path, date, offset_us):
    path = saved(tmp_path, f"date {date}\nbase dec\n 0.5 1 291x Rx d 1 255\n".encode("cp1252"))
    expected = Frame(START_US + offset_us + 500_000, "1", EXTENDED | 291, b"\xff")
    assert read(path, zone="Europe/Berlin") == ([expected], {})


def test_asc_relative_times_count_from_any_event(tmp_path):
    text = ASC.replace("absolute", "relative")
    text += " 1.0 1 123 Rx d 0\n 0.5 1 ErrorFrame\n 0.25 1 Statistic: D 0\n 1,0 2 123 Rx d 0\n"
    rows, skipped = read(saved(tmp_path, text), zone="Europe/Berlin")
    assert [(row.time_us - START_US, row.bus) for row in rows] == [(10**6, "1"), (2_750_000, "2")]
    assert skipped == {"error_frame": 1}


def test_asc_goes_on_after_a_bad_line(tmp_path):
    lines = [
        "1.0 1 123 Rx d 2 01 ZZ",
        "1.0 1 123 Rx d 2 01",
        "2.0 1 123 Rx d 1 07",
        "3.0 1 123 Rx d 1 0",
    ]
    assert read(saved(tmp_path, "Drive 7\n" + ASC + "\n".join(lines)), start_us=START_US) == (
        [Frame(START_US, "1", 0x123, b"\7")],
        {"unreadable_line": 2, "cut_line": 1},
    )


def test_asc_with_no_date_needs_a_start(tmp_path):
    with pytest.raises(OdolakeError, match="--start"):
        open_log(saved(tmp_path, "base hex\n 1.0 1 123 Rx d 0\n"), zone="UTC")


def test_asc_in_decimal_equals_python_can(tmp_path):
    dice, text = random.Random(1), ASC.replace("hex", "dec") + "no internal events logged\n"
    for count in range(300):
        data = [str(dice.randrange(256)) for _ in range(dice.randrange(9))]
        text += f"{count / 8:.4f} 1 {dice.randrange(1 << 29)}x Tx d {len(data)} {' '.join(data)}\n"
    rows, skipped = read(saved(tmp_path, text), 999, start_us=START_US)
    assert not skipped
    assert [(row.time_us - START_US, row.can_id - EXTENDED, row.data) for row in rows] == [
        (each.timestamp * 1e6, each.arbitration_id, each.data)
        for each in can.ASCReader(tmp_path / "log")
    ]
    ends = "40.0 1 5 Rx d 1 256\n41.0 1 5 Rx d 1 25"
    assert read(saved(tmp_path, text + ends), start_us=START_US) == (
        rows,
        {"unreadable_line": 1, "cut_line": 1},
    )


@pytest.mark.parametrize("block_bytes", [30, 1 << 20])
def test_joined_files_keep_their_own_starts(tmp_path, block_bytes):
    asc = ASC.replace("absolute", "relative") + "Begin Triggerblock Fri May 17 08:00:00 2024\n"
    asc += " 0.000000 Start of measurement\n 1.0 1 123 Rx d 0\n 1.0 1 123 Rx d 0\n"
    trc = TRC.replace(".375", ".25") + "1 7201000 DT 1 0123 Rx - 0\n2 7202000 DT 1 0123 Rx - 0\n"
    for text in (asc + asc.replace("08:", "11:"), trc + trc.replace(".25", ".375")):
        rows, _ = read(saved(tmp_path, text), block_bytes, zone="UTC")
        assert [(row.time_us - START_US) / 1e6 for row in rows] == [1, 2, 10801, 10802]


def test_asc_gaps_that_overflow_give_no_time(tmp_path):
    text = ASC.replace("absolute", "relative") + "1.0 1 123 Rx d 0\n"
    rows, skipped = read(saved(tmp_path, text + "99999999999.0 1 123 Rx d 0\n" * 9), zone="UTC")
    assert (len(rows), skipped) == (1, {"unreadable_line": 9})


@pytest.mark.parametrize("container_bytes", [7, 100, 1 << 17])
def test_blf_objects_span_containers_and_data_may_look_like_one(tmp_path, container_bytes):
    fake = b"LOBJ" + struct.pack("<HHLL", 32, 1, 48, 1)
    rows = [row._replace(data=(fake * 4)[: len(row.data)]) for row in traffic(60)]
    writer = can.BLFWriter(tmp_path / "log", max_container_size=container_bytes)
    written_by_python_can(writer, rows[:1], stop=False)
    writer.log_event("An odd LOBJ", START_US / 1e6)
    writer.on_message_received(can.Message(timestamp=START_US / 1e6, is_error_frame=True))
    written_by_python_can(writer, rows[1:], stop=False)
    while writer._buffer_size:  # `stop` writes one container, and drops what does not fit in it
        writer._flush()
    writer.stop()
    assert read(tmp_path / "log", zone="UTC") == (rows, {"error_frame": 1})


@pytest.mark.parametrize(
    ("offset", "damage"), [(0, b"XXXX"), (8, bytes(4)), (8, b"\xff" * 4)], ids=str
)
@pytest.mark.parametrize("nth", [1, 3], ids=["container", "frame"])
def test_blf_damaged_before_its_end_is_refused(tmp_path, nth, offset, damage):
    writer = can.BLFWriter(tmp_path / "log", compression_level=0, max_container_size=2000)
    written_by_python_can(writer, traffic())
    content, at = bytearray((tmp_path / "log").read_bytes()), 0
    for _ in range(nth):
        at = content.index(b"LOBJ", at + 1)
    content[at + offset : at + offset + 4] = damage
    with pytest.raises(OdolakeError, match="damaged before its end"):
        read(saved(tmp_path, content), zone="UTC")


def test_trc_kinds_of_line(tmp_path):
    lines = [
        "1 0.001 BI 2 0123 Rx - 9" + " 01" * 12,
        "2 0.002 FE 2 0123 Rx - 1 02",
        "3 0.003 ER 2 - Rx - 5 04 00 02 00 00",
        "4 0.004 ST 2 - Rx - 4 00 00 00 08",
        "5 0.005 DT 2 0123 Rx - 2 0G 00",
        "5 0.005 DT 2 0123 Rx - 2 1 00",
        "6 0.006 DT 2 0123 Rx - 3 01 02",
    ]
    assert read(saved(tmp_path, TRC + "\n".join(lines)), zone="Europe/London") == (
        [
            Frame(START_US + 1, "2", 0x123, b"\1" * 12, FD | BITRATE_SWITCH | ERROR_PASSIVE),
            Frame(START_US + 2, "2", 0x123, b"\2", FD | ERROR_PASSIVE),
        ],
        {"error_frame": 1, "unreadable_line": 2, "cut_line": 1},
    )


def test_trc_versions(tmp_path):
    old = ";$FILEVERSION=1.2\n;$STARTTIME=45429.375\n 1) 1.500 2 Rx 0123 1 07\n"
    expected = Frame(START_US + 1500, "2", 0x123, b"\7")
    assert read(saved(tmp_path, old), zone="Europe/London") == ([expected], {})
    new = TRC.replace("2.1", "3.0").replace("R,L", "R,V,S,A,r,s,L")
    new += "1 1.500 DT 2 123 Rx - - - - - - 1 07\n2 1.600 XL 2 124 Rx - 00 01 00000009 0 0 0 07\n"
    assert read(saved(tmp_path, new), zone="Europe/London") == ([expected], {"can_xl_frame": 1})
    oldest = "; Start time: 17.05.2024 09:00:00.001.0\n 1) 2 0123 1 07\n"
    assert read(saved(tmp_path, oldest), zone="Europe/London")[0][0].time_us == START_US + 3000
    with pytest.raises(OdolakeError, match=r"version 4\.0"):
        open_log(saved(tmp_path, TRC.replace("2.1", "4.0")))


def test_public_files_equal_python_can(recordings):
    paths = sorted((recordings / "can/python-can").glob("[ilst]*"))
    assert len(paths) > 20
    for path in paths:
        messages = [each for each in can.LogReader(path) if not each.is_error_frame]
        if not messages:
            with pytest.raises(OdolakeError, match="holds no CAN data frames"):
                open_log(path, zone="UTC")
            continue
        rows, skipped = read(path, zone="UTC")
        assert set(skipped) <= {"error_frame"}, path
        first = 0 if path.suffix == ".trc" else 1
        assert [(row.bus, row.can_id & ~EXTENDED, row.data) for row in rows] == [
            (str(each.channel + first), each.arbitration_id, bytes(each.data)) for each in messages
        ], path
        assert [(row.can_id >= EXTENDED, bool(row.flags & REMOTE)) for row in rows] == [
            (each.is_extended_id or each.arbitration_id > 0x7FF, each.is_remote_frame)
            for each in messages
        ], path
        assert [bool(row.flags & BITRATE_SWITCH) for row in rows] == [
            each.bitrate_switch and not each.is_remote_frame for each in messages
        ], path
        elapsed_us = [(each.timestamp - messages[0].timestamp) * 1e6 for each in messages]
        assert [row.time_us - rows[0].time_us for row in rows] == pytest.approx(elapsed_us, abs=1.5)
