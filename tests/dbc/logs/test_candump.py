import gzip

import can
import pytest

from odolake_dbc.logs import open_log
from odolake_wire.errors import OdolakeError
from odolake_wire.frames import BITRATE_SWITCH, ERROR_PASSIVE, EXTENDED, FD, REMOTE, Frame
from tests.dbc.logs.reading import START_US, read, saved, traffic, written_by_python_can

ROWS = traffic(buses=("can0", "can1", "vcan10"))
AT = "(1715932800.000000)"


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    path = tmp_path_factory.mktemp("candump") / "log"
    written_by_python_can(can.CanutilsLogWriter(path), ROWS, channel=str)
    return path.read_bytes()


SAVED_OTHERWISE = {
    "as it is": lambda text: text,
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "cr": lambda text: text.replace(b"\n", b"\r"),
    "bom": lambda text: b"\xef\xbb\xbf" + text,
    "lower case": bytes.lower,
    "blank lines": lambda text: b"\n \n" + text.replace(b"\n", b"\n\n"),
    "comment": lambda text: b"# a drive\n" + text,
    "no last line end": bytes.rstrip,
    "zeros at the end": lambda text: text + bytes(5000),
    "tabs": lambda text: text.replace(b" ", b"\t"),
    "decimal comma": lambda text: text.replace(b".", b","),
    "no direction": lambda text: text.replace(b" R\n", b"\n"),
    "gzip": gzip.compress,
}


@pytest.mark.parametrize("change", SAVED_OTHERWISE.values(), ids=SAVED_OTHERWISE)
def test_saved_another_way(tmp_path, clean, change):
    path = saved(tmp_path, change(clean))
    assert read(path) == read(path, 1777) == (ROWS, {})


@pytest.mark.parametrize(
    ("line", "can_id", "data", "flags"),
    [
        ("can0 123#R8", 0x123, "", REMOTE),
        ("can0 123#1122334455667788_C", 0x123, "1122334455667788", 0),
        ("can0 00000123##5AB", EXTENDED | 0x123, "AB", FD | BITRATE_SWITCH),
        (" can0  123   [2]  0A FF", 0x123, "0AFF", 0),
        (" \x1b[1m\x1b[31mcan0\x1b[0m  123   [1]  0A\x1b[0m", 0x123, "0A", 0),
        (" can0\u00a0 123   [1]\u00a0 0A", 0x123, "0A", 0),
        (" can0  123   [0] ", 0x123, "", 0),
        (" can0  18FEF100   [2]  41 27                     'A''", EXTENDED | 0x18FEF100, "4127", 0),
        (" can0       123   [4]  remote request", 0x123, "", REMOTE),
        (" can0  RX - -  123   [1]  01", 0x123, "01", 0),
        (" can0  TX - E  123  [12] " + " 01" * 12, 0x123, "01" * 12, FD | ERROR_PASSIVE),
        (" can0  123   {F} " + " 02" * 8, 0x123, "02" * 8, 0),
    ],
)
def test_forms_of_line(tmp_path, line, can_id, data, flags):
    expected = Frame(START_US, "can0", can_id, bytes.fromhex(data), flags)
    assert read(saved(tmp_path, f"{AT} {line}\n")) == ([expected], {})


def test_what_is_no_frame_is_counted(tmp_path):
    lines = [
        "My drive",
        f"{AT} can0 123#1122",
        f"{AT} can0 123#11G2",
        f"{AT} can0 123#112",
        "(17159328x0.000000) can0 123#1122",
        f"{AT} can0 123#112233445566778899",
        f"{AT} can0 40000123#11",
        f"{AT}  can0  123   [3]  11 22",
        "x" * 10_000,
        f"{AT} can0 20000004#0004000000000000",
        f"{AT}  can0  20000004   [8]  00 04 00 00 00 00 00 00   ERRORFRAME",
        "\tcontroller-problem{rx-error-warning}",
    ]
    expected = (
        [Frame(START_US, "can0", 0x123, b"\x11\x22")],
        {"unreadable_line": 8, "error_frame": 2},
    )
    path = saved(tmp_path, "\n".join(lines) + "\n")
    assert read(path) == read(path, 100) == expected


def test_a_line_cut_anywhere_gives_no_frame(tmp_path):
    line = f"{AT} can0 123#1122334455667788"
    whole, _ = read(saved(tmp_path, line))
    for kept in range(1, len(line)):
        assert read(saved(tmp_path, f"{line}\n{line[:kept]}")) == (whole, {"cut_line": 1})


def test_a_cut_gzip_file_gives_what_is_whole(tmp_path, clean):
    rows, _ = read(saved(tmp_path, gzip.compress(clean)[:-500]))
    assert len(rows) > 200
    assert rows == ROWS[: len(rows)]


@pytest.mark.parametrize(
    ("stamps", "elapsed_us"),
    [
        (["000.000000", "000.010000", "000.012000", "000.020000"], [0, 10_000, 12_000, 20_000]),
        (["000.000000", "000.010000", "000.002000", "000.008000"], [0, 10_000, 12_000, 20_000]),
        (["1715932800.000000999", "1715932800.000002000"], [0, 2]),
    ],
    ids=["-tz", "-td", "-N"],
)
def test_kinds_of_stamp(tmp_path, stamps, elapsed_us):
    path = saved(tmp_path, "".join(f" ({stamp})  can0  123   [1]  01\n" for stamp in stamps))
    rows, _ = read(path, 50, start_us=START_US)
    assert [row.time_us - START_US for row in rows] == elapsed_us


def test_no_times(tmp_path):
    path = saved(tmp_path, "  can0  123   [1]  01\n" * 3)
    with pytest.raises(OdolakeError, match=r"holds no times.*candump -l"):
        open_log(path, start_us=START_US)
    assert [row.time_us for row in read(path, 30, keep_relative=True)[0]] == [1, 2, 3]


def test_too_many_buses(tmp_path):
    path = saved(tmp_path, "".join(f"{AT} can{n} 123#\n" for n in range(300)))
    with pytest.raises(OdolakeError, match="more than 256 buses"):
        read(path)


def test_rav4_equals_python_can(recordings):
    path = recordings / "can/comma2k19/rav4.log"
    expected = [
        Frame(round(each.timestamp * 1e6), each.channel, each.arbitration_id, bytes(each.data))
        for each in can.CanutilsLogReader(path)
    ]
    assert read(path) == (expected, {})
