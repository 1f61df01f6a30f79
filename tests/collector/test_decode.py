import csv
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from odolake_collector.convert import decode
from odolake_collector.convert.output import write_file
from odolake_wire.frames import Frame
from tests.collector.harness import DBC, SECOND, T0, candump, count_frames

PAGES = """
BO_ 260 Pages: 2 Vector__XXX
 SG_ Page M : 0|8@1+ (1,0) [0|0] "" Vector__XXX
 SG_ Left m0 : 8|8@1+ (1,0) [0|0] "" Vector__XXX
 SG_ time m1 : 8|8@1+ (1,0) [0|0] "" Vector__XXX
BO_ 261 Wide: 8 Vector__XXX
 SG_ Key : 0|64@1+ (1,0) [0|0] "" Vector__XXX
"""


@pytest.fixture
def dbc(tmp_path):
    path = tmp_path / "pages.dbc"
    path.write_text(DBC.replace("VAL_", PAGES + "VAL_"))
    return path


@pytest.fixture
def log(tmp_path):
    pages = [Frame(T0, "can0", 260, bytes(data)) for data in ([0, 5], [1, 6], [0, 7])]
    others = [Frame(T0, "can0", 261, b"\xff" * 8), Frame(T0, "can1", 0x555, b"")]
    return candump(tmp_path / "drive.log", pages + others + count_frames(range(3)))


def test_long_parquet_with_no_home(fleet, log, dbc, tmp_path):
    said = fleet.run("decode", log, "--dbc", dbc, "-o", tmp_path / "out.parquet")
    table = pq.read_table(tmp_path / "out.parquet")
    assert [(field.name, str(field.type)) for field in table.schema] == [
        *((name, "string") for name in ("source", "message", "signal")),
        ("time", "timestamp[us, tz=UTC]"),
        ("value", "double"),
    ]
    numbers = [row for row in table.to_pylist() if row["signal"] == "Number"]
    assert [(row["time"].timestamp() * SECOND, row["value"]) for row in numbers] == [
        (T0 + n * SECOND, n) for n in range(3)
    ]
    assert "8 frames read, 7 decoded (87.5%), 9 values" in said
    assert "can1 555 (1)" in said and "Wide.Key (1)" in said


def test_wide_keeps_frames_of_one_instant_apart(log, dbc, tmp_path):
    assert decode(log, [dbc], tmp_path / "wide", wide=True).values == 9
    assert sorted(p.name for p in (tmp_path / "wide").iterdir()) == [
        "Count.parquet",
        "Pages.parquet",
    ]
    pages = pq.read_table(tmp_path / "wide/Pages.parquet").to_pydict()
    assert list(pages) == ["source", "time", "Page", "Left", "time_"]
    assert pages["Page"] == [0, 1, 0]
    assert (pages["Left"], pages["time_"]) == ([5, None, 7], [None, 6, None])


def test_csv(log, dbc, tmp_path):
    decode(log, [f"can0={dbc}"], tmp_path / "out.csv")
    decode(log, [dbc], tmp_path / "wide", wide=True, csv=True)
    with (tmp_path / "out.csv").open() as long, (tmp_path / "wide/Count.csv").open() as wide:
        assert [r["value"] for r in csv.DictReader(long) if r["signal"] == "Number"] == list("012")
        assert [row["Number"] for row in csv.DictReader(wide)] == list("012")


def test_csv_of_a_large_table_is_never_whole_in_memory(tmp_path):
    names = pa.DictionaryArray.from_arrays(np.zeros(1 << 20, np.int8), ["x" * 20])
    table = pa.table({"source": names, "message": names, "signal": names})
    tracemalloc.start()
    try:
        write_file([table], table.schema, tmp_path / "out.csv", "csv", {})
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    size = (tmp_path / "out.csv").stat().st_size
    assert size == len("source,message,signal\n") + 69 * len(table)
    assert peak_bytes < size / 3


def test_a_dbc_for_another_bus_gives_an_empty_file(log, dbc, tmp_path):
    assert decode(log, [f"can9={dbc}"], tmp_path / "out.parquet").values == 0
    assert pq.read_table(tmp_path / "out.parquet").num_rows == 0


def test_it_never_writes_over_its_log(fleet, log, dbc):
    assert "is the log itself" in fleet.run("decode", log, "--dbc", dbc, "-o", log, fails=True)


def test_dbc_check(fleet, log, dbc):
    dbc.write_text(dbc.read_text().replace('1 "open" ;', '1 "open"'))
    said = fleet.run("dbc", "check", dbc, log)
    assert "Repairs:\n" in said and "Motion.VehicleSpeed" in said and "Body: VIN_1" in said
    assert "7 decoded (87.5%)" in said
