"""A table gives the same rows however it was saved."""

import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from odolake_collector.importers.exports import export, open_export
from tests.collector.exports.reading import read, refusal, us, written

HEADER = "time,speed_mph,Coolant (°F),note,odometer_km\n"
ROWS = [f"2024-05-17T08:30:{n:02}Z,{n}.5,212,ok,{1200 + n}.25\n" for n in range(8)]
CLEAN = HEADER + "".join(ROWS)
EXPECTED = sorted(
    (us(f"2024-05-17T08:30:{n:02}Z"), signal, round(value, 9))
    for n in range(8)
    for signal, value in [
        ("speed", (n + 0.5) * 1.609344),
        ("Coolant", 100),
        ("odometer", 1200.25 + n),
    ]
)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def with_line(line):
    return HEADER + "".join(ROWS[:4]) + line + "".join(ROWS[4:])


def quoted(text, separator=","):
    lines = (separator.join(f'"{c}"' for c in line.split(",")) for line in text.splitlines())
    return "\n".join(lines) + "\n"


FORMS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows code page": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace(";120", ";1.20"),
    "thousands spaces": SEMICOLONS.replace(";120", ";1\u00a020"),
    "thousands commas": quoted(CLEAN).replace('"120', '"1,20'),
    "quoted": quoted(CLEAN),
    "quoted and spaced": quoted(CLEAN, ", "),
    "spaced": CLEAN.replace(",", " , "),
    "letter case": CLEAN.replace("time", "TIME").replace("mph", "MPH").replace("Z,", "z,"),
    "title": "Drive, morning\nDate,2024-05-17\n\n" + CLEAN,
    "separator hint": "sep=;\n" + SEMICOLONS,
    "commented header": "# made by a logger\n# " + CLEAN,
    "units row": "time,speed,Coolant,note,odometer\n-,mph,°F,,km\n" + "".join(ROWS),
    "units in cells": CLEAN.replace("speed_mph", "speed").replace(".5,", ".5 mph,"),
    "blank rows": with_line("\n  \n,,,,\n"),
    "repeated header": with_line(HEADER),
    "files joined": with_line("\ufeff" + HEADER),
    "header after a cut": with_line("2024-05-17T08:31:00Z,1" + HEADER),
    "totals": CLEAN + "Total,32,,,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows": HEADER + "".join(ROWS).replace("\n", ",\n"),
    "empty cells left out": HEADER.replace("\n", ",spare\n") + "".join(ROWS),
    "no last line end": CLEAN.rstrip(),
    "line break in a cell": CLEAN.replace(",ok,", ',"two,\nlines",'),
    "inch mark in a cell": CLEAN.replace(",ok,", ',17" rim,'),
    "quote never closed": with_line('2024-05-17T08:31:00Z,1.5,212,"cu\n'),
    "NULs after a cut": with_line("2024-05-17T08:3" + "\0" * 600),
    "NULs at the end": CLEAN + "\0" * 4096,
}


@pytest.mark.parametrize("block_bytes", [70, 1 << 20])
@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_clean_rows(tmp_path, monkeypatch, form, block_bytes):
    monkeypatch.setattr(export, "BLOCK_BYTES", block_bytes)
    result = read(tmp_path, FORMS[form])
    assert result.rows == EXPECTED
    assert result.units == {"speed": "km/h", "Coolant": "°C", "odometer": "km"}
    assert result.export.notes == ["left out the text column 'note'"]


def test_a_last_line_cut_anywhere_is_left_out_and_counted(tmp_path):
    last = "2024-05-17T08:30:08Z,8.5,212,ok,1208.25"
    for length in range(1, len(last)):
        result = read(tmp_path, CLEAN + last[:length])
        assert result.rows == EXPECTED, last[:length]
        assert result.export.skipped.total() == 1


@pytest.mark.parametrize(
    ("last", "kept"), [("0", True), ("995", True), ("2", False), ("19", False)]
)
def test_a_last_whole_number_is_judged_by_those_above(tmp_path, last, kept):
    rows = "".join(f"171593460{n},{1990 + n}\n" for n in range(5))
    values = read(tmp_path, f"time,rpm\n{rows}1715934605,{last}").values("rpm")
    assert values[5:] == ([float(last)] if kept else [])


def test_a_repeated_header_may_bring_other_columns(tmp_path):
    text = "time,speed_kmh\n1715934600,50\ntime,rpm,speed_mph\n1715934601,900,10\n"
    result = read(tmp_path, text)
    assert (result.values("speed"), result.values("rpm")) == ([50, 16.09344], [900])


def test_a_comma_before_three_digits_means_what_other_cells_show(tmp_path):
    def table(*cells):
        return "time,x\n" + "".join(f'171593460{n},"{cell}"\n' for n, cell in enumerate(cells))

    assert read(tmp_path, table("1,234", "2,5")).values("x") == [1.234, 2.5]
    assert read(tmp_path, table("1,234", "2.5")).values("x") == [1234, 2.5]
    assert read(tmp_path, table("1.234", "2,5")).values("x") == [1234, 2.5]
    assert read(tmp_path, table("1.234", "2")).values("x") == [1.234, 2]
    assert "'1,234' in column 'x' may have a decimal comma" in refusal(tmp_path, table("1,234"))


def test_odd_cells(tmp_path):
    cells = ["\u22121", "2-", "(3)", "+4", "5e0", "TRUE", "#N/A", "about 7", "inf", "-", "∞", ""]
    text = "x,time\n" + "".join(f"{cell},{1715934600 + n}\n" for n, cell in enumerate(cells))
    result = read(tmp_path, text)
    assert result.values("x") == [-1, -2, -3, 4, 5, 1]
    assert result.export.skipped == {"cells that are not a number": 3}


def test_hexadecimal_ids_are_text_though_some_look_like_numbers(tmp_path):
    ids = ["7E8", "1A0", "3FF", "0CF"]
    text = "time,ecu,x\n" + "".join(f"171593460{n},{ecu},1\n" for n, ecu in enumerate(ids))
    assert read(tmp_path, text).units == {"x": ""}


def test_json_lines_with_nesting_changing_types_and_broken_lines(tmp_path):
    lines = [
        '{"time": "2024-05-17T10:30:00+02:00", "gps": {"lat": 1.5}, "speed_mps": 10, "a": [1]}',
        '{"time": "2024-05-17T10:30:01+02:00", "speed_mps": "n/a", "on": true}',
        '{"time": "2024-05-17T10:30:02+02:00", "spe{"time": "2024-05-17T10:30:03+02:00"}',
        "",
        '{"speed_mps": "20", "time": "2024-05-17T10:30:04+02:00"}',
        '{"time": "2024-05-17T10:30:05+02:00", "speed_mps": 3',
    ]
    result = read(tmp_path, "\r\n".join(lines).encode("utf-8-sig"))
    start = us("2024-05-17T08:30:00Z")
    assert result.rows == [
        (start, "gps.lat", 1.5),
        (start, "speed", 36),
        (start + 1_000_000, "on", 1),
        (start + 4_000_000, "speed", 72),
    ]
    assert result.export.skipped.total() == 2
    assert {name[:2] for name in result.samples.names} == {("jsonl", "JSONL")}


def test_json_times_without_a_zone_are_not_taken_as_utc(tmp_path):
    assert "--timezone" in refusal(tmp_path, '{"time": "2024-05-17T10:30:00", "x": 1}\n')


@settings(max_examples=25)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=9))
def test_values_are_kept_to_the_last_bit(tmp_path, values):
    rows = [{"time": 1715934600 + n, "x": value} for n, value in enumerate(values)]
    as_json = "".join(json.dumps(row) + "\n" for row in rows)
    as_csv = "time,x\n" + "".join(f"{row['time']},{row['x']!r}\n" for row in rows)
    assert read(tmp_path, as_json).values("x") == read(tmp_path, as_csv).values("x") == values


def test_a_long_file_comes_in_bounded_chunks_with_progress(tmp_path, monkeypatch):
    monkeypatch.setattr(export, "BLOCK_BYTES", 20_000)
    text = "time,x\n" + "".join(f"{1715934600 + n},{n}\n" for n in range(20_000))
    opened = open_export(written(tmp_path, text))
    sizes, shares = zip(
        *((len(chunk), opened.progress()) for chunk in opened.chunks()), strict=True
    )
    assert (sum(sizes), opened.progress()) == (20_000, 1)
    assert max(sizes) < 2000
    assert list(shares) == sorted(shares)
    assert 0 < shares[0] < 0.5


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "empty"),
        (b"PK\x03\x04....xl/workbook.xml", "spreadsheet"),
        (b"PK\x03\x04....log.csv", "archive"),
        (bytes(range(128, 256)) * 9, "binary"),
        (b"PAR1 and no more", "Parquet"),
        ('<?xml version="1.0"?><kml></kml>', "KML"),
        ('[{"time": 1715934600, "x": 1}]', "JSON document"),
        ("Time Stamp,ID,Bus,D1\n1,123,0,00\n", "raw CAN frames"),
        ("Time Stamp,ID,Bus,LEN\n1953613500,123,0,0\n", "raw CAN frames"),
        ("time,speed\n", "no timed data"),
        ("time,note\n1715934600,hello\n", "text column 'note'"),
        ("a,b\n1,2\n", "--time-column"),
        ("1715934600,2\n1715934601,3\n", "no header"),
        pytest.param(CLEAN + "9" * 6_000_000, "a line of more than", id="endless line"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, content, said):
    assert said in refusal(tmp_path, content)
