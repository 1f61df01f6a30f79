import csv
import re

import pytest

from odolake_wire.errors import OdolakeError
from odolake_wire.frames import EXTENDED, FD, Frame
from tests.dbc.logs.reading import START_US, read, saved, traffic

HEADER = "Time Stamp,ID,Extended,Dir,Bus,LEN,D1,D2,D3,D4,D5,D6,D7,D8\n"
ROWS = traffic(60, buses=("0", "1"), fd=False, remote=False)
CLEAN = HEADER + "".join(
    f"{row.time_us},{row.can_id & ~EXTENDED:08X},{str(row.can_id >= EXTENDED).lower()},Rx,"
    f"{row.bus},{len(row.data)},{row.data.ljust(8, bytes(1)).hex(',').upper()},\n"
    for row in ROWS
)
SAVED_OTHERWISE = {
    "as it is": lambda text: text,
    "no direction": lambda text: text.replace("Dir,", "").replace("Rx,", ""),
    "no last comma": lambda text: text.replace(",\n", "\r\n"),
    "semicolons": lambda text: "\ufeff" + text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", ", "),
    "capitals": str.upper,
    "quotes": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "no leading zeros": lambda text: re.sub(r",0+(?=\w)", ",", text),
    "repeated header": lambda text: text.replace(",\n", f",\n\n,,,\n{HEADER}", 3),
    "index column": lambda text: "".join(
        f"{n or ''},{line}" for n, line in enumerate(text.splitlines(True))
    ),
    "whole numbers with a point": lambda text: re.sub(
        r"(\d+)(,.*Rx),(\d),(\d)", r"\1.0\2,\3.0,\4.0", text
    ),
    "thousands": lambda text: re.sub(
        r"(?m)^\d+", lambda n: f"{int(n[0]):_}".replace("_", "."), text
    ),
    "no last line end": str.rstrip,
}


@pytest.mark.parametrize("change", SAVED_OTHERWISE.values(), ids=SAVED_OTHERWISE)
def test_saved_another_way(tmp_path, change):
    path = saved(tmp_path, change(CLEAN))
    assert read(path) == read(path, 999) == (ROWS, {})


def test_negative_times_short_rows_and_fd(tmp_path):
    text = f"Drive 7\n{HEADER}-1500,123,false,Rx,0,1,0A\n-20,123,false,Tx,0,12{',01' * 12}\n"
    rows, skipped = read(saved(tmp_path, text + "5,123,false,Rx,0,3,01,02\n"), start_us=START_US)
    assert rows == [
        Frame(START_US, "0", 0x123, b"\x0a"),
        Frame(START_US + 1480, "0", 0x123, b"\1" * 12, FD),
    ]
    assert skipped == {"unreadable_line": 2}


@pytest.mark.parametrize("block_bytes", [30, 1 << 20])
def test_an_adapters_clock_wraps_every_72_minutes(tmp_path, block_bytes):
    true_us = [2**32 + us for us in (-900, 50, -20, 70, 2**31, 2**32 - 5, 2**32 + 5)]
    text = HEADER + "".join(f"{each % 2**32},123,false,Rx,0,0\n" for each in true_us)
    rows, _ = read(saved(tmp_path, text), block_bytes, start_us=START_US)
    assert [row.time_us - START_US + true_us[0] for row in rows] == true_us


def test_times_in_seconds_are_refused_with_the_line(tmp_path):
    with pytest.raises(OdolakeError, match=r"unreadable lines: 1, such as '166\.064,"):
        read(saved(tmp_path, f"{HEADER}166.064,123,false,Rx,0,0\n"))


def test_a_row_cut_anywhere_gives_no_frame(tmp_path):
    line = f"{START_US},00000456,false,Rx,0,2,11,3D"
    for kept in range(1, len(line)):
        assert read(saved(tmp_path, CLEAN + line[:kept])) == (ROWS, {"cut_line": 1})


@pytest.mark.parametrize("cells", ["1.71593E+15,123", f"{START_US},1.00E+05"])
def test_a_spreadsheets_rounding_is_refused(tmp_path, cells):
    with pytest.raises(OdolakeError, match="spreadsheet"):
        read(saved(tmp_path, f"{CLEAN}{cells},FALSE,Rx,0,1,0\n"))


@pytest.mark.parametrize("name", ["kona/221217-1-2021-pcan-bcan-no-key", "savvycan/GVRET_Log"])
def test_recordings_equal_the_csv_module(recordings, name):
    path = recordings / f"can/{name}.csv"
    expected = [
        Frame(int(time), bus, int(can_id, 16), bytes.fromhex("".join(data[: int(length)])))
        for time, can_id, _, bus, length, *data in csv.reader(path.read_text().splitlines()[1:])
    ]
    assert read(path, keep_relative=True) == (expected, {})
